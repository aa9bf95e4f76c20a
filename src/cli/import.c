/* suanpan import: reads and checks a whole file, checks the keys that it would write, and then writes them.
 * Rows go out in order of id, which is the order that packed tables take fastest. */
#include "cli/cell.h"
#include "cli/destination.h"
#include "cli/intake.h"
#include "cli/key_pattern.h"
#include "cli/packed.h"
#include "cli/rdb_import.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FLAG_INTO,
    FLAG_TYPE,
    FLAG_ID,
    FLAG_COLUMNS,
    FLAG_NAMES,
    FLAG_TEXT,
    FLAG_TEXT_IDS,
    FLAG_ENCODING,
    FLAG_DELIMITER,
    FLAG_DIALECT,
    FLAG_DUPLICATES,
    FLAG_EXISTING,
    FLAG_DRY_RUN,
};

enum duplicates {
    DUPLICATES_REFUSE,
    DUPLICATES_FIRST,
    DUPLICATES_LAST,
};

enum {
    ROWS_BETWEEN_UPDATES = 4096
};

struct import {
    struct key_pattern pattern;
    enum key_type type;
    enum duplicates duplicates;
    enum existing existing;

    struct intake intake;
    struct destination *destination;
    struct buffer key;

    /* Counted afresh in each pass. */
    uint64_t repeated_rows, valueless_rows;
    uint64_t existing_keys;
};

typedef void row_action(struct import *import, struct bytes id, struct bytes cells);

static size_t count_values(struct bytes cells)
{
    size_t count = 0;
    while (cells.length > 0)
        count += packed_take(&cells).length > 0;
    return count;
}

static struct record copy_row(struct buffer *room, struct record row)
{
    room->length = 0;
    buffer_append(room, row.id);
    buffer_append(room, row.payload);
    struct bytes both = buffer_bytes(room);
    return (struct record){bytes_head(both, row.id.length), bytes_slice(both, row.id.length, both.length)};
}

/* Whether `later` takes the place of `earlier`, which has the same id. */
static bool settle_duplicate(struct import *import, struct record earlier, struct record later)
{
    if (import->duplicates == DUPLICATES_REFUSE && !bytes_equal(intake_cells(earlier), intake_cells(later)))
        fail("rows %" PRIu64 " and %" PRIu64
             " have the same id, %s, and different values; choose between them "
             "with --duplicates first or --duplicates last",
             intake_row_number(earlier), intake_row_number(later), show(later.id).text);
    import->repeated_rows++;
    return import->duplicates == DUPLICATES_LAST;
}

/* Calls `action`, if there is one, once for each id that has a value. */
static void for_each_id(struct import *import, const char *step, row_action *action)
{
    struct sorter *rows = import->intake.rows;
    struct buffer room = {0};
    uint64_t done = 0;
    import->repeated_rows = import->valueless_rows = 0;
    progress_start(step, "row");
    sorter_rewind(rows);

    struct record next;
    for (bool more = sorter_next(rows, &next); more;) {
        struct record row = copy_row(&room, next);
        while ((more = sorter_next(rows, &next)) && bytes_equal(next.id, row.id)) {
            if (settle_duplicate(import, row, next))
                row = copy_row(&room, next);
        }

        /* An empty cell is packed as one byte. */
        if (intake_cells(row).length == import->intake.field_count)
            import->valueless_rows++;
        else if (action)
            action(import, row.id, intake_cells(row));
        if (++done % ROWS_BETWEEN_UPDATES == 0)
            progress_update(done, (double)(done + import->repeated_rows) / (double)import->intake.row_count);
    }
    destination_drain(import->destination);
    progress_finish(done);
    buffer_free(&room);
}

static struct bytes key_of(struct import *import, struct bytes id, const struct field *field)
{
    return key_pattern_fill(&import->pattern, id, field->name, &import->key);
}

static void ask_types(struct import *import, struct bytes id, struct bytes cells)
{
    for (const struct field *field = import->intake.fields; cells.length > 0; field++) {
        if (packed_take(&cells).length == 0)
            continue;
        destination_command(import->destination, BYTES("TYPE"), key_of(import, id, field), 0);
        if (import->type == KEY_HASH)
            return;
    }
}

