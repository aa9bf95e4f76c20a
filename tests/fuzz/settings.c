/* Targets for what an operator writes: config files, ACL rules, schedules; and what etcd answers. */
#include "base/schedule.h"
#include "base/words.h"
#include "cluster/view.h"
#include "commands/acl_check.h"
#include "fuzz.h"
#include "rig.h"
#include "server/config_edit.h"

#include <glob.h>

/* Every `include` finds one file. */
int real_glob(const char *pattern, int flags, void *on_error, glob_t *found) __asm__("__real_glob");
int find_included(const char *pattern, int flags, void *on_error, glob_t *found) __asm__("__wrap_glob");
int find_included(const char *pattern, int flags, void *on_error, glob_t *found)
{
    (void)pattern;
    return real_glob("included.conf", flags, on_error, found);
}

/* The settings are to be freed even if this fails. */
static bool read_config(struct bytes text, struct settings *settings)
{
    struct config_source source = {0};
    struct config_rest rest = {0};
    write_file("main.conf", text);
    settings_init(settings);
    bool valid =
        config_read_arguments(settings, 2, (char *[]){"", "main.conf"}, &source, &rest, &(struct failure){0});
    config_rest_free(&rest);
    config_source_free(&source);
    return valid;
}

/* Pairs of a name and a value, as for CONFIG SET. */
static void change_settings(struct settings *settings, struct bytes text)
{
    bytes_vector words = {0};
    char *room = memory_allocate(text.length);
    for (size_t i = 0, count = words_split(text, room, &words) ? words.count : 0; i + 1 < count; i += 2) {
        const struct setting *setting = setting_find(words.items[i]);
        if (setting && !setting_set(setting, settings, words.items[i + 1], &(struct failure){0}))
            break;
    }
    VECTOR_FREE(&words);
    memory_free(room);
}

static void show_settings(const struct settings *settings, struct buffer *text)
{
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        if (strcmp(setting->name, "config-autosave") != 0)
            setting_show(setting, settings, text);
        buffer_append_byte(text, '\n');
    }
}

static void rewrite(struct buffer *text, const struct settings *wanted)
{
    static struct buffer names;
    if (!names.data) {
        for (size_t i = 0; setting_at(i); i++)
            buffer_printf(&names, " %s ", setting_at(i)->name);
        buffer_printf(&names, "user ");
    }
    struct saved_user users[] = {{"a", NULL, true}, {"b", "user b on ~\"quoted\" +@all"}, {"default"}};
    config_edit(&(struct config_source){"main.conf", "."}, text, wanted,
                &(saved_users){users, COUNT_OF(users)}, names.data);
}

/* With form feeds between them: a file, changes to its settings, and the file that it includes. Once
 * rewritten, it has to give the changed settings, and not to grow when it is rewritten again. */
void fuzz_config(struct bytes input)
{
    struct bytes file = take_until(&input, '\f'), changes = take_until(&input, '\f');
    write_file("included.conf", input);
    struct settings wanted, found;
    if (!read_config(file, &wanted)) {
        settings_free(&wanted);
        return;
    }
    change_settings(&wanted, changes);

    struct buffer text = {0}, again = {0}, wants = {0}, has = {0};
    ASSERT(config_text_read("main.conf", &text) == 0);
    rewrite(&text, &wanted);
    ASSERT(read_config(buffer_bytes(&text), &found));
    show_settings(&wanted, &wants);
    show_settings(&found, &has);
    ASSERT(bytes_equal(buffer_bytes(&wants), buffer_bytes(&has)));

    buffer_append(&again, buffer_bytes(&text));
    rewrite(&again, &wanted);
    ASSERT(again.length == text.length);
    config_edit_aclfile(&again, &(saved_users){&(struct saved_user){"b", "user b on"}, 1});

    settings_free(&wanted);
    settings_free(&found);
    buffer_free(&text);
    buffer_free(&again);
    buffer_free(&wants);
    buffer_free(&has);
}

/* NULL if they are refused. */
static struct acl_user *make_user(const struct bytes rules[], size_t count)
{
    struct acl_user *user = acl_user_create(BYTES("name"), false);
    if (acl_user_apply(user, rules, count, (struct acl_context){rig_registry()}, &(struct failure){0}))
        return user;
    acl_user_free(user);
    return NULL;
}

