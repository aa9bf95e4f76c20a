/* A sheaf has a heading, the field names of the entry that began it, and then its entries. Ids are distances
 * from the base, so that taking an entry out changes no other. */
#include "types/stream_entries.h"

#include "base/cache.h"

struct __attribute__((packed)) heading {
    stream_id last_id;
    uint8_t count;
    uint8_t appended; /* ever, so that sheaves end where Redis's nodes would */
};

enum {
    /* Values of most entries are encoded on the stack, before it is known what room they need. */
    FEW_FIELDS = 16
};

static ALWAYS_INLINE struct heading *heading_of(const struct sheaf *sheaf)
{
    return (struct heading *)sheaf->data;
}

static ALWAYS_INLINE const char *names_of(const struct sheaf *sheaf)
{
    return sheaf->data + sizeof(struct heading);
}

/* Names are a string that holds their count and each of them. */
static ALWAYS_INLINE const char *start_of(const struct sheaf *sheaf)
{
    const char *at = names_of(sheaf);
    prefixed_read(&at);
    return at;
}

static ALWAYS_INLINE const char *end_of(const struct sheaf *sheaf)
{
    return sheaf->data + sheaf->size;
}

static ALWAYS_INLINE stream_id id_from(stream_id base, uint64_t ms_step, uint64_t sequence)
{
    return ms_step ? stream_id_of(stream_id_ms(base) + ms_step, sequence) : base + sequence;
}

static ALWAYS_INLINE stream_id read_id(const struct sheaf *sheaf, const char **at)
{
    uint64_t ms_step = varint_read(at);
    return id_from(sheaf->base, ms_step, varint_read(at));
}

/* Moves past an entry. What follows the id is twice the length of the rest, plus 1 if that starts with names.
 */
static ALWAYS_INLINE stream_id skip_entry(const struct sheaf *sheaf, const char **at)
{
    stream_id id = read_id(sheaf, at);
    size_t length = varint_read(at) >> 1;
    *at += length;
    return id;
}

static ALWAYS_INLINE void read_entry(const struct sheaf *sheaf, const char **at, struct stream_entry *entry)
{
    entry->id = read_id(sheaf, at);
    uint64_t code = varint_read(at);
    entry->values = *at;
    *at += code >> 1;
    entry->names = prefixed_read(code & 1 ? &entry->values : &(const char *){names_of(sheaf)}).data;
    entry->fields = varint_read(&entry->names);
}

stream_id entries_first_id(const struct stream_entries *entries)
{
    struct sheaf **first = rack_from(&entries->rack, 0);
    return first ? read_id(*first, &(const char *){start_of(*first)}) : 0;
}

stream_id entries_last_id(const struct stream_entries *entries)
{
    return entries->rack.last ? heading_of(entries->rack.last)->last_id : 0;
}

size_t sheaf_entry_count(const struct sheaf *sheaf)
{
    return heading_of(sheaf)->count;
}

bool entries_can_hold(const struct bytes pairs[], size_t count)
{
    size_t size = KIB;
    for (size_t i = 0; i < count; i++)
        size += VARINT_MAX_SIZE + pairs[i].length;
    return size <= ENTRY_MAX_LENGTH;
}

static size_t names_length(const struct bytes pairs[], size_t count)
{
    size_t length = varint_size(count / 2);
    for (size_t i = 0; i < count; i += 2)
        length += prefixed_size(pairs[i]);
    return length;
}

static char *write_names(char *to, const struct bytes pairs[], size_t count, size_t length)
{
    to = varint_write(varint_write(to, length), count / 2);
    for (size_t i = 0; i < count; i += 2)
        to = prefixed_write(to, pairs[i]);
    return to;
}

static ALWAYS_INLINE bool has_names(const struct sheaf *sheaf, const struct bytes pairs[], size_t count)
{
    const char *at = prefixed_read(&(const char *){names_of(sheaf)}).data;
    bool same = varint_read(&at) == count / 2;
    for (size_t i = 0; same && i < count; i += 2)
        same = bytes_equal(prefixed_read(&at), pairs[i]);
    return same;
}

/* Odd for an integer, which it holds; even for text, which follows it. */
static ALWAYS_INLINE uint64_t value_code(struct bytes value)
{
    int64_t integer;
    if (bytes_to_i64(value, &integer) && zigzag(integer) >> 63 == 0)
        return zigzag(integer) << 1 | 1;
    return value.length << 1;
}

static ALWAYS_INLINE size_t bound(uint64_t limit, size_t most)
{
    return limit - 1 < most ? limit : most;
}

