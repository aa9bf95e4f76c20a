#include "commands/bitfield.h"

#include "base/bits.h"
#include "commands/bitmap_string.h"
#include "store/string.h"

/* Holds any field's value plus any increment. */
typedef __int128 int128_t;

struct operation {
    enum {
        FIELD_GET,
        FIELD_SET,
        FIELD_INCRBY,
        FIELD_OVERFLOW, /* only says what those after it do */
    } verb;
    enum {
        WRAP,
        SATURATE,
        FAIL,
    } on_overflow;
    bool is_signed;
    unsigned width;
    uint64_t offset;
    int64_t operand;
};

enum status call_bit_offset(struct call *call, size_t index, unsigned width, uint64_t *offset)
{
    struct bytes text = call->args[index];
    bool in_fields = width > 0 && text.length > 0 && text.data[0] == '#';
    int64_t number;
    if (!bytes_to_i64(bytes_slice(text, in_fields, text.length), &number) ||
        __builtin_mul_overflow(number, in_fields ? width : 1, offset) ||
        *offset / 8 >= (uint64_t)call->store->settings->proto_max_bulk_len)
        return reply_error(call->reply, "ERR bit offset is not an integer or out of range");
    return STATUS_OK;
}

static enum status parse_type(struct call *call, size_t index, struct operation *operation)
{
    struct bytes text = call->args[index];
    int64_t width;
    operation->is_signed = text.length > 0 && text.data[0] == 'i';
    if (text.length == 0 || !(operation->is_signed || text.data[0] == 'u') ||
        !bytes_to_i64(bytes_slice(text, 1, text.length), &width) || width < 1 ||
        width > 63 + operation->is_signed)
        return reply_error(call->reply, "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 "
                                        "is not supported but i64 is.");
    operation->width = (unsigned)width;
    return STATUS_OK;
}

static enum status parse_overflow(struct call *call, size_t index, struct operation *operation)
{
    static const char *const names[] = {[WRAP] = "wrap", [SATURATE] = "sat", [FAIL] = "fail"};
    for (unsigned i = 0; i < COUNT_OF(names); i++) {
        if (call_is(call, index, names[i])) {
            operation->on_overflow = i;
            return STATUS_OK;
        }
    }
    return reply_error(call->reply, "ERR Invalid OVERFLOW type specified");
}

/* Reads the operation at `*at` over the one before it, and moves past it. */
static enum status parse_operation(struct call *call, size_t *at, struct operation *operation)
{
    size_t first = *at, left = call->count - first;
    if (left >= 3 && call_is(call, first, "get")) {
        operation->verb = FIELD_GET;
    } else if (left >= 4 && call_is(call, first, "set")) {
        operation->verb = FIELD_SET;
    } else if (left >= 4 && call_is(call, first, "incrby")) {
        operation->verb = FIELD_INCRBY;
    } else if (left >= 2 && call_is(call, first, "overflow")) {
        operation->verb = FIELD_OVERFLOW;
        *at += 2;
        return parse_overflow(call, first + 1, operation);
    } else {
        return STATUS_SYNTAX;
    }
    *at += operation->verb == FIELD_GET ? 3 : 4;
    TRY(parse_type(call, first + 1, operation));
    TRY(call_bit_offset(call, first + 2, operation->width, &operation->offset));
    return operation->verb == FIELD_GET ? STATUS_OK : call_integer(call, first + 3, &operation->operand);
}

/* The bytes that a field touches, at most nine, as one big-endian number. */
struct window {
    size_t start, length;
    unsigned bits_after; /* the field */
    uint128_t bits;
};

static struct window window_onto(struct bytes bitmap, const struct operation *field)
{
    size_t start = field->offset / 8, end = bits_to_bytes(field->offset + field->width);
    struct window window = {start, end - start, (unsigned)(end * 8 - field->offset - field->width)};
    for (size_t i = start; i < end; i++)
        window.bits = window.bits << 8 | bitmap_byte(bitmap, i);
    return window;
}

/* What the field would read as if it held the low bits of `value`. */
static int64_t wrap(const struct operation *field, uint64_t value)
{
    unsigned spare = 64 - field->width;
    return field->is_signed ? (int64_t)(value << spare) >> spare : (int64_t)(value << spare >> spare);
}

