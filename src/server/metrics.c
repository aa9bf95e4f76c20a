#include "server/metrics.h"

#include "server/info.h"
#include "server/server.h"
#include "table/shelf.h"

#include <ctype.h>
#include <stdlib.h>

/* Lines of INFO such as `db0:keys=1,expires=0`, whose name ends in what they are about. */
static const struct family {
    const char *prefix, *metric, *label;
} FAMILIES[] = {
    {"db", "db", "db"},
    {"slave", "replica", "replica"},
    {"cmdstat_", "command", "command"},
    {"errorstat_", "error", "code"},
    {"latency_percentiles_usec_", "command_latency_usec", "command"},
};

static const struct {
    const char *word, *value;
} TRUTHS[] = {{"ok", "1"},   {"up", "1"}, {"yes", "1"},         {"online", "1"},   {"err", "0"},
              {"down", "0"}, {"no", "0"}, {"wait_bgsave", "0"}, {"send_bulk", "0"}};

/* The texts that become labels of suanpan_info. Other texts are left out. */
static const char *const FACTS[] = {"suanpan_version", "engine_build", "role", "maxmemory_policy"};

/* These may happen to be all digits. */
static const char *const IDS[] = {"run_id", "master_replid", "master_replid2"};

/* The format wants all samples of a metric together, so they are gathered, a line each, and sorted. */
struct samples {
    struct buffer lines, facts;
    VECTOR(size_t) starts;
};

/* Takes the text up to the separator off the front. */
static struct bytes take_until(struct bytes *text, char separator)
{
    const char *end = memchr(text->data, separator, text->length);
    struct bytes taken = bytes_head(*text, end ? (size_t)(end - text->data) : text->length);
    *text = bytes_slice(*text, taken.length + (end != NULL), text->length);
    return taken;
}

static bool is_among(struct bytes name, const char *const names[], size_t count)
{
    while (count > 0 && !bytes_is(name, names[count - 1]))
        count--;
    return count > 0;
}