static void on_type(void *context, struct answer answer)
{
    struct import *import = context;
    struct bytes key = answer.key;
    const redisReply *reply = answer.reply;
    if (reply->type != REDIS_REPLY_STATUS)
        fail("cannot check the key %s: %s", show(key).text, reply->str);
    if (strcmp(reply->str, "none") == 0)
        return;

    if (strcmp(reply->str, key_type_name(import->type)) != 0)
        fail("the key %s holds a %s, not a %s; see --into and --type", show(key).text, reply->str,
             key_type_name(import->type));
    if (import->existing == EXISTING_REFUSE)
        fail("the key %s exists already", show(key).text);
    import->existing_keys++;
}

static void check_keys(struct import *import)
{
    import->destination->on_answer = on_type;
    for_each_id(import, "Checking", destination_is_empty(import->destination) ? NULL : ask_types);
}

/* One HSET makes the row appear all at once. Strings, and fields that must be spared, take a command each. */
static void write_row(struct import *import, struct bytes id, struct bytes cells)
{
    struct destination *destination = import->destination;
    const struct field *field = import->intake.fields;
    bool keep = import->existing == EXISTING_KEEP;
    if (import->type == KEY_HASH && !keep)
        destination_command(destination, BYTES("HSET"), key_of(import, id, field), 2 * count_values(cells));

    for (; cells.length > 0; field++) {
        struct bytes cell = packed_take(&cells);
        if (cell.length == 0)
            continue;
        if (import->type == KEY_STRING)
            destination_command(destination, keep ? BYTES("SETNX") : BYTES("SET"), key_of(import, id, field),
                                1);
        else if (keep)
            destination_command(destination, BYTES("HSETNX"), key_of(import, id, field), 2);

        if (import->type == KEY_HASH)
            destination_argument(destination, field->name);
        destination_argument(destination, cell_value(cell, field->holds_counts));
    }
}

/* What a failure has left behind, which fail() reports whoever calls it. */
static const char *state_on_failure = "nothing was imported";

static void report_state(void)
{
    note("%s", state_on_failure);
}

static void write_keys(struct import *import)
{
    state_on_failure = "some rows may have been imported; importing the file again completes the job";
    import->destination->on_answer = destination_expect_written;
    for_each_id(import, "Writing", write_row);
}

static void print_summary(const struct import *import, bool dry_run)
{
    if (import->repeated_rows > 0)
        note("left out %" PRIu64 " row%s with the id of another", import->repeated_rows,
             plural(import->repeated_rows));
    if (import->valueless_rows > 0)
        note("left out %" PRIu64 " row%s with an id but no value", import->valueless_rows,
             plural(import->valueless_rows));
    if (import->existing_keys > 0)
        note("%" PRIu64 " of the keys existed already", import->existing_keys);

    uint64_t rows = import->intake.row_count - import->repeated_rows - import->valueless_rows;
    printf("%s %" PRIu64 " row%s into the %s %s", dry_run ? "Would import" : "Imported", rows, plural(rows),
           import->type == KEY_HASH ? "hashes" : "strings", import->pattern.text);
    for (size_t i = 0; rows > 0 && i < import->intake.field_count; i++) {
        const struct field *field = &import->intake.fields[i];
        printf("%s%s%s", i ? ", " : " from ", show(field->name).text, field->holds_counts ? "" : " (text)");
    }
    putchar('\n');
}

static char read_delimiter(const char *text)
{
    if (!text)
        return '\0';
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        return '\t';
    if (strlen(text) != 1 || strchr("\"\\\r\n", text[0]))
        fail_usage("--delimiter takes one ASCII character, or the word tab");
    return text[0];
}

static struct intake_options read_intake_options(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    struct sheet_options sheet = {
        .path = invocation->operands[0],
        .encoding = values[FLAG_ENCODING] ? values[FLAG_ENCODING] : "UTF-8",
        .delimiter = read_delimiter(values[FLAG_DELIMITER]),
        .dialect = invocation_choice(invocation, FLAG_DIALECT, DIALECT_UNSTATED),
        .id_name = values[FLAG_ID],
        .names = values[FLAG_NAMES],
    };
    return (struct intake_options){sheet, values[FLAG_COLUMNS], values[FLAG_TEXT], values[FLAG_TEXT_IDS]};
}

static void note_writing(void)
{
    state_on_failure =
        "some keys may have been imported, a few of them in part; importing again, with --existing "
        "update, completes the job";
}

