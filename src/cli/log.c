/* suanpan log: prints the records of a folder's log, one a line. */
#include "base/glob.h"
#include "base/number.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/subcommand.h"
#include "cli/timeline.h"
#include "store/rows_record.h"
#include "store/stream_record.h"

#include <limits.h>

enum {
    FLAG_FROM,
    FLAG_UNTIL,
    FLAG_KEY,
    FLAG_KIND,
    FLAG_DB,
    FLAG_TAIL,
    FLAG_FULL,
};

enum {
    KIND_CODES = UCHAR_MAX + 1,
    SHORT_KEY_BYTES = 256,
    SHORT_ITEM_BYTES = 64,
    SHORT_ITEM_COUNT = 16,
    OUTPUT_BYTES = 64 * 1024,
};

#define ANY_DATABASE UINT64_MAX

struct listing {
    struct moment from, until;
    struct bytes key_glob; /* its data is NULL for any record */
    bool kinds[KIND_CODES];
    bool keeps_rows; /* whole, since --kind names them */
    uint64_t database;
    bool full;

    uint64_t matches;
    uint64_t first_printed; /* of the matches */
    struct buffer text;
    int64_t time_ms;
    struct time_text time;
};

static bool is_before(const struct record *record, struct moment moment)
{
    return moment.is_time ? record->time_ms < moment.time_ms : record->position < moment.position;
}

static bool changes_database(const struct record_head *head, uint64_t database)
{
    return database == ANY_DATABASE || head->database == database || head->kind == RECORD_FLUSHALL ||
           (head->kind == RECORD_SWAPDB && (uint64_t)head->numbers[0] == database);
}

static bool matches(const struct listing *listing, const struct record *record)
{
    const struct record_head *head = &record->head;
    return listing->kinds[head->kind] && changes_database(head, listing->database) &&
           !is_before(record, listing->from) &&
           (!listing->key_glob.data || (record_shape(head->kind)->scope != SCOPE_NONE &&
                                        glob_matches(listing->key_glob, head->key, false)));
}

static void print_number(struct buffer *text, struct bytes before, int64_t number)
{
    buffer_append(text, before);
    buffer_commit(text, format_i64(buffer_reserve(text, INTEGER_TEXT_SIZE), number));
}

static void print_bytes(struct listing *listing, struct bytes bytes, size_t short_length)
{
    struct bytes shown = listing->full ? bytes : bytes_head(bytes, short_length);
    buffer_append_byte(&listing->text, ' ');
    buffer_append_quoted(&listing->text, shown);
    if (shown.length < bytes.length)
        buffer_printf(&listing->text, "...(%zu bytes)", bytes.length);
}

static void print_record(struct listing *listing, const struct record *record, bool starts_group)
{
    static const char *const group_marks[2][2] = {{" | ", " ] "}, {" [ ", " - "}};
    const struct record_shape *shape = record_shape(record->head.kind);
    struct buffer *text = &listing->text;
    if (listing->time_ms != record->time_ms)
        listing->time = show_time(listing->time_ms = record->time_ms);

    print_number(text, BYTES(""), (int64_t)record->position);
    buffer_append_byte(text, ' ');
    buffer_append(text, bytes_of(listing->time.text));
    print_number(text, BYTES(" db"), record->head.database);
    buffer_append(text, bytes_of(group_marks[starts_group][record->ends_group]));
    buffer_append(text, bytes_of(shape->name));
    if (shape->scope != SCOPE_NONE)
        print_bytes(listing, record->head.key, SHORT_KEY_BYTES);
    const char *change =
        record->head.kind == RECORD_STREAM_CHANGE ? stream_change_name(record->head.numbers[0]) : NULL;
    if (change)
        buffer_printf(text, " %s", change);
    for (unsigned i = change != NULL; i < shape->numbers; i++)
        print_number(text, BYTES(" "), record->head.numbers[i]);

    struct bytes items = record->items;
    size_t count = listing->full ? record->item_count : MIN(record->item_count, SHORT_ITEM_COUNT);
    for (size_t i = 0; i < count; i++)
        print_bytes(listing, record_next_item(&items), SHORT_ITEM_BYTES);
    if (count < record->item_count)
        buffer_printf(text, " ...(%zu items)", record->item_count);
    buffer_append_byte(text, '\n');
}

static void flush(struct listing *listing)
{
    output_write(buffer_bytes(&listing->text));
    listing->text.length = 0;
}

/* Counts it if it matches, and prints it if that is due. */
static void list_record(struct listing *listing, const struct record *record, bool starts_group)
{
    if (matches(listing, record) && listing->matches++ >= listing->first_printed)
        print_record(listing, record, starts_group);
}

/* As the records that it stands for, so that each key can be found. */
static void list_rows(struct listing *listing, const struct record *rows, bool starts_group)
{
    struct bytes items[BLOCK_COLUMNS], rest = rows->items;
    for (size_t i = 0; i < MIN(rows->item_count, COUNT_OF(items)); i++)
        items[i] = record_next_item(&rest);
    struct record_writer writer = {.now_ms = 1};
    if (rows->item_count > COUNT_OF(items) || listing->keeps_rows ||
        !rows_record_expand(&writer, &rows->head, items, rows->item_count))
        list_record(listing, rows, starts_group);
    struct record_reader reader = {buffer_bytes(&writer.output)};
    for (struct record record; record_read(&reader, &record) == RECORD_READ; starts_group = false) {
        record.position = rows->position;
        record.time_ms = rows->time_ms;
        record.ends_group &= rows->ends_group;
        list_record(listing, &record, starts_group);
    }
    record_reader_clear(&reader);
    record_writer_free(&writer);
}

