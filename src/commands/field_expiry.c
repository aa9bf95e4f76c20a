/* The commands that set, read and use the deadlines of hash fields. */
#include "store/field_expiry.h"
#include "commands/call.h"
#include "commands/families.h"

/* What a reply says of a field. */
enum {
    FIELD_MISSING = -2,
    FIELD_HAS_NO_DEADLINE = -1,
    FIELD_UNCHANGED = 0,
    FIELD_CHANGED = 1,
    FIELD_DELETED = 2,
};

struct time_form {
    const char *option;
    int64_t unit_ms;
    bool is_absolute;
};

static const struct time_form SECONDS = {"ex", 1000}, MILLISECONDS = {"px", 1};
static const struct time_form AT_SECONDS = {"exat", 1000, true}, AT_MILLISECONDS = {"pxat", 1, true};

static enum status read_deadline(struct call *call, size_t at, const struct time_form *form,
                                 int64_t *deadline_ms)
{
    int64_t time, base_ms = form->is_absolute ? 0 : call->store->now_ms;
    TRY(call_integer(call, at, &time));
    if (time < 0)
        return reply_error(call->reply, "ERR invalid expire time, must be >= 0");
    if (time > (FIELD_DEADLINE_MAX - base_ms) / form->unit_ms)
        return reply_error(call->reply, "ERR invalid expire time in '%s' command", call->known->stats->name);
    *deadline_ms = MAX(base_ms + time * form->unit_ms, 1);
    return STATUS_OK;
}

/* What follows FIELDS: `count` items, which are fields, or fields and values in turn. */
struct field_list {
    const struct bytes *items;
    size_t count;
};

static enum status refuse_missing_fields(struct call *call)
{
    return reply_error(call->reply, "ERR Mandatory argument FIELDS is missing or not at the right position");
}

static enum status refuse_field_count(struct call *call)
{
    return reply_error(call->reply, "ERR The `numfields` parameter must match the number of arguments");
}

/* Starts on FIELDS, and leaves `at` on the last item. */
static enum status read_fields(struct call *call, size_t *at, size_t step, const char *complaint,
                               struct field_list *list)
{
    int64_t fields;
    size_t first = *at + 2;
    if (first > call->count || !call_is(call, *at, "fields"))
        return refuse_missing_fields(call);
    if (!bytes_to_i64(call->args[*at + 1], &fields) || fields < 1)
        return reply_error(call->reply, "ERR %s", complaint);
    if ((uint64_t)fields * step > call->count - first)
        return refuse_field_count(call);
    *list = (struct field_list){call->args + first, (size_t)fields * step};
    *at = first + list->count - 1;
    return STATUS_OK;
}

/* For an argument that is none of a command's options. As in Redis 8.8, those may come after the fields too.
 */
static enum status read_other(struct call *call, size_t *at, size_t step, const char *complaint,
                              struct field_list *list)
{
    return list->count > 0 ? refuse_field_count(call) : read_fields(call, at, step, complaint, list);
}

static enum status find_hash(struct call *call, struct key **key)
{
    *key = call_key(call, 1);
    if (!(call->known->command.flags & COMMAND_WRITE))
        return store_read_hash(call->store, *key);
    return status_allow_missing(store_expect(store_find(call->store, *key), TYPE_HASH));
}

/* For the commands that have nothing but a key and its fields. */
static enum status read_plain_request(struct call *call, struct key **key, struct field_list *list)
{
    size_t at = 2;
    *list = (struct field_list){call->args};
    TRY(find_hash(call, key));
    TRY(read_fields(call, &at, 1, "Number of fields must be a positive integer", list));
    return at + 1 == call->count ? STATUS_OK : refuse_field_count(call);
}

static bool has_field(const struct key *key, struct bytes field)
{
    return store_hash_get(key, field, &(struct scalar){0});
}

/* Chooses fields one by one and changes them together, so that there is one record and one event. */
struct choice {
    bytes_vector fields;
    struct dict names; /* if there may be several */
    bool is_single;
};

static bool is_chosen(const struct choice *choice, struct bytes field)
{
    return choice->fields.count > 0 && dict_get(&choice->names, field);
}

