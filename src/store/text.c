#include "store/text.h"

#include "store/change.h"
#include "store/row.h"
#include "store/tables.h"

void text_put(struct key *key, const struct coded_text *coded, int64_t deadline_ms)
{
    if (key->type == TYPE_NONE)
        row_create(key);
    lexicon_write(key->table->sheet->lexicon, key->place, coded);
    if (deadline_ms != DEADLINE_NONE || key->table->deadlines > 0)
        change_deadline(key, deadline_ms);
}

void text_write_table(struct record_writer *records, unsigned database, const struct table *table)
{
    tables_describe(records, database, table);
    const struct lexicon *lexicon = table->sheet->lexicon;
    for (size_t i = 0; i < lexicon->dictionaries.count && (table->rows > 0 || !table->dropped); i++) {
        const struct dictionary *dictionary = &lexicon->dictionaries.items[i];
        struct record_head head = {
            RECORD_TEXT_DICTIONARY, database, table->text, {(int64_t)i + 1, dictionary->permille}};
        record_write(records, &head, &dictionary->bytes, 1);
    }
}

bool text_load_dictionary(struct table *table, const struct record_head *head, struct bytes bytes)
{
    struct lexicon *lexicon = table ? table->sheet->lexicon : NULL;
    struct dictionary dictionary;
    if (!lexicon || head->numbers[0] != (int64_t)lexicon->dictionaries.count + 1 ||
        head->numbers[0] > LEXICON_MAX_DICTIONARIES || (uint64_t)head->numbers[1] > 1000 ||
        !dictionary_load(&dictionary, bytes, (unsigned)head->numbers[1]))
        return false;
    lexicon_add(lexicon, dictionary);
    return true;
}
