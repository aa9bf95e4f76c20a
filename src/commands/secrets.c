/* Which arguments may be passwords. A request that is malformed or misspelt may hold one where none belongs,
 * so of those commands only what is known to be harmless is shown. */
#include "commands/trace.h"

static bool hides_setting(const struct bytes args[], size_t index)
{
    const struct setting *before = setting_find(args[index - 1]);
    if (before && before->flags & SETTING_SECRET)
        return true;
    return index > 2 && !(index % 2 ? before : setting_find(args[index]));
}

static bool hides_rule(struct bytes rule)
{
    static const char *const words[] = {"on",          "off",           "nopass",     "reset",
                                        "resetpass",   "resetkeys",     "allkeys",    "allchannels",
                                        "allcommands", "resetchannels", "nocommands", "clearselectors"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (bytes_is(rule, words[i]))
            return false;
    }
    return rule.length > 0 && (!strchr("+-~%&(", rule.data[0]) || memchr(rule.data, '>', rule.length));
}

static bool follows(const struct bytes args[], size_t index, size_t distance, const char *word)
{
    return index > distance && bytes_is(args[index - distance], word);
}

/* `name` is the command's own, whatever it is called here. */
static bool hides(struct bytes name, const struct bytes args[], size_t index, bool is_inner)
{
    if (index == 0)
        return false;
    if (bytes_is(name, "auth"))
        return true;
    if (bytes_is(name, "hello"))
        return follows(args, index, 1, "auth") || follows(args, index, 2, "auth");
    if (bytes_is(name, "migrate"))
        return follows(args, index, 1, "auth") || follows(args, index, 1, "auth2") ||
               follows(args, index, 2, "auth2");
    if (bytes_is(name, "config") && bytes_is(args[1], "set"))
        return index > 1 && hides_setting(args, index);
    if (bytes_is(name, "acl") && bytes_is(args[1], "setuser"))
        return index > 2 && hides_rule(args[index]);

    /* These hold another command. */
    size_t inner = bytes_is(name, "acl") && bytes_is(args[1], "dryrun") ? 3
                   : bytes_is(name, "cron") && bytes_is(args[1], "add") ? 4
                   : bytes_is(name, "command")                          ? 2
                                                                        : index;
    return index > inner && (is_inner || hides(args[inner], args + inner, index - inner, true));
}

struct bytes trace_argument(struct trace trace, size_t index)
{
    const struct known_command *top = trace.known->parent ? trace.known->parent : trace.known;
    return hides(bytes_of(top->command.name), trace.args, index, false) ? BYTES(REDACTED) : trace.args[index];
}
