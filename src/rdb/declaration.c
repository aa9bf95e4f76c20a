#include "rdb/declaration.h"

#include "base/words.h"
#include "store/family.h"

static void add_word(struct buffer *text, struct bytes word)
{
    buffer_append_byte(text, ' ');
    buffer_append_quoted(text, word);
}

static void begin(struct buffer *text, unsigned database, const char *subcommand, const struct table *table)
{
    text->length = 0;
    buffer_printf(text, "%u %s", database, subcommand);
    add_word(text, table->text);
}

void declarations_describe(const struct store *store, void (*sink)(void *context, struct bytes text),
                           void *context)
{
    struct buffer text = {0};
    for (unsigned database = 0; database < store->database_count; database++) {
        VECTOR_FOR_EACH (each, &store->databases[database]->catalog.tables) {
            const struct table *table = *each;
            if (!table->declared || table->dropped)
                continue;
            begin(&text, database, "CREATE", table);
            buffer_printf(&text, "%s",
                          table->sheet->lexicon      ? " TEXT"
                          : table->type == TYPE_HASH ? " HASH"
                                                     : "");
            for (unsigned column = 1; column <= table->fields.count; column++)
                add_word(&text, table_field_name(table, column));
            sink(context, buffer_bytes(&text));
            for (size_t i = 0; table->roster && i < table->roster->indexes.count; i++) {
                begin(&text, database, "INDEX", table);
                buffer_printf(&text, " ADD");
                add_word(&text, family_column_name(table, table->roster->indexes.items[i].column));
                sink(context, buffer_bytes(&text));
            }
        }
    }
    buffer_free(&text);
}

/* The kind of record that says the same, or 0. */
static enum record_kind kind_of(const struct declaration *declaration)
{
    const struct bytes *arguments = declaration->arguments;
    size_t count = declaration->count;
    if (bytes_is(arguments[0], "index"))
        return count == 4 && bytes_is(arguments[2], "add") ? RECORD_TABLE_INDEX : 0;
    if (!bytes_is(arguments[0], "create"))
        return 0;
    if (count == 3 && bytes_is(arguments[2], "text"))
        return RECORD_TEXT_TABLE;
    return count == 2 || bytes_is(arguments[2], "hash") ? RECORD_TABLE_CREATE : 0;
}

bool declaration_parse(struct declaration *declaration, struct bytes text)
{
    bytes_vector *words = &declaration->words;
    uint64_t database;
    words->count = 0;
    if (!words_split(text, buffer_reserve(&declaration->room, text.length), words) || words->count < 3 ||
        !digits_to_u64(words->items[0], &database) || database > INT32_MAX)
        return false;
    declaration->database = (unsigned)database;
    declaration->arguments = words->items + 1;
    declaration->count = words->count - 1;
    return kind_of(declaration) && pattern_parse(declaration->arguments[1], &(struct pattern){0});
}

void declaration_write(const struct declaration *declaration, struct record_writer *records)
{
    struct record_head head = {
        kind_of(declaration), declaration->database, declaration->arguments[1], {true}};
    size_t first_item = MIN(declaration->count, 3);
    if (head.kind == RECORD_TABLE_CREATE) {
        head.numbers[0] = declaration->count > 2 ? TYPE_HASH : TYPE_STRING;
        head.numbers[1] = true;
    }
    record_write(records, &head, declaration->arguments + first_item, declaration->count - first_item);
    record_end_group(records);
}

void declaration_free(struct declaration *declaration)
{
    VECTOR_FREE(&declaration->words);
    buffer_free(&declaration->room);
}
