/* suanpan analyze: loads an RDB file as a server would, and tells what each family of keys takes. Only the
 * tables stay in memory: other keys are measured and dropped as they gather. */
#include "base/varint.h"
#include "cli/rdb_file.h"
#include "cli/report.h"
#include "cli/scratch.h"
#include "cli/subcommand.h"
#include "rdb/translation.h"
#include "store/replay.h"
#include "store/upkeep.h"
#include "types/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FLAG_TOP
};

enum {
    DEFAULT_TOP = 30,
    MAX_FAMILIES = 100 * 1000,
    MAX_SHAPE_LENGTH = 64,
    /* Of records between two sweeps. */
    SWEEP_BYTES = 32 * 1024 * 1024,
    SLICE_US = 10 * 1000,
    /* A word this long that has a digit in it is taken for a token or a digest. */
    TOKEN_LENGTH = 8,
};

struct family {
    uint64_t keys, bytes;

    /* From here to the end of the shape is what tells it from others. */
    uint16_t database;
    uint8_t type;
    bool is_table;
    char shape[PATTERN_MAX_LENGTH];
    size_t length;
};

struct analysis {
    struct store *store;
    VECTOR(struct family) families;
    struct dict places; /* of each among those, by its identity */
};

static struct bytes identity_of(const struct family *family)
{
    const char *start = (const char *)family + offsetof(struct family, database);
    return (struct bytes){start, (size_t)(family->shape + family->length - start)};
}

static int compare_size(const void *left, const void *right)
{
    const struct family *a = left, *b = right;
    return a->bytes == b->bytes  ? bytes_compare(identity_of(a), identity_of(b))
           : a->bytes > b->bytes ? -1
                                 : 1;
}

/* Past the limit, new shapes are counted together. */
static void tally(struct analysis *analysis, struct family *sample)
{
    const struct entry *place = dict_get(&analysis->places, identity_of(sample));
    if (!place && !sample->is_table && analysis->families.count >= MAX_FAMILIES) {
        sample->shape[0] = '*';
        sample->length = 1;
        place = dict_get(&analysis->places, identity_of(sample));
    }
    if (place) {
        ASSERT(analysis->families.items);
        struct family *family = &analysis->families.items[load_u64(entry_value_data(place))];
        family->keys += sample->keys;
        family->bytes += sample->bytes;
        return;
    }
    uint64_t index = analysis->families.count;
    struct bytes identity = identity_of(sample), value = {(const char *)&index, sizeof index};
    dict_insert(&analysis->places, entry_create(identity, TYPE_STRING, value, DEADLINE_NONE),
                digest_keyed(identity));
    VECTOR_PUSH(&analysis->families, *sample);
}

/* Here and in is_token without branches, since a token's digits come at random. */
static bool is_in_word(char byte)
{
    return is_digit(byte) + ((unsigned char)((byte | 0x20) - 'a') < 26) > 0;
}

static void add_to_shape(struct family *family, struct bytes piece)
{
    if (piece.data[0] != '*' || family->length == 0 || family->shape[family->length - 1] != '*')
        family->length = (size_t)(bytes_copy(family->shape + family->length, piece) - family->shape);
}

/* Of the first character, in UTF-8; 0 if that is not text. */
static size_t character_length(struct bytes text)
{
    uint8_t lead = (uint8_t)text.data[0];
    if (lead < 0x80)
        return lead >= ' ' && lead != 0x7f;
    size_t length = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    for (size_t i = 1; i < length; i++) {
        if (i == text.length || (text.data[i] & 0xc0) != 0x80)
            return 0;
    }
    return length;
}

/* Whether its digits are mixed with letters, and not only after them as in "user12345". */
static bool is_token(struct bytes word)
{
    unsigned letters_after_digits = 0;
    for (size_t i = 1; i < word.length; i++)
        letters_after_digits += is_digit(word.data[i - 1]) > is_digit(word.data[i]);
    return word.length >= TOKEN_LENGTH && letters_after_digits > 0;
}

/* The key, with a star for each number and each token, and for all from where it is too long or not text. */
static void find_shape(struct bytes key, struct family *family)
{
    for (size_t at = 0, word_end = 0, length; at < key.length; at += length) {
        length = character_length(bytes_slice(key, at, key.length));
        if (length == 0 || family->length >= MAX_SHAPE_LENGTH) {
            add_to_shape(family, BYTES("*"));
            return;
        }
        bool hides = is_digit(key.data[at]);
        if (at >= word_end && is_in_word(key.data[at])) {
            for (word_end = at; word_end < key.length && is_in_word(key.data[word_end]);)
                word_end++;
            if (is_token(bytes_slice(key, at, word_end))) {
                hides = true;
                length = word_end - at;
            }
        }
        add_to_shape(family, hides ? BYTES("*") : bytes_slice(key, at, at + length));
    }
}

static void sweep_database(struct analysis *analysis, unsigned index, struct bytes spared)
{
    struct store *store = analysis->store;
    const struct dict *keys = &store->databases[index]->keys;
    size_t slot_bytes = keys->table_bytes / MAX(keys->count, 1);
    struct buffer names = {0};
    for (struct cursor cursor = {0}; keys->count > 0 && !cursor.done; names.length = 0) {
        struct entry *entries[DICT_STEP_SLOTS];
        size_t count = dict_next_entries(keys, &cursor, DICT_STEP_WANTED, entries);
        for (size_t i = 0; i < count; i++) {
            struct bytes name = entry_key(entries[i]);
            if (spared.data && bytes_equal(name, spared))
                continue;
            struct family sample = {1, value_memory(entries[i]) + slot_bytes, (uint16_t)index,
                                    entry_type(entries[i])};
            find_shape(name, &sample);
            tally(analysis, &sample);
            buffer_commit(&names, prefixed_write(buffer_reserve(&names, prefixed_size(name)), name));
        }
        for (const char *at = buffer_bytes(&names).data, *end = at + names.length; at < end;) {
            struct key key;
            store_resolve(store, index, prefixed_read(&at), &key);
            store_delete(store, &key);
        }
    }
    buffer_free(&names);
}