static void import_rdb(const struct invocation *invocation)
{
    for (int flag = 0; flag < FLAGS_MAX; flag++) {
        if (invocation->values[flag] && flag != FLAG_EXISTING && flag != FLAG_DRY_RUN)
            fail_usage("--%s does not apply to an RDB file", invocation->subcommand->flags[flag].name);
    }
    if (invocation->server.database != 0)
        fail_usage("the keys of an RDB file go to the databases that it names, so none can be chosen");
    enum existing existing = invocation_choice(invocation, FLAG_EXISTING, EXISTING_UPDATE);
    destination_close(destination_open(invocation));
    at_quick_exit(report_state);
    rdb_import(invocation, existing, invocation->values[FLAG_DRY_RUN], note_writing);
}

static void run_import(const struct invocation *invocation)
{
    if (invocation->operand_count == 1 && rdb_import_takes(invocation->operands[0])) {
        import_rdb(invocation);
        return;
    }
    if (invocation->operand_count != 1 || !invocation->values[FLAG_INTO])
        fail_usage("import takes one file, or - for standard input, and --into with a pattern in quotes");

    struct import import = {
        .pattern = key_pattern_parse(invocation->values[FLAG_INTO]),
        .duplicates = invocation_choice(invocation, FLAG_DUPLICATES, DUPLICATES_REFUSE),
        .existing = invocation_choice(invocation, FLAG_EXISTING, EXISTING_UPDATE),
    };
    enum key_type type =
        key_pattern_type(&import.pattern, invocation_choice(invocation, FLAG_TYPE, KEY_UNKNOWN));
    import.type = type == KEY_UNKNOWN ? KEY_HASH : type;
    struct intake_options options = read_intake_options(invocation);
    bool dry_run = invocation->values[FLAG_DRY_RUN];

    /* A wrong address should show before a long read, during which the server might drop an idle client. */
    destination_close(destination_open(invocation));
    at_quick_exit(report_state);
    import.intake = intake_read(&options);
    if (import.type == KEY_STRING && !import.pattern.has_column && import.intake.field_count > 1)
        fail("a string holds one value, and the file has %zu columns of them; choose one with --columns, or "
             "give each a key with a pattern such as '*.{column}'",
             import.intake.field_count);

    import.destination = destination_open(invocation);
    import.destination->context = &import;
    check_keys(&import);
    if (!dry_run)
        write_keys(&import);
    print_summary(&import, dry_run);

    destination_close(import.destination);
    intake_free(&import.intake);
    buffer_free(&import.key);
}

const struct subcommand import_subcommand = {
    .name = "import",
    .synopsis =
        "FILE --into PATTERN [OPTION...]\n       suanpan import FILE.rdb|URI [--existing CHOICE] [--dry-run]",
    .summary = "Check a CSV, TSV or RDB file (- is standard input), then write it as keys",
    .uses_server = true,
    .uses_cluster = true,
    .flags =
        {
            [FLAG_INTO] = {"into", "PATTERN", "the keys: 'post:*', or a string for each cell: '*.{column}'"},
            [FLAG_TYPE] = {"type", KEY_TYPE_CHOICES, "what a row becomes; default hash"},
            [FLAG_ID] = {"id", "COLUMN", "default id, or a first column such as post_id"},
            [FLAG_COLUMNS] = {"columns", "FROM[=TO],...", "import only these, perhaps renamed"},
            [FLAG_NAMES] = {"names", "NAME,...", "the columns of a file that has no header"},
            [FLAG_TEXT] = {"text", "COLUMN,...", "take these as text, even where they look like counts"},
            [FLAG_TEXT_IDS] = {"text-ids", NULL, "allow ids that are not made of digits"},
            [FLAG_ENCODING] = {"encoding", "NAME", "default UTF-8; any that iconv knows, or binary"},
            [FLAG_DELIMITER] = {"delimiter", "CHARACTER", "default: whichever of , tab ; | the header uses"},
            [FLAG_DIALECT] = {"dialect", DIALECT_CHOICES, "whether a backslash is text or an escape"},
            [FLAG_DUPLICATES] = {"duplicates", "refuse|first|last",
                                 "differing rows with one id; default refuse"},
            [FLAG_EXISTING] = {"existing", EXISTING_CHOICES, "values that the server has; default update"},
            [FLAG_DRY_RUN] = {"dry-run", NULL, "check the file and the keys, and write nothing"},
        },
    .run = run_import,
};
