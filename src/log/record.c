#include "log/record.h"

#include "base/varint.h"

/* A record's first byte. */
enum {
    /* Below these are the kinds. */
    CODE_EPOCH = 59,
    CODE_RESET = 60,
    CODE_DATABASE = 61,
    CODE_TIME = 62,
    CODE_SLOT = 63,
    CODE_FIRST_CELL = 64,
    CODE_FAR_CELL = 127, /* the slot's index follows */
    CODE_GROUP_GOES_ON = 128,
};

const struct record_shape *record_shape(unsigned kind)
{
    static const struct record_shape shapes[CODE_EPOCH] = {
#define X(name, code, scope, numbers, items) [code] = {#name, scope, numbers, items},
        RECORD_KINDS(X)
#undef X
    };
    return kind < COUNT_OF(shapes) && shapes[kind].name ? &shapes[kind] : NULL;
}

void record_writer_free(struct record_writer *writer)
{
    buffer_free(&writer->output);
    VECTOR_FREE(&writer->last_ids);
}

void record_reset(struct record_writer *writer)
{
    writer->owes_reset = true;
    writer->database = 0;
    writer->time_ms = 0;
    writer->first_slot += writer->last_ids.count;
    writer->last_ids.count = 0;
}

void record_write_epoch(struct record_writer *writer, struct epoch epoch)
{
    char *to = buffer_reserve(&writer->output, 1 + 2 * VARINT_MAX_SIZE);
    *to = CODE_EPOCH;
    buffer_commit(&writer->output, varint_write(varint_write(to + 1, epoch.start), epoch.id));
}

static void write_reset(struct record_writer *writer)
{
    buffer_append_byte(&writer->output, CODE_RESET);
    if (writer->owed_epoch.id)
        record_write_epoch(writer, writer->owed_epoch);
    writer->owes_reset = false;
    writer->owed_epoch.id = 0;
}

/* After a reset the time is unknown, so every record is preceded by a call of this. */
static void write_context(struct record_writer *writer, unsigned code, uint64_t value)
{
    if (writer->owes_reset)
        write_reset(writer);
    char *to = buffer_reserve(&writer->output, 1 + VARINT_MAX_SIZE);
    *to = (char)code;
    buffer_commit(&writer->output, varint_write(to + 1, value));
}

static NEVER_INLINE void update_context(struct record_writer *writer, unsigned database)
{
    if (writer->time_ms != writer->now_ms)
        write_context(writer, CODE_TIME, zigzag(writer->now_ms - writer->time_ms));
    if (writer->database != database)
        write_context(writer, CODE_DATABASE, database);
    writer->time_ms = writer->now_ms;
    writer->database = database;
}

/* Writes the first byte, and returns room for `size` more. */
static ALWAYS_INLINE char *open_record(struct record_writer *writer, unsigned database, unsigned code,
                                       size_t size)
{
    if (UNLIKELY(writer->time_ms != writer->now_ms || writer->database != database))
        update_context(writer, database);
    char *to = buffer_reserve(&writer->output, 1 + size);
    if (writer->group_tail)
        writer->output.data[writer->group_tail - 1] |= (char)CODE_GROUP_GOES_ON;
    writer->group_tail = writer->output.length + 1;
    *to = (char)code;
    return to + 1;
}

void record_begin(struct record_writer *writer, const struct record_head *head)
{
    const struct record_shape *shape = record_shape(head->kind);
    char *to = open_record(writer, head->database, head->kind,
                           head->key.length + (size_t)(1 + RECORD_MAX_NUMBERS) * VARINT_MAX_SIZE);
    if (shape->scope != SCOPE_NONE)
        to = prefixed_write(to, head->key);
    for (unsigned i = 0; i < shape->numbers; i++)
        to = varint_write(to, zigzag(head->numbers[i]));
    buffer_commit(&writer->output, to);
}

/* Lengths are written plus one, since zero ends the items. */
void record_add(struct record_writer *writer, struct bytes item)
{
    char *to = buffer_reserve(&writer->output, VARINT_MAX_SIZE + item.length);
    buffer_commit(&writer->output, bytes_copy(varint_write(to, item.length + 1), item));
}

void record_finish(struct record_writer *writer)
{
    buffer_append_byte(&writer->output, 0);
}

void record_write(struct record_writer *writer, const struct record_head *head, const struct bytes items[],
                  size_t count)
{
    record_begin(writer, head);
    for (size_t i = 0; i < count; i++)
        record_add(writer, items[i]);
    record_finish(writer);
}

