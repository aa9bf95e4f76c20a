#include "commands/acl_check.h"

#include "base/glob.h"

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_ALLOWS,
    VERDICT_DENIES,
};

static bool names(struct bytes name, const struct known_command *known)
{
    if (name.data[0] == '@')
        return known->traits.categories & category_bit(bytes_slice(name, 1, name.length));
    return bytes_is(name, known->stats->name) ||
           (known->parent && bytes_is(name, known->parent->stats->name));
}

/* The verdict is kept for next time, unless it depends on the first argument. */
static NEVER_INLINE bool follow_rules(const struct acl_selector *selector, const struct acl_request *request,
                                      uint8_t *verdict)
{
    const struct known_command *known = request->known;
    size_t length = strlen(known->stats->name);
    bool allows = selector->all_commands, varies = false;
    for (size_t i = 0; i < selector->rules.count; i++) {
        struct bytes rule = selector->rules.items[i].text, name = bytes_slice(rule, 1, rule.length);
        bool by_argument = strncmp(name.data, known->stats->name, length) == 0 && name.data[length] == '|';
        varies |= by_argument;
        if (names(name, known) ||
            (by_argument && request->count > 1 && bytes_is(request->args[1], name.data + length + 1)))
            allows = rule.data[0] == '+';
    }
    if (!varies)
        *verdict = allows ? VERDICT_ALLOWS : VERDICT_DENIES;
    return allows;
}

static bool allows_command(struct acl_selector *selector, const struct acl_request *request)
{
    uint8_t *verdict = &selector->verdicts[request->known - request->registry->commands];
    return *verdict == VERDICT_UNKNOWN ? follow_rules(selector, request, verdict)
                                       : *verdict == VERDICT_ALLOWS;
}

static bool allows_key(const struct acl_selector *selector, struct bytes key, enum key_right needed)
{
    for (size_t i = 0; i < selector->keys.count; i++) {
        const struct acl_pattern *pattern = &selector->keys.items[i];
        if ((pattern->rights & needed) == needed && glob_matches(pattern->text, key, false))
            return true;
    }
    return false;
}

static bool reads_all_keys(const struct acl_selector *selector)
{
    for (size_t i = 0; i < selector->keys.count; i++) {
        if (selector->keys.items[i].rights & KEY_READ && bytes_is(selector->keys.items[i].text, "*"))
            return true;
    }
    return false;
}

static struct acl_verdict check_keys(const struct acl_selector *selector, const struct acl_request *request)
{
    struct named_keys keys = request_keys(request->known, request->args, request->count);
    enum key_right needed = keys.first;
    for (const struct key_range *range = keys.ranges; range < keys.ranges + COUNT_OF(keys.ranges); range++) {
        for (size_t i = 0, at = range->first; i < range->count; i++, at += range->step) {
            if (!allows_key(selector, request->args[at], needed))
                return (struct acl_verdict){ACL_NO_KEY, at};
            needed = keys.others;
        }
    }
    size_t at = request_unnamed_read(request->known, request->args, request->count);
    return (struct acl_verdict){
        at < request->count && !reads_all_keys(selector) ? ACL_NO_UNNAMED_KEYS : ACL_ALLOWED, at};
}

static bool allows_channel(const struct acl_selector *selector, struct bytes channel, bool is_pattern)
{
    for (size_t i = 0; i < selector->channels.count; i++) {
        struct bytes pattern = selector->channels.items[i].text;
        if (is_pattern ? bytes_equal(pattern, channel) : glob_matches(pattern, channel, false))
            return true;
    }
    return selector->all_channels;
}

static struct acl_verdict check_selector(struct acl_selector *selector, const struct acl_request *request)
{
    enum naming naming = request->known->traits.naming;
    if (!allows_command(selector, request))
        return (struct acl_verdict){ACL_NO_COMMAND};
    if (naming < NAMING_PUBLISHES)
        return selector->all_keys ? (struct acl_verdict){ACL_ALLOWED} : check_keys(selector, request);
    size_t end = naming == NAMING_NOTHING ? 0 : naming == NAMING_PUBLISHES ? 2 : request->count;
    for (size_t at = 1; at < end; at++) {
        if (!allows_channel(selector, request->args[at], naming == NAMING_PATTERNS))
            return (struct acl_verdict){ACL_NO_CHANNEL, at};
    }
    return (struct acl_verdict){ACL_ALLOWED};
}

struct acl_verdict acl_check(struct acl_user *user, const struct acl_request *request)
{
    struct acl_verdict told = {ACL_ALLOWED};
    for (size_t i = 0; i < user->selectors.count && !(request->known->command.flags & COMMAND_NO_AUTH); i++) {
        struct acl_verdict verdict = check_selector(&user->selectors.items[i], request);
        if (verdict.objection == ACL_ALLOWED)
            return verdict;
        if (verdict.objection > told.objection ||
            (verdict.objection == told.objection && verdict.at > told.at))
            told = verdict;
    }
    return told;
}

bool acl_allows_channel(const struct acl_user *user, struct bytes channel, bool is_pattern)
{
    for (size_t i = 0; i < user->selectors.count; i++) {
        if (allows_channel(&user->selectors.items[i], channel, is_pattern))
            return true;
    }
    return false;
}