/* Returns false once it has reached --until. */
static bool list_segment(struct listing *listing, struct archive_file *segment)
{
    struct pass pass = pass_start(segment);
    bool in_range = true, starts_group = true;
    for (struct record record; in_range && pass_next_record(&pass, &record);
         starts_group = record.ends_group) {
        in_range = is_before(&record, listing->until);
        if (in_range)
            (record.head.kind == RECORD_ROWS ? list_rows : list_record)(listing, &record, starts_group);
        if (listing->text.length >= OUTPUT_BYTES)
            flush(listing);
    }
    pass_finish(&pass);
    flush(listing);
    return in_range;
}

/* Counts backwards, a segment at a time. Returns the one in which the last `count` matches start. */
static struct archive_file *find_tail(struct listing *listing, const struct archive *archive,
                                      struct archive_file *first, uint64_t count)
{
    struct archive_file *segment = timeline_segment_before(archive, listing->until);
    /* A segment's first records may be a little older than it is. */
    segment += archive_next_segment(archive, segment) != NULL;
    listing->first_printed = UINT64_MAX;
    for (list_segment(listing, segment); segment > first && listing->matches < count;)
        list_segment(listing, --segment);
    listing->first_printed = listing->matches - MIN(listing->matches, count);
    listing->matches = 0;
    return segment;
}

static void choose_kind(struct listing *listing, struct bytes name)
{
    struct buffer known = {0};
    bool found = false;
    for (unsigned kind = 0; kind < KIND_CODES; kind++) {
        const struct record_shape *shape = record_shape(kind);
        if (shape)
            buffer_printf(&known, " %s", shape->name);
        if (shape && bytes_is(name, shape->name))
            listing->kinds[kind] = found = true;
    }
    if (!found)
        fail_usage("%s is no kind of record; the kinds are%s", show(name).text, known.data);
    buffer_free(&known);
}

static void read_filters(struct listing *listing, const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    *listing = (struct listing){.until.position = UINT64_MAX,
                                .database = invocation_count(invocation, FLAG_DB, ANY_DATABASE),
                                .full = values[FLAG_FULL],
                                .time = show_time(0)};
    if (values[FLAG_FROM])
        listing->from = moment_parse("from", values[FLAG_FROM]);
    if (values[FLAG_UNTIL])
        listing->until = moment_parse("until", values[FLAG_UNTIL]);
    if (values[FLAG_KEY])
        listing->key_glob = bytes_of(values[FLAG_KEY]);

    memset(listing->kinds, !values[FLAG_KIND], sizeof listing->kinds);
    for (const char *name = values[FLAG_KIND]; name;) {
        size_t length = strcspn(name, ",");
        choose_kind(listing, (struct bytes){name, length});
        name = name[length] ? name + length + 1 : NULL;
    }
    listing->keeps_rows = values[FLAG_KIND] && listing->kinds[RECORD_ROWS];
}

static void run_log(const struct invocation *invocation)
{
    if (invocation->operand_count != 1)
        fail_usage("log takes one data folder or backup");
    struct listing listing;
    read_filters(&listing, invocation);
    uint64_t tail = invocation_count(invocation, FLAG_TAIL, 0);

    struct archive archive;
    archive_open(&archive, invocation->operands[0]);
    output_open(NULL);
    struct archive_file *segment = timeline_segment_before(&archive, listing.from);
    if (invocation->values[FLAG_TAIL])
        segment = find_tail(&listing, &archive, segment, tail);

    bool damaged = false;
    for (; segment && list_segment(&listing, segment); segment = archive_next_segment(&archive, segment)) {
        struct failure why;
        enum sequel sequel = archive_sequel(&archive, segment, &why);
        if (sequel >= SEQUEL_TORN)
            note("%s", why.message);
        damaged |= sequel == SEQUEL_DAMAGE;
    }
    if (damaged)
        fail("records are missing from this listing");
    buffer_free(&listing.text);
    archive_close(&archive);
}

const struct subcommand log_subcommand = {
    .name = "log",
    .synopsis = "FOLDER [OPTION...]",
    .summary = "Print the log of a data folder or a backup, one record a line",
    .flags =
        {
            [FLAG_FROM] = {"from", MOMENT_NAME, "start at this: 4711, 2027-01-31T08:30:00 or @1801355400"},
            [FLAG_UNTIL] = {"until", MOMENT_NAME, "stop just before this"},
            [FLAG_KEY] = {"key", "GLOB", "only records of these keys"},
            [FLAG_KIND] = {"kind", "KIND,...", "only records of these kinds, such as flushall,delete"},
            [FLAG_DB] = {"db", "NUMBER", "only records that change this database"},
            [FLAG_TAIL] = {"tail", "COUNT", "only the last of the records that match"},
            [FLAG_FULL] = {"full", NULL, "do not cut long values and lists of items"},
        },
    .run = run_log,
};