uint64_t record_define_slot(struct record_writer *writer, const struct record_cell *cell)
{
    if (writer->last_ids.count == RECORD_MAX_SLOTS)
        record_reset(writer);
    char room[PATTERN_MAX_LENGTH];
    struct bytes text = pattern_text(cell->pattern, room);
    write_context(writer, CODE_SLOT, cell->kind);
    char *to = buffer_reserve(&writer->output, prefixed_size(text) + prefixed_size(cell->field));
    buffer_commit(&writer->output, prefixed_write(prefixed_write(to, text), cell->field));
    VECTOR_PUSH(&writer->last_ids, 0);
    return writer->first_slot + writer->last_ids.count;
}

void record_write_cell(struct record_writer *writer, unsigned database, uint64_t slot, uint64_t id,
                       int64_t value)
{
    uint64_t index = slot - writer->first_slot - 1;
    uint64_t step = id - writer->last_ids.items[index];
    writer->last_ids.items[index] = id;

    unsigned code = (unsigned)MIN(CODE_FIRST_CELL + index, CODE_FAR_CELL);
    char *to = open_record(writer, database, code, (size_t)3 * VARINT_MAX_SIZE);
    if (UNLIKELY(code == CODE_FAR_CELL))
        to = varint_write(to, index);
    buffer_commit(&writer->output, varint_write(varint_write_wide(to, zigzag((int64_t)step)), zigzag(value)));
}

struct bytes record_next_item(struct bytes *items)
{
    const char *at = items->data;
    size_t length = varint_read(&at) - 1;
    *items = bytes_slice(*items, (size_t)(at - items->data) + length, items->length);
    return (struct bytes){at, length};
}

void record_reader_clear(struct record_reader *reader)
{
    for (size_t i = 0; i < reader->slots.count; i++)
        memory_free(reader->slots.items[i].text);
    VECTOR_FREE(&reader->slots);
    reader->database = 0;
    reader->time_ms = 0;
}

static bool add_slot(struct record_reader *reader, struct record_slot slot, struct bytes text,
                     struct bytes field)
{
    slot.text = memory_allocate(text.length + field.length + 1);
    bytes_copy(bytes_copy(slot.text, text), field);
    slot.field = (struct bytes){slot.text + text.length, field.length};
    bool valid = pattern_parse((struct bytes){slot.text, text.length}, &slot.pattern);
    VECTOR_PUSH(&reader->slots, slot);
    return valid;
}

static struct bytes slot_pattern(const struct record_slot *slot)
{
    return (struct bytes){slot->text, (size_t)(slot->field.data - slot->text)};
}

struct record_reader record_reader_copy(const struct record_reader *reader)
{
    struct record_reader copy = {.database = reader->database, .time_ms = reader->time_ms};
    for (size_t i = 0; i < reader->slots.count; i++) {
        const struct record_slot *slot = &reader->slots.items[i];
        add_slot(&copy, *slot, slot_pattern(slot), slot->field);
    }
    return copy;
}

static bool read_slot(struct record_reader *reader, uint64_t kind)
{
    struct bytes text, field;
    if (!prefixed_take(&reader->input, &text) || !prefixed_take(&reader->input, &field) ||
        field.length > RECORD_FIELD_MAX_LENGTH || reader->slots.count == RECORD_MAX_SLOTS ||
        (kind != RECORD_COUNTER && kind != RECORD_DEADLINE && kind != RECORD_HASH_SET))
        return false;
    const struct record_slot *last =
        reader->slots.count ? &reader->slots.items[reader->slots.count - 1] : NULL;
    bool is_next_field =
        last && kind == RECORD_HASH_SET && last->kind == kind && bytes_equal(slot_pattern(last), text);
    return add_slot(reader, (struct record_slot){(enum record_kind)kind, .is_next_field = is_next_field},
                    text, field);
}

static bool read_epoch(struct record_reader *reader, uint64_t start)
{
    struct epoch epoch = {.start = start};
    if (!varint_take(&reader->input, &epoch.id) || epoch.id == 0)
        return false;
    if (reader->lineage)
        lineage_add(reader->lineage, epoch);
    return true;
}

static bool read_context(struct record_reader *reader, unsigned code)
{
    if (code == CODE_RESET) {
        record_reader_clear(reader);
        return true;
    }
    uint64_t value;
    if (!varint_take(&reader->input, &value))
        return false;
    if (code == CODE_SLOT)
        return read_slot(reader, value);
    if (code == CODE_EPOCH)
        return read_epoch(reader, value);
    if (code == CODE_TIME)
        return !__builtin_add_overflow(reader->time_ms, unzigzag(value), &reader->time_ms);
    reader->database = (unsigned)value;
    return reader->database == value;
}

struct cell_record {
    struct record_slot *slot;
    uint64_t id;
    int64_t value;
};