/* Keys that belong in a table go there first. The key that is being read is spared. */
static void sweep(struct analysis *analysis, const struct rdb_reader *reader)
{
    while (upkeep_run(analysis->store, SLICE_US) != UPKEEP_NONE)
        ;
    for (unsigned i = 0; i < analysis->store->database_count; i++)
        sweep_database(analysis, i, reader && reader->database == i ? reader->key : (struct bytes){0});
}

static void tally_tables(struct analysis *analysis)
{
    for (unsigned i = 0; i < analysis->store->database_count; i++) {
        const struct catalog *catalog = &analysis->store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            const struct table *table = catalog->tables.items[j];
            struct family sample = {table->rows, table_bytes(table),          (uint16_t)i, table->type,
                                    true,        .length = table->text.length};
            bytes_copy(sample.shape, table->text);
            if (table->rows > 0)
                tally(analysis, &sample);
        }
    }
}

static void load(struct analysis *analysis, const struct rdb_file *file)
{
    struct translation translation = {analysis->store->database_count, .records.now_ms = 1};
    struct buffer *batch = &translation.records.output;
    struct record_reader records = {0};
    struct replay *replay = memory_allocate_zeroed(sizeof *replay);
    replay->store = analysis->store;
    uint64_t unswept_bytes = 0;
    progress_start("Loading", "byte");
    for (enum translation_outcome outcome = TRANSLATION_STARVED; outcome != TRANSLATION_DONE;) {
        while ((outcome = translation_run(&translation)) == TRANSLATION_STARVED)
            rdb_file_feed(file, &translation.reader);
        if (outcome == TRANSLATION_REFUSED)
            rdb_file_fail(file, &translation.reader);
        for (records.input = buffer_bytes(batch); records.input.length > 0;) {
            struct failure failure;
            if (!replay_some(replay, &records, &failure))
                fail("%s cannot be loaded: %s", file->path, failure.message);
        }
        unswept_bytes += batch->length;
        batch->length = 0;
        if (unswept_bytes >= SWEEP_BYTES || outcome == TRANSLATION_DONE) {
            sweep(analysis, outcome == TRANSLATION_DONE ? NULL : &translation.reader);
            unswept_bytes = 0;
        }
    }
    progress_finish(file->size);
    replay_free(replay);
    memory_free(replay);
    record_reader_clear(&records);
    translation_free(&translation);
}

static void print_line(const char *database, const char *type, const char *form, const struct family *family,
                       const char *name)
{
    printf("%3s  %-6s  %-5s  %13" PRIu64 "  %15" PRIu64 "  %11.1f  %s\n", database, type, form, family->keys,
           family->bytes, (double)family->bytes / (double)MAX(family->keys, 1), name);
}

static void print_families(const struct analysis *analysis, uint64_t top)
{
    struct family rest = {0}, total = {0};
    printf("%3s  %-6s  %-5s  %13s  %15s  %11s  %s\n", "db", "type", "form", "keys", "bytes", "bytes a key",
           "family");
    for (size_t i = 0; i < analysis->families.count; i++) {
        const struct family *family = &analysis->families.items[i];
        char database[INTEGER_TEXT_SIZE];
        *format_u64(database, family->database) = '\0';
        if (i < top)
            print_line(database, value_type_name(family->type), family->is_table ? "table" : "keys", family,
                       show((struct bytes){family->shape, family->length}).text);
        rest.keys += i < top ? 0 : family->keys;
        rest.bytes += i < top ? 0 : family->bytes;
        total.keys += family->keys;
        total.bytes += family->bytes;
    }
    if (rest.keys > 0)
        print_line("", "", "", &rest, "the other families");
    print_line("", "", "", &total, "in all");
}

static void run_analyze(const struct invocation *invocation)
{
    if (invocation->operand_count != 1)
        fail_usage("analyze takes one RDB file");
    uint64_t top = invocation_count(invocation, FLAG_TOP, DEFAULT_TOP);
    struct rdb_file file = rdb_file_open(invocation->operands[0]);
    struct scratch scratch;
    scratch_open(&scratch, NULL);
    struct analysis analysis = {scratch.store};
    load(&analysis, &file);
    tally_tables(&analysis);
    if (analysis.families.count > 0)
        qsort(analysis.families.items, analysis.families.count, sizeof(struct family), compare_size);
    print_families(&analysis, top);

    while (dict_free_some(&analysis.places))
        ;
    VECTOR_FREE(&analysis.families);
    scratch_close(&scratch);
    close(file.fd);
}

const struct subcommand analyze_subcommand = {
    .name = "analyze",
    .synopsis = "FILE [--top COUNT]",
    .summary = "List the key families in a Redis RDB file, and the memory that each would take",
    .flags = {[FLAG_TOP] = {"top", "COUNT", "how many of the largest families to list; default 30"}},
    .run = run_analyze,
};