static void choose(struct choice *choice, struct bytes field)
{
    if (choice->is_single || dict_add_key(&choice->names, field))
        VECTOR_PUSH(&choice->fields, field);
}

static enum status set_chosen(struct call *call, struct key *key, struct choice *choice, int64_t deadline_ms)
{
    store_set_field_deadlines(call->store, key, choice->fields.items, choice->fields.count, deadline_ms);
    VECTOR_FREE(&choice->fields);
    while (dict_free_some(&choice->names))
        ;
    return STATUS_OK;
}

enum condition {
    IF_NONE,
    IF_ANY,
    IF_LATER,
    IF_EARLIER,
    ALWAYS,
};

static bool is_met(enum condition condition, int64_t old_ms, int64_t new_ms)
{
    if (old_ms == DEADLINE_NONE)
        return condition != IF_ANY && condition != IF_LATER;
    return condition == IF_LATER     ? new_ms > old_ms
           : condition == IF_EARLIER ? new_ms < old_ms
                                     : condition != IF_NONE;
}

static enum status read_condition(struct call *call, enum condition *condition, struct field_list *list)
{
    static const char *const words[] = {
        [IF_NONE] = "nx", [IF_ANY] = "xx", [IF_LATER] = "gt", [IF_EARLIER] = "lt"};
    for (size_t at = 3; at < call->count; at++) {
        enum condition named = 0;
        while (named < ALWAYS && !call_is(call, at, words[named]))
            named++;
        if (named != ALWAYS && *condition == ALWAYS)
            *condition = named;
        else
            TRY(read_other(call, &at, 1, "Parameter `numFields` should be greater than 0", list));
    }
    return STATUS_OK;
}

static enum status expire(struct call *call, const struct time_form *form)
{
    struct key *key;
    int64_t deadline_ms = DEADLINE_NONE;
    enum condition condition = ALWAYS;
    struct field_list list = {call->args};
    TRY(find_hash(call, &key));
    TRY(read_deadline(call, 2, form, &deadline_ms));
    TRY(read_condition(call, &condition, &list));

    bool deletes = store_field_deadline_has_passed(call->store, deadline_ms);
    struct choice choice = {.is_single = list.count == 1};
    reply_array(call->reply, list.count);
    for (const struct bytes *field = list.items; field < list.items + list.count; field++) {
        bool is_repeated = is_chosen(&choice, *field);
        if (!has_field(key, *field) || (is_repeated && deletes)) {
            reply_integer(call->reply, FIELD_MISSING);
        } else if (is_met(condition, is_repeated ? deadline_ms : store_field_deadline_ms(key, *field),
                          deadline_ms)) {
            choose(&choice, *field);
            reply_integer(call->reply, deletes ? FIELD_DELETED : FIELD_CHANGED);
        } else {
            reply_integer(call->reply, FIELD_UNCHANGED);
        }
    }
    return set_chosen(call, key, &choice, deadline_ms);
}

static enum status hexpire(struct call *call)
{
    return expire(call, &SECONDS);
}

static enum status hpexpire(struct call *call)
{
    return expire(call, &MILLISECONDS);
}

static enum status hexpireat(struct call *call)
{
    return expire(call, &AT_SECONDS);
}

static enum status hpexpireat(struct call *call)
{
    return expire(call, &AT_MILLISECONDS);
}

static enum status hpersist(struct call *call)
{
    struct key *key;
    struct field_list list;
    TRY(read_plain_request(call, &key, &list));
    struct choice choice = {.is_single = list.count == 1};
    reply_array(call->reply, list.count);
    for (const struct bytes *field = list.items; field < list.items + list.count; field++) {
        if (!has_field(key, *field)) {
            reply_integer(call->reply, FIELD_MISSING);
        } else if (store_field_deadline_ms(key, *field) == DEADLINE_NONE || is_chosen(&choice, *field)) {
            reply_integer(call->reply, FIELD_HAS_NO_DEADLINE);
        } else {
            choose(&choice, *field);
            reply_integer(call->reply, FIELD_CHANGED);
        }
    }
    return set_chosen(call, key, &choice, DEADLINE_NONE);
}