static ALWAYS_INLINE bool take_cell(const struct record_reader *reader, struct bytes *input, unsigned code,
                                    struct cell_record *cell)
{
    uint64_t index = code - CODE_FIRST_CELL, step, value;
    if ((code == CODE_FAR_CELL && !varint_take(input, &index)) || index >= reader->slots.count ||
        !varint_take(input, &step) || !varint_take(input, &value))
        return false;
    struct record_slot *slot = &reader->slots.items[index];
    *cell = (struct cell_record){slot, slot->last_id + (uint64_t)unzigzag(step), unzigzag(value)};
    return true;
}

/* Moves on to the next cell, if that is another field of the same hash, in the same group. */
static bool take_next_field(struct record_reader *reader, struct record *record, struct cell_record *cell)
{
    if (record->ends_group || reader->input.length == 0)
        return false;
    unsigned first = (uint8_t)reader->input.data[0], code = first % CODE_GROUP_GOES_ON;
    struct bytes rest = bytes_slice(reader->input, 1, reader->input.length);
    struct cell_record next;
    if (code < CODE_FIRST_CELL || !take_cell(reader, &rest, code, &next) || next.slot != cell->slot + 1 ||
        !next.slot->is_next_field || next.id != cell->id)
        return false;
    *cell = next;
    cell->slot->last_id = cell->id;
    reader->input = rest;
    record->ends_group = first == code;
    return true;
}

/* A cell is read as the record that it stands for. Several fields of a hash become one, which saves finding
 * its row for each. */
static bool read_cell(struct record_reader *reader, unsigned code, struct record *record)
{
    struct cell_record cell;
    if (!take_cell(reader, &reader->input, code, &cell))
        return false;
    cell.slot->last_id = cell.id;
    record->head.kind = cell.slot->kind;
    record->head.key = pattern_key(&cell.slot->pattern, cell.id, record->room);
    record->head.numbers[0] = cell.value;
    if (cell.slot->kind != RECORD_HASH_SET)
        return true;

    char *items = record->room + record->head.key.length, *end = items;
    do {
        char *length = bytes_copy(varint_write(end, cell.slot->field.length + 1), cell.slot->field);
        end = format_i64(length + 1, cell.value);
        *length = (char)(end - length);
        record->item_count += 2;
    } while (end + RECORD_PAIR_SIZE <= record->room + sizeof record->room &&
             take_next_field(reader, record, &cell));
    record->items = (struct bytes){items, (size_t)(end - items)};
    return true;
}

static bool read_plain(struct record_reader *reader, unsigned kind, struct record *record)
{
    struct bytes *input = &reader->input;
    const struct record_shape *shape = record_shape(kind);
    if (!shape || (shape->scope != SCOPE_NONE && !prefixed_take(input, &record->head.key)))
        return false;
    record->head.kind = (enum record_kind)kind;
    uint64_t value;
    for (unsigned i = 0; i < shape->numbers; i++) {
        if (!varint_take(input, &value))
            return false;
        record->head.numbers[i] = unzigzag(value);
    }

    for (record->items = *input;; record->item_count++) {
        if (!varint_take(input, &value) || value > input->length + 1)
            return false;
        if (value == 0)
            break;
        *input = bytes_slice(*input, value - 1, input->length);
    }
    record->items.length -= input->length + 1;
    return shape->items < 0 ? record->item_count % (size_t)-shape->items == 0
                            : record->item_count == (size_t)shape->items;
}

enum record_outcome record_read(struct record_reader *reader, struct record *record)
{
    size_t available = reader->input.length;
    record->position = reader->position;
    while (reader->input.length > 0) {
        unsigned first = (uint8_t)reader->input.data[0], code = first % CODE_GROUP_GOES_ON;
        reader->input = bytes_slice(reader->input, 1, reader->input.length);
        if (code >= CODE_EPOCH && code < CODE_FIRST_CELL) {
            if (!read_context(reader, code))
                return RECORD_MALFORMED;
            continue;
        }

        record->head = (struct record_head){.database = reader->database, .key = BYTES("")};
        record->items = BYTES("");
        record->item_count = 0;
        record->time_ms = reader->time_ms;
        record->ends_group = first == code;
        if (!(code >= CODE_FIRST_CELL ? read_cell(reader, code, record) : read_plain(reader, code, record)))
            return RECORD_MALFORMED;
        reader->position += available - reader->input.length;
        return RECORD_READ;
    }
    reader->position += available;
    return RECORD_INPUT_ENDED;
}

bool record_skip(struct record_reader *reader, size_t length)
{
    struct bytes rest = bytes_slice(reader->input, length, reader->input.length);
    struct record record;
    enum record_outcome outcome;
    reader->input.length = length;
    while ((outcome = record_read(reader, &record)) == RECORD_READ)
        ;
    reader->input = rest;
    return outcome == RECORD_INPUT_ENDED;
}

bool record_starts_anew(struct bytes records)
{
    return records.length > 0 && records.data[0] == CODE_RESET;
}