/* False if the operation is to fail. */
static bool new_value(const struct operation *operation, int64_t old, int64_t *value)
{
    int128_t exact = operation->operand;
    if (operation->verb == FIELD_INCRBY)
        exact += old;
    else if (!operation->is_signed)
        exact = (uint64_t)operation->operand; /* As in Redis, a negative one is too large, not too small. */

    *value = wrap(operation, (uint64_t)exact);
    if (*value == exact || operation->on_overflow == WRAP)
        return true;
    int64_t most = (int64_t)bits_mask(operation->width - operation->is_signed);
    *value = exact > most ? most : operation->is_signed ? -most - 1 : 0;
    return operation->on_overflow == SATURATE;
}

/* One command's work on its key. */
struct job {
    struct call *call;
    struct key *key;
    struct bytes bitmap;
    size_t needed_length; /* for every write to fit, those that fail too */
    enum event event;     /* of the next change: the command is announced only once */
    char room[INTEGER_TEXT_SIZE];
};

static enum status write_bytes(struct job *job, size_t start, struct bytes bytes)
{
    TRY(store_set_range(job->call->store, job->key, start, bytes, job->event, &(size_t){0}));
    job->bitmap = scalar_bytes(store_string(job->key), job->room);
    job->event = EVENT_NONE;
    return STATUS_OK;
}

static enum status write_window(struct job *job, struct window window)
{
    char bytes[sizeof window.bits];
    for (size_t i = window.length; i-- > 0; window.bits >>= 8)
        bytes[i] = (char)window.bits;
    return write_bytes(job, window.start, (struct bytes){bytes, window.length});
}

static enum status run_operation(struct job *job, const struct operation *operation)
{
    struct reply *reply = job->call->reply;
    struct window window = window_onto(job->bitmap, operation);
    int64_t old = wrap(operation, (uint64_t)(window.bits >> window.bits_after)), value;
    if (operation->verb == FIELD_GET)
        return reply_integer(reply, old);
    if (!new_value(operation, old, &value))
        return reply_null(reply);

    window.bits ^= (uint128_t)((uint64_t)(old ^ value) & bits_mask(operation->width)) << window.bits_after;
    if (value != old || window.start + window.length > job->bitmap.length)
        TRY(write_window(job, window));
    return reply_integer(reply, operation->verb == FIELD_SET ? old : value);
}

/* All of a command's operations, since none runs unless all are valid. Most commands have few. */
struct plan {
    struct operation *operations, few[8];
    size_t count;
};

static enum status parse_plan(struct job *job, struct plan *plan)
{
    struct operation operation = {.on_overflow = WRAP};
    for (size_t at = 2; at < job->call->count;) {
        TRY(parse_operation(job->call, &at, &operation));
        if (operation.verb == FIELD_OVERFLOW)
            continue;
        plan->operations[plan->count++] = operation;
        if (operation.verb != FIELD_GET)
            job->needed_length = MAX(job->needed_length, bits_to_bytes(operation.offset + operation.width));
    }
    return STATUS_OK;
}

static enum status parse_and_run(struct call *call, struct plan *plan, bool may_write)
{
    struct job job = {call, call_key(call, 1), .event = EVENT_SETBIT};
    TRY(parse_plan(&job, plan));
    if (job.needed_length == 0)
        TRY(store_read_text(call->store, job.key, job.room, &job.bitmap));
    else if (may_write)
        TRY(store_find_text(call->store, job.key, job.room, &job.bitmap));
    else
        return reply_error(call->reply, "ERR BITFIELD_RO only supports the GET subcommand");
    if (job.needed_length > (size_t)call->store->settings->proto_max_bulk_len)
        return STATUS_STRING_TOO_LONG;
    /* Refused now, or the operations before the farthest would stand. */
    if (job.needed_length > job.bitmap.length && !memory_can_take(2 * job.needed_length))
        return STATUS_NO_ROOM;

    reply_array(call->reply, plan->count);
    for (size_t i = 0; i < plan->count; i++)
        TRY(run_operation(&job, &plan->operations[i]));
    return job.bitmap.length < job.needed_length ? write_bytes(&job, job.needed_length, BYTES(""))
                                                 : STATUS_OK;
}

static enum status answer(struct call *call, bool may_write)
{
    struct plan plan;
    size_t most = (call->count - 2) / 3;
    plan.count = 0;
    plan.operations = most > COUNT_OF(plan.few) ? memory_allocate(most * sizeof *plan.operations) : plan.few;
    enum status status = parse_and_run(call, &plan, may_write);
    if (plan.operations != plan.few)
        memory_free(plan.operations);
    return status;
}

enum status bitfield(struct call *call)
{
    return answer(call, true);
}

enum status bitfield_read_only(struct call *call)
{
    return answer(call, false);
}