static enum status tell_times(struct call *call, const struct time_form *form)
{
    struct key *key;
    struct field_list list;
    TRY(read_plain_request(call, &key, &list));
    int64_t base_ms = form->is_absolute ? 0 : call->store->now_ms;
    reply_array(call->reply, list.count);
    for (const struct bytes *field = list.items; field < list.items + list.count; field++) {
        int64_t deadline_ms = has_field(key, *field) ? store_field_deadline_ms(key, *field) : FIELD_MISSING;
        if (deadline_ms > 0)
            reply_integer(call->reply, (deadline_ms - base_ms + form->unit_ms - 1) / form->unit_ms);
        else
            reply_integer(call->reply, deadline_ms == DEADLINE_NONE ? FIELD_HAS_NO_DEADLINE : FIELD_MISSING);
    }
    return STATUS_OK;
}

static enum status httl(struct call *call)
{
    return tell_times(call, &SECONDS);
}

static enum status hpttl(struct call *call)
{
    return tell_times(call, &MILLISECONDS);
}

static enum status hexpiretime(struct call *call)
{
    return tell_times(call, &AT_SECONDS);
}

static enum status hpexpiretime(struct call *call)
{
    return tell_times(call, &AT_MILLISECONDS);
}

/* Replies with the values, and chooses the fields that exist. One that is to be deleted has a value only
 * once. */
static void reply_values(struct call *call, const struct key *key, struct field_list list, bool deletes,
                         struct choice *choice)
{
    *choice = (struct choice){.is_single = list.count == 1};
    reply_array(call->reply, list.count);
    for (const struct bytes *field = list.items; field < list.items + list.count; field++) {
        struct scalar value;
        if (store_hash_get(key, *field, &value) && !(deletes && is_chosen(choice, *field))) {
            reply_scalar(call->reply, value);
            choose(choice, *field);
        } else {
            reply_null(call->reply);
        }
    }
}

static enum status hgetdel(struct call *call)
{
    struct key *key;
    struct field_list list;
    struct choice choice;
    TRY(read_plain_request(call, &key, &list));
    reply_values(call, key, list, true, &choice);
    TRY(store_hash_delete(call->store, key, list.items, list.count, &(size_t){0}));
    choice.fields.count = 0;
    return set_chosen(call, key, &choice, DEADLINE_NONE);
}

/* The options of HGETEX or HSETEX. */
struct use_request {
    const char *timeless; /* the option that gives no deadline */
    size_t step;

    bool has_timing;
    int64_t deadline_ms;
    enum condition condition;
    struct field_list list;
};

/* Leaves `at` on the option's last argument. */
static enum status read_use_option(struct call *call, size_t *at, struct use_request *request)
{
    if (request->step == 2 && (call_is(call, *at, "fnx") || call_is(call, *at, "fxx"))) {
        if (request->condition != ALWAYS)
            return reply_error(call->reply, "ERR Only one of FXX or FNX arguments can be specified");
        request->condition = call_is(call, *at, "fnx") ? IF_NONE : IF_ANY;
        return STATUS_OK;
    }
    const struct time_form *const forms[] = {&SECONDS, &MILLISECONDS, &AT_SECONDS, &AT_MILLISECONDS};
    const struct time_form *form = NULL;
    for (size_t i = 0; i < COUNT_OF(forms) && *at + 1 < call->count; i++)
        form = call_is(call, *at, forms[i]->option) ? forms[i] : form;
    if (!form && !call_is(call, *at, request->timeless))
        return call_is(call, *at, "fields")
                   ? read_other(call, at, request->step, "invalid number of fields", &request->list)
                   : reply_error(call->reply, "ERR unknown argument: %.*s", SHOWN(call->args[*at]));
    if (request->has_timing)
        return reply_error(call->reply, "ERR Only one of EX, PX, EXAT, PXAT or %s arguments can be specified",
                           request->timeless);
    request->has_timing = true;
    return form ? read_deadline(call, ++*at, form, &request->deadline_ms) : STATUS_OK;
}