static NEVER_INLINE void begin_sheaf(struct rack *rack, stream_id id, const struct bytes pairs[],
                                     size_t count)
{
    if (rack->last)
        rack_fit(rack, &rack->last);
    rack_add(rack, id, (struct bytes){(const char *)&(struct heading){0}, sizeof(struct heading)});
    size_t length = names_length(pairs, count);
    write_names(rack_splice(rack, &rack->last, sizeof(struct heading), 0, varint_size(length) + length),
                pairs, count, length);
}

void entries_append(struct stream_entries *entries, stream_id id, const struct bytes pairs[], size_t count,
                    struct sheaf_limits limits)
{
    uint64_t codes[FEW_FIELDS];
    size_t length = 0, given_bytes = 0;
    for (size_t i = 0; i < count / 2; i++) {
        uint64_t code = value_code(pairs[2 * i + 1]);
        codes[i % FEW_FIELDS] = code;
        length += varint_size(code) + (code & 1 ? 0 : code >> 1);
        given_bytes += pairs[2 * i].length + pairs[2 * i + 1].length;
    }

    struct rack *rack = &entries->rack;
    if (!rack->last || heading_of(rack->last)->appended >= bound(limits.entries, SHEAF_MAX_ENTRIES) ||
        rack->last->size + given_bytes >= bound(limits.bytes, SHEAF_MAX_BYTES))
        begin_sheaf(rack, id, pairs, count);
    size_t own_names = has_names(rack->last, pairs, count) ? 0 : names_length(pairs, count);
    length += own_names ? varint_size(own_names) + own_names : 0;

    uint64_t ms_step = stream_id_ms(id) - stream_id_ms(rack->last->base),
             mark = length << 1 | (own_names > 0);
    uint64_t sequence = stream_id_sequence(ms_step ? id : id - rack->last->base);
    char *to = rack_splice(rack, &rack->last, rack->last->size, 0,
                           varint_size(ms_step) + varint_size(sequence) + varint_size(mark) + length);
    to = varint_write(varint_write(varint_write(to, ms_step), sequence), mark);
    if (own_names)
        to = write_names(to, pairs, count, own_names);
    for (size_t i = 0; i < count / 2; i++) {
        uint64_t code = count / 2 <= FEW_FIELDS ? codes[i] : value_code(pairs[2 * i + 1]);
        to = varint_write(to, code);
        if (!(code & 1))
            to = bytes_copy(to, pairs[2 * i + 1]);
    }

    struct heading *heading = heading_of(rack->last);
    *heading = (struct heading){id, heading->count + 1, heading->appended + 1};
    entries->length++;
}

/* For a sheaf that may keep some. Returns how many it loses. */
static size_t remove_within(struct rack *rack, struct sheaf **slot, stream_id first, stream_id last)
{
    const char *at = start_of(*slot), *from = at, *to = at;
    stream_id kept_before = 0;
    size_t removed = 0;
    for (stream_id id; at < end_of(*slot) && (id = skip_entry(*slot, &at)) <= last; to = at) {
        if (id < first) {
            kept_before = id;
            from = at;
        }
        removed += id >= first;
    }

    struct heading *heading = heading_of(*slot);
    heading->count -= removed;
    if (to == end_of(*slot))
        heading->last_id = kept_before;
    if (heading->count == 0)
        rack_remove(rack, *slot);
    else if (removed > 0)
        rack_splice(rack, slot, (size_t)(from - (*slot)->data), (size_t)(to - from), 0);
    return removed;
}

uint64_t entries_remove(struct stream_entries *entries, stream_id first, stream_id last)
{
    struct rack *rack = &entries->rack;
    uint64_t removed = 0;
    for (struct sheaf **slot = rack_near(rack, first); slot && (*slot)->base <= last;) {
        stream_id reached = heading_of(*slot)->last_id;
        if (first <= (*slot)->base && reached <= last) {
            removed += heading_of(*slot)->count;
            rack_remove(rack, *slot);
        } else {
            removed += remove_within(rack, slot, first, last);
        }
        slot = reached < last ? rack_from(rack, reached + 1) : NULL;
    }
    entries->length -= removed;
    return removed;
}

stream_id entries_plan_trim(const struct stream_entries *entries, const struct trim_rule *rule)
{
    uint64_t excess = entries->length - MIN(entries->length, rule->max_length), going = 0;
    if (excess == 0 && rule->min_id == 0)
        return 0;
    stream_id through = 0;
    struct sheaf **slot = rack_from(&entries->rack, 0);
    for (; slot; slot = rack_after(&entries->rack, *slot)) {
        const struct heading *heading = heading_of(*slot);
        if ((going + heading->count > excess && heading->last_id >= rule->min_id) ||
            (rule->limit && going + heading->count > rule->limit))
            break;
        going += heading->count;
        through = heading->last_id;
    }
    if (!slot || rule->whole_sheaves)
        return through;

    const char *at = start_of(*slot);
    for (stream_id id; (id = skip_entry(*slot, &at)) < rule->min_id || going < excess; going++)
        through = id;
    return through;
}