/* The line that describes a user has to make one that is described alike, and judged alike. */
static void check_user(struct acl_user *user, struct bytes requests, char *room)
{
    struct buffer line = {0}, again = {0};
    bytes_vector words = {0};
    acl_user_describe(user, &line);
    acl_split(buffer_bytes(&line), &words);
    struct acl_user *twin = make_user(words.items + 2, words.count - 2);
    ASSERT(twin);
    acl_user_describe(twin, &again);
    ASSERT(bytes_equal(buffer_bytes(&line), buffer_bytes(&again)));

    for (words.count = 0; words_split(take_until(&requests, '\n'), room, &words) && words.count > 0;
         words.count = 0) {
        struct acl_request request = {rig_registry(),
                                      registry_lookup(rig_registry(), words.items, words.count), words.items,
                                      words.count};
        if (request.known && command_takes(&request.known->command, words.count))
            ASSERT(acl_check(user, &request).objection == acl_check(twin, &request).objection);
    }
    acl_user_free(twin);
    VECTOR_FREE(&words);
    buffer_free(&line);
    buffer_free(&again);
}

/* A line of rules, and lines of requests. */
void fuzz_acl(struct bytes input)
{
    bytes_vector rules = {0};
    char *room = memory_allocate(input.length);
    struct acl_user *user =
        words_split(take_until(&input, '\n'), room, &rules) ? make_user(rules.items, rules.count) : NULL;
    if (user) {
        check_user(user, input, room);
        acl_user_free(user);
    }
    VECTOR_FREE(&rules);
    memory_free(room);
}

/* Times only go forward, and in a real zone none is passed over. */
static void follow(const struct schedule *schedule, const struct zone *zone, int64_t after_ms, bool is_real)
{
    for (unsigned i = 0; i < 4; i++) {
        int64_t next_ms = schedule_next_ms(schedule, zone, after_ms);
        ASSERT(next_ms > after_ms);
        ASSERT(!is_real || schedule_next_ms(schedule, zone, after_ms + (next_ms - after_ms) / 2) == next_ms);
        ASSERT(!is_real || schedule_next_ms(schedule, zone, next_ms - 1) == next_ms);
        after_ms = next_ms;
    }
}

/* A schedule, and on the next line the Unix time to start from. */
void fuzz_schedule(struct bytes input)
{
    struct schedule schedule;
    struct zone zone = {0};
    struct failure failure;
    uint64_t seconds;
    if (schedule_parse(take_until(&input, '\n'), &schedule, &failure) && digits_to_u64(input, &seconds) &&
        (!schedule.zone[0] || zone_load(&zone, schedule.zone, &failure)))
        follow(&schedule, &zone, 1000 * (1000000000 + (int64_t)(seconds % 4000000000)), true);
    zone_free(&zone);
}

void fuzz_zone(struct bytes input)
{
    static const char *const schedules[] = {"30 2 * * *", "*/20 * * * *", "0 0 29 2 *"};
    struct zone zone = {0};
    struct schedule schedule;
    char *file = bytes_duplicate(input);
    for (size_t i = 0,
                count = zone_parse(&zone, (struct bytes){file, input.length}) ? COUNT_OF(schedules) : 0;
         i < count; i++) {
        ASSERT(schedule_parse(bytes_of(schedules[i]), &schedule, &(struct failure){0}));
        /* Just before the clocks of Europe change, either way. */
        follow(&schedule, &zone, 1774744000000, false);
        follow(&schedule, &zone, 1792888000000, false);
    }
    zone_free(&zone);
    memory_free(file);
}

static json_t *etcd_response;

json_t *answer_as_etcd(struct etcd *etcd, const char *path, json_t *request,
                       struct failure *failure) __asm__("__wrap_etcd_call");
json_t *answer_as_etcd(struct etcd *etcd, const char *path, json_t *request, struct failure *failure)
{
    (void)etcd, (void)path, (void)failure;
    json_decref(request);
    return etcd_response;
}

/* A whole response; or lines, each of a key and its value. */
void fuzz_etcd(struct bytes input)
{
    etcd_response = json_loadb(input.data, input.length, 0, NULL);
    if (!etcd_response) {
        json_t *entries = json_array();
        while (input.length > 0) {
            struct bytes value = take_until(&input, '\n'), key = take_until(&value, ' ');
            json_array_append_new(entries, json_pack("{sososs}", "key", etcd_bytes(key), "value",
                                                     etcd_bytes(value), "lease", "7"));
        }
        etcd_response = json_pack("{s{ss}so}", "header", "revision", "1", "kvs", entries);
    }
    struct view *view = view_read(NULL, "c", &(struct failure){0});
    if (!view)
        return;
    struct proposal proposal = {0};
    propose_map(&proposal, view, view->move.from[0] ? &view->move : NULL, view->shards.items);
    FOR_EACH_SHARD (shard, view)
        propose_charter(&proposal, view, shard, &shard->charter);
    FOR_EACH_NODE (node, view) {
        ASSERT(view_shard(view, node->shard));
        propose_node(&proposal, view, node);
    }
    proposal_clear(&proposal);
    view_free(view);
}