static enum status read_use(struct call *call, struct use_request *request)
{
    for (size_t at = 2; at < call->count; at++)
        TRY(read_use_option(call, &at, request));
    return request->list.count > 0 ? STATUS_OK : refuse_missing_fields(call);
}

static enum status hgetex(struct call *call)
{
    struct key *key;
    struct use_request request = {"PERSIST", 1, .condition = ALWAYS, .list = {call->args}};
    TRY(find_hash(call, &key));
    TRY(read_use(call, &request));
    struct choice choice;
    reply_values(call, key, request.list, store_field_deadline_has_passed(call->store, request.deadline_ms),
                 &choice);
    if (!request.has_timing)
        choice.fields.count = 0;
    return set_chosen(call, key, &choice, request.deadline_ms);
}

static enum status hsetex(struct call *call)
{
    struct key *key;
    struct use_request request = {"KEEPTTL", 2, .condition = ALWAYS, .list = {call->args}};
    TRY(read_use(call, &request));
    TRY(find_hash(call, &key));
    struct field_list list = request.list;
    for (size_t i = 0; request.condition != ALWAYS && i < list.count; i += 2) {
        if (has_field(key, list.items[i]) != (request.condition == IF_ANY))
            return reply_integer(call->reply, 0);
    }

    TRY((request.has_timing ? store_hash_update : store_hash_set)(call->store, key, list.items, list.count,
                                                                  EVENT_HSET, &(size_t){0}));
    /* A field that is named twice only gets its deadline twice. */
    struct choice choice = {.is_single = true};
    for (size_t i = 0; request.deadline_ms != DEADLINE_NONE && i < list.count; i += 2)
        choose(&choice, list.items[i]);
    store_find(call->store, key);
    reply_integer(call->reply, 1);
    return set_chosen(call, key, &choice, request.deadline_ms);
}

#define FIELDS "FIELDS numfields field [field ...]"
#define CONDITIONS " [NX|XX|GT|LT] " FIELDS
#define TIMES "EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds"

static const struct command COMMANDS[] = {
    {"hexpire", hexpire, -6, COMMAND_GROWS_FAST, ONE_KEY, "key seconds" CONDITIONS,
     "Has fields expire after some seconds."},
    {"hpexpire", hpexpire, -6, COMMAND_GROWS_FAST, ONE_KEY, "key milliseconds" CONDITIONS,
     "Has fields expire after some milliseconds."},
    {"hexpireat", hexpireat, -6, COMMAND_GROWS_FAST, ONE_KEY, "key unix-time-seconds" CONDITIONS,
     "Has fields expire at a Unix time."},
    {"hpexpireat", hpexpireat, -6, COMMAND_GROWS_FAST, ONE_KEY, "key unix-time-milliseconds" CONDITIONS,
     "Has fields expire at a Unix time in milliseconds."},
    {"hpersist", hpersist, -5, COMMAND_WRITES_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Keeps fields from expiring."},
    {"httl", httl, -5, COMMAND_READS_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Tells the seconds that fields have left."},
    {"hpttl", hpttl, -5, COMMAND_READS_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Tells the milliseconds that fields have left."},
    {"hexpiretime", hexpiretime, -5, COMMAND_READS_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Tells the Unix times at which fields expire."},
    {"hpexpiretime", hpexpiretime, -5, COMMAND_READS_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Tells when fields expire, in milliseconds since 1970."},
    {"hgetdel", hgetdel, -5, COMMAND_WRITES_FAST, KEY_AND_MEMBER(4), "key " FIELDS,
     "Reads fields and deletes them."},
    {"hgetex", hgetex, -5, COMMAND_WRITES_FAST, ONE_KEY, "key [" TIMES "|PERSIST] " FIELDS,
     "Reads fields, and sets when they expire."},
    {"hsetex", hsetex, -6, COMMAND_GROWS_FAST, ONE_KEY,
     "key [FNX|FXX] [" TIMES "|KEEPTTL] FIELDS numfields field value [field value ...]",
     "Sets fields, and when they expire."},
    {0},
};

const struct command_family field_expiry_commands = {"hash", "hash", COMMANDS};