/* These take from the front of untrusted bytes. */

static bool take_names(struct bytes *input, uint64_t *fields)
{
    struct bytes names;
    if (!prefixed_take(input, &names) || !varint_take(&names, fields))
        return false;
    for (uint64_t i = 0; i < *fields; i++) {
        if (!prefixed_take(&names, &(struct bytes){0}))
            return false;
    }
    return names.length == 0;
}

static bool take_bytes(struct bytes *input, uint64_t length, struct bytes *taken)
{
    *taken = bytes_head(*input, length);
    *input = bytes_slice(*input, taken->length, input->length);
    return taken->length == length;
}

static bool take_entry(struct bytes *input, stream_id base, uint64_t fields, stream_id *id)
{
    uint64_t ms_step, sequence, code;
    struct bytes rest;
    if (!varint_take(input, &ms_step) || !varint_take(input, &sequence) || !varint_take(input, &code) ||
        !take_bytes(input, code >> 1, &rest) || (code & 1 && !take_names(&rest, &fields)))
        return false;
    for (uint64_t i = 0; i < fields; i++) {
        if (!varint_take(&rest, &code) || (!(code & 1) && !take_bytes(&rest, code >> 1, &(struct bytes){0})))
            return false;
    }
    *id = id_from(base, ms_step, sequence);
    return rest.length == 0 && *id >= base;
}

bool entries_load_sheaf(struct stream_entries *entries, stream_id base, struct bytes data)
{
    struct bytes rest = data, start;
    uint64_t fields;
    if (!take_bytes(&rest, sizeof(struct heading), &start) || !take_names(&rest, &fields))
        return false;
    const struct heading *heading = (const struct heading *)start.data;
    stream_id last_id = 0;
    for (size_t i = 0; i < heading->count; i++) {
        stream_id id;
        if (!take_entry(&rest, base, fields, &id) || id <= last_id)
            return false;
        last_id = id;
    }
    if (rest.length > 0 || last_id == 0 || last_id != heading->last_id || heading->appended < heading->count)
        return false;

    entries_remove(entries, base, STREAM_ID_MAX);
    rack_add(&entries->rack, base, data);
    entries->length += heading->count;
    return true;
}

void entries_prefetch_end(const struct stream_entries *entries)
{
    if (entries->rack.last)
        cache_fetch_range(end_of(entries->rack.last), CACHE_LINE_SIZE / 2);
}

static void enter_sheaf(struct entry_reader *reader, struct sheaf **slot)
{
    const struct sheaf *sheaf = reader->sheaf = slot ? *slot : NULL;
    if (!sheaf)
        return;
    const char *at = reader->at = start_of(sheaf);
    if (reader->backward) {
        for (reader->left = 0; at < end_of(sheaf); reader->left++) {
            reader->starts[reader->left] = at;
            if (skip_entry(sheaf, &at) > reader->last)
                break;
        }
    } else if (reader->first > heading_of(sheaf)->last_id) {
        reader->at = end_of(sheaf);
    } else {
        while (skip_entry(sheaf, &at) < reader->first)
            reader->at = at;
    }
}

void entry_reader_start(struct entry_reader *reader, const struct stream_entries *entries, stream_id first,
                        stream_id last, bool backward)
{
    reader->entries = entries;
    reader->first = first;
    reader->last = last;
    reader->backward = backward;
    enter_sheaf(reader, backward ? rack_seek(&entries->rack, last) : rack_near(&entries->rack, first));
}

bool entry_reader_next(struct entry_reader *reader, struct stream_entry *entry)
{
    while (reader->sheaf && (reader->backward ? reader->left == 0 : reader->at == end_of(reader->sheaf)))
        enter_sheaf(reader,
                    (reader->backward ? rack_before : rack_after)(&reader->entries->rack, reader->sheaf));
    if (!reader->sheaf)
        return false;
    if (reader->backward)
        reader->at = reader->starts[--reader->left];
    read_entry(reader->sheaf, &reader->at, entry);
    return reader->first <= entry->id && entry->id <= reader->last;
}

bool entries_find(const struct stream_entries *entries, stream_id id, struct stream_entry *entry)
{
    struct entry_reader reader;
    entry_reader_start(&reader, entries, id, id, false);
    return entry_reader_next(&reader, entry);
}