/* 0 unless the text starts with a well-formed character of UTF-8 that is not a control character. */
static size_t character_length(const uint8_t *text, size_t room)
{
    static const uint32_t least[] = {0, ' ', 0xa0, 0x800, 0x10000};
    size_t length = text[0] < 0x80 ? 1 : text[0] < 0xc0 ? 0 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    if (length == 0 || length > room || text[0] > 0xf4)
        return 0;
    uint32_t point = length == 1 ? text[0] : text[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    return point >= least[length] && point <= 0x10ffff && point >> 11 != 0xd800 >> 11 ? length : 0;
}

/* A label has to be UTF-8. Other bytes read as \xNN, and so that no two values meet, a backslash does too. */
static void add_label(struct buffer *labels, struct bytes name, struct bytes value)
{
    buffer_printf(labels, "%s%.*s=\"", labels->length ? "," : "", BYTES_ARGS(name));
    for (size_t at = 0, length; at < value.length; at += MAX(length, 1)) {
        length = character_length((const uint8_t *)value.data + at, value.length - at);
        if (length == 0 || value.data[at] == '\\')
            buffer_printf(labels, "\\\\x%02x", (uint8_t)value.data[at]);
        else
            buffer_printf(labels, "%s%.*s", value.data[at] == '"' ? "\\" : "", (int)length, value.data + at);
    }
    buffer_append_byte(labels, '"');
}

static bool is_number(struct bytes text)
{
    text = bytes_slice(text, text.length > 0 && text.data[0] == '-', text.length);
    struct bytes whole = take_until(&text, '.');
    return digits_to_u64(whole, &(uint64_t){0}) && (text.length == 0 || digits_to_u64(text, &(uint64_t){0}));
}

static void add_name_part(struct buffer *lines, struct bytes part)
{
    for (size_t i = 0; i < part.length; i++) {
        if (i == 0)
            buffer_append_byte(lines, '_');
        buffer_append_byte(lines, isalnum((unsigned char)part.data[i]) ? part.data[i] : '_');
    }
}

/* Adds nothing if the value is neither a number nor a word for true or false. */
static void add_sample(struct samples *samples, struct bytes name, struct bytes field, struct bytes labels,
                       struct bytes value)
{
    for (size_t i = 0; i < COUNT_OF(TRUTHS); i++)
        value = bytes_is(value, TRUTHS[i].word) ? bytes_of(TRUTHS[i].value) : value;
    if (value.length > 0 && value.data[value.length - 1] == '%')
        value.length--;
    if (!is_number(value))
        return;
    VECTOR_PUSH(&samples->starts, samples->lines.length);
    buffer_append(&samples->lines, BYTES("suanpan"));
    add_name_part(&samples->lines, name);
    add_name_part(&samples->lines, field);
    if (labels.length > 0)
        buffer_printf(&samples->lines, "{%.*s}", BYTES_ARGS(labels));
    buffer_printf(&samples->lines, " %.*s\n", BYTES_ARGS(value));
    buffer_append_byte(&samples->lines, '\0');
}

static const struct family *find_family(struct bytes name)
{
    for (const struct family *family = FAMILIES; family < FAMILIES + COUNT_OF(FAMILIES); family++) {
        if (bytes_is(bytes_head(name, strlen(family->prefix)), family->prefix))
            return family;
    }
    return NULL;
}

static void add_pairs(struct samples *samples, const struct family *family, struct bytes name,
                      struct bytes pairs)
{
    struct buffer labels = {0};
    add_label(&labels, bytes_of(family->label), bytes_slice(name, strlen(family->prefix), name.length));
    size_t shared_length = labels.length;
    while (pairs.length > 0) {
        struct bytes value = take_until(&pairs, ','), field = take_until(&value, '=');
        labels.length = shared_length;
        if (field.length > 1 && field.data[0] == 'p' && is_digit(field.data[1])) {
            add_label(&labels, BYTES("percentile"), bytes_slice(field, 1, field.length));
            field.length = 0;
        }
        add_sample(samples, bytes_of(family->metric), field, buffer_bytes(&labels), value);
    }
    buffer_free(&labels);
}

static void add_line(struct samples *samples, struct bytes line)
{
    struct bytes name = take_until(&line, ':');
    const struct family *family = memchr(line.data, '=', line.length) ? find_family(name) : NULL;
    if (family)
        add_pairs(samples, family, name, line);
    else if (is_among(name, FACTS, COUNT_OF(FACTS)))
        add_label(&samples->facts, name, line);
    else if (!is_among(name, IDS, COUNT_OF(IDS)))
        add_sample(samples, name, BYTES(""), BYTES(""), line);
}

static void add_table(struct samples *samples, unsigned database, const struct table *table)
{
    char room[INTEGER_TEXT_SIZE];
    struct buffer labels = {0};
    add_label(&labels, BYTES("db"), i64_to_bytes(room, database));
    add_label(&labels, BYTES("table"), table->text);
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {{"rows", table->rows},
                   {"expiring_rows", table->deadlines},
                   {"cold_rows", table_cold_rows(table)},
                   {"bytes", table_bytes(table)}};
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        add_sample(samples, BYTES("per_table"), bytes_of(figures[i].name), buffer_bytes(&labels),
                   i64_to_bytes(room, (int64_t)figures[i].value));
    buffer_free(&labels);
}

static size_t name_length(const char *line)
{
    return strcspn(line, "{ ");
}

static int compare_lines(const void *a, const void *b, void *lines)
{
    const char *first = (const char *)lines + *(const size_t *)a,
               *second = (const char *)lines + *(const size_t *)b;
    int order =
        bytes_compare((struct bytes){first, name_length(first)}, (struct bytes){second, name_length(second)});
    return order ? order : (first > second) - (first < second);
}

void metrics_write(const struct server *server, struct buffer *text)
{
    struct samples samples = {0};
    struct buffer info = {0};
    info_write_all(server, &info);
    for (struct bytes rest = buffer_bytes(&info); rest.length > 0;) {
        struct bytes line = take_until(&rest, '\n');
        add_line(&samples, take_until(&line, '\r'));
    }
    add_sample(&samples, BYTES("info"), BYTES(""), buffer_bytes(&samples.facts), BYTES("1"));
    const struct store *store = server->instance.store;
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            if (!catalog->tables.items[j]->dropped)
                add_table(&samples, i, catalog->tables.items[j]);
        }
    }

    qsort_r(samples.starts.items, samples.starts.count, sizeof(size_t), compare_lines, samples.lines.data);
    for (size_t i = 0; i < samples.starts.count; i++)
        buffer_append(text, bytes_of(samples.lines.data + samples.starts.items[i]));
    buffer_free(&info);
    buffer_free(&samples.lines);
    buffer_free(&samples.facts);
    VECTOR_FREE(&samples.starts);
}
