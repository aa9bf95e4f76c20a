#include "commands/acl_user.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

enum {
    /* Of a user's passwords and selectors, and of a selector's rules and patterns of each kind. */
    MAX_ITEMS = 4096
};

/* The functions that apply a rule return what is wrong with it, or NULL. */
static const char SYNTAX[] = "Syntax error";
static const char UNKNOWN[] = "Unknown command or category name in ACL";
static const char TOO_MANY[] = "A user or selector has at most 4096 items of one kind";

struct acl_hash acl_hash_of(struct bytes password)
{
    struct acl_hash hash;
    ASSERT(SHA256((const unsigned char *)password.data, password.length, hash.bytes));
    return hash;
}

bool acl_hashes_equal(const struct acl_hash *a, const struct acl_hash *b)
{
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

bool acl_is_word(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\0' || isspace((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

void acl_split(struct bytes text, bytes_vector *words)
{
    for (size_t start = 0, end = 0; start < text.length; start = ++end) {
        while (end < text.length && !isspace((unsigned char)text.data[end]))
            end++;
        if (end > start)
            VECTOR_PUSH(words, bytes_slice(text, start, end));
    }
}

static struct bytes after(struct bytes text, size_t length)
{
    return bytes_slice(text, length, text.length);
}

static void add_pattern(acl_patterns *patterns, struct bytes text, enum key_right rights)
{
    VECTOR_PUSH(patterns, (struct acl_pattern){{bytes_duplicate(text), text.length}, rights});
}

static void clear_patterns(acl_patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        memory_free((char *)patterns->items[i].text.data);
    VECTOR_FREE(patterns);
}

static acl_patterns copy_patterns(const acl_patterns *patterns)
{
    acl_patterns copy = {0};
    for (size_t i = 0; i < patterns->count; i++)
        add_pattern(&copy, patterns->items[i].text, patterns->items[i].rights);
    return copy;
}

static void keep_selectors(struct acl_user *user, size_t count)
{
    while (user->selectors.count > count) {
        struct acl_selector *selector = &user->selectors.items[--user->selectors.count];
        clear_patterns(&selector->rules);
        clear_patterns(&selector->keys);
        clear_patterns(&selector->channels);
    }
}

static struct acl_selector *add_selector(struct acl_user *user, bool all_channels)
{
    VECTOR_PUSH(&user->selectors, (struct acl_selector){.all_channels = all_channels});
    return &user->selectors.items[user->selectors.count - 1];
}

struct acl_user *acl_user_create(struct bytes name, bool all_channels)
{
    struct acl_user *user = memory_allocate_zeroed(sizeof *user);
    user->name = bytes_duplicate(name);
    add_selector(user, all_channels);
    return user;
}

struct acl_user *acl_user_copy(const struct acl_user *user)
{
    struct acl_user *copy = memory_allocate(sizeof *copy);
    *copy = (struct acl_user){bytes_duplicate(bytes_of(user->name)), user->is_on, user->needs_no_password,
                              user->skips_sanitizing};
    for (size_t i = 0; i < user->passwords.count; i++)
        VECTOR_PUSH(&copy->passwords, user->passwords.items[i]);
    for (size_t i = 0; i < user->selectors.count; i++) {
        const struct acl_selector *from = &user->selectors.items[i];
        VECTOR_PUSH(&copy->selectors,
                    (struct acl_selector){from->all_commands, from->all_keys, from->all_channels,
                                          copy_patterns(&from->rules), copy_patterns(&from->keys),
                                          copy_patterns(&from->channels)});
    }
    return copy;
}

void acl_user_free(struct acl_user *user)
{
    keep_selectors(user, 0);
    VECTOR_FREE(&user->selectors);
    VECTOR_FREE(&user->passwords);
    memory_free(user->name);
    memory_free(user);
}

/* The rights add to those that the pattern has. */
static const char *allow(acl_patterns *patterns, bool *all, struct bytes text, enum key_right rights)
{
    size_t at = 0;
    while (at < patterns->count && !bytes_equal(patterns->items[at].text, text))
        at++;
    if (!acl_is_word(text))
        return SYNTAX;
    if (at == MAX_ITEMS)
        return TOO_MANY;
    if (at == patterns->count)
        add_pattern(patterns, text, rights);
    patterns->items[at].rights |= rights;
    *all = patterns->items[at].rights == KEY_BOTH && bytes_is(text, "*");
    if (*all)
        clear_patterns(patterns);
    return NULL;
}

/* ~pattern, or %RW~pattern. */
static const char *allow_keys(struct acl_selector *selector, struct bytes rule)
{
    if (selector->all_keys)
        return "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have "
               "any effect. Try 'resetkeys' to start with an empty list of patterns";
    enum key_right rights = rule.data[0] == '~' ? KEY_BOTH : KEY_EITHER;
    size_t at = rule.data[0] == '%';
    for (; at < rule.length && rule.data[at] != '~'; at++) {
        int letter = toupper((unsigned char)rule.data[at]);
        if (letter != 'R' && letter != 'W')
            return SYNTAX;
        rights |= letter == 'R' ? KEY_READ : KEY_WRITE;
    }
    if (at == rule.length || rights == KEY_EITHER)
        return SYNTAX;
    return allow(&selector->keys, &selector->all_keys, after(rule, at + 1), rights);
}

static const char *allow_channels(struct acl_selector *selector, struct bytes pattern)
{
    if (selector->all_channels)
        return "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not "
               "have any effect. Try 'resetchannels' to start with an empty list of channels";
    return allow(&selector->channels, &selector->all_channels, pattern, KEY_BOTH);
}

/* A category, a command, a subcommand, or for allowing a command with its first argument. */
static const char *check_command_name(const struct registry *registry, struct bytes name, bool allows)
{
    if (name.length > 0 && name.data[0] == '@')
        return category_bit(after(name, 1)) ? NULL : UNKNOWN;
    if (registry_find_original(registry, name) || is_command_of_redis(name))
        return NULL;
    const char *bar = memrchr(name.data, '|', name.length);
    size_t length = bar ? (size_t)(bar - name.data) : 0;
    const struct known_command *known = registry_find_original(registry, bytes_head(name, length));
    if (!known || !allows)
        return UNKNOWN;
    if (known->parent)
        return "Allowing first-arg of a subcommand is not supported";
    if (length + 1 == name.length || !acl_is_word(name))
        return SYNTAX;
    return known->subcommand_count > 0 ? UNKNOWN : NULL;
}

/* The rules that this one makes pointless are dropped. */
static const char *add_command_rule(struct acl_selector *selector, struct bytes rule,
                                    const struct registry *registry)
{
    const char *fault = check_command_name(registry, after(rule, 1), rule.data[0] == '+');
    acl_patterns *rules = &selector->rules;
    if (fault || rules->count == MAX_ITEMS)
        return fault ? fault : TOO_MANY;
    add_pattern(rules, rule, KEY_EITHER);
    char *added = (char *)rules->items[rules->count - 1].text.data;
    for (char *at = added; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    for (size_t i = rules->count - 1; i-- > 0;) {
        char *old = (char *)rules->items[i].text.data;
        if (strncmp(old + 1, added + 1, rule.length - 1) == 0 && strchr("|", old[rule.length])) {
            memory_free(old);
            VECTOR_REMOVE(rules, i);
        }
    }
    return NULL;
}

static const char *set_all(acl_patterns *patterns, bool *all, bool allowed)
{
    clear_patterns(patterns);
    *all = allowed;
    return NULL;
}

static const char *apply_to_selector(struct acl_selector *selector, struct bytes rule,
                                     const struct registry *registry)
{
    memset(selector->verdicts, 0, sizeof selector->verdicts);
    if (bytes_is(rule, "allkeys") || bytes_is(rule, "~*") || bytes_is(rule, "resetkeys"))
        return set_all(&selector->keys, &selector->all_keys, !bytes_is(rule, "resetkeys"));
    if (bytes_is(rule, "allchannels") || bytes_is(rule, "&*") || bytes_is(rule, "resetchannels"))
        return set_all(&selector->channels, &selector->all_channels, !bytes_is(rule, "resetchannels"));
    if (bytes_is(rule, "allcommands") || bytes_is(rule, "+@all"))
        return set_all(&selector->rules, &selector->all_commands, true);
    if (bytes_is(rule, "nocommands") || bytes_is(rule, "-@all"))
        return set_all(&selector->rules, &selector->all_commands, false);
    switch (rule.data[0]) {
    case '~':
    case '%':
        return allow_keys(selector, rule);
    case '&':
        return allow_channels(selector, after(rule, 1));
    case '+':
    case '-':
        return add_command_rule(selector, rule, registry);
    default:
        return SYNTAX;
    }
}

static bool closes_selector(struct bytes word)
{
    return word.length > 0 && word.data[word.length - 1] == ')';
}

static const char *apply_selector(struct acl_user *user, struct bytes rule, struct acl_context context)
{
    if (user->selectors.count == MAX_ITEMS)
        return TOO_MANY;
    struct acl_selector *selector = add_selector(user, context.all_channels);
    bytes_vector words = {0};
    acl_split(bytes_slice(rule, 1, rule.length - 1), &words);
    const char *fault = NULL;
    /* A word that seems to end the selector could not be saved and read again. */
    for (size_t i = 0; !fault && i < words.count; i++)
        fault = closes_selector(words.items[i])
                    ? SYNTAX
                    : apply_to_selector(selector, words.items[i], context.registry);
    VECTOR_FREE(&words);
    return fault;
}

static size_t find_password(const struct acl_user *user, const struct acl_hash *hash)
{
    size_t at = 0;
    while (at < user->passwords.count && !acl_hashes_equal(&user->passwords.items[at], hash))
        at++;
    return at;
}

bool acl_user_has_password(const struct acl_user *user, const struct acl_hash *hash)
{
    return find_password(user, hash) < user->passwords.count;
}

void acl_user_set_password(struct acl_user *user, struct bytes password)
{
    user->passwords.count = 0;
    user->needs_no_password = password.length == 0;
    if (password.length > 0)
        VECTOR_PUSH(&user->passwords, acl_hash_of(password));
}

static bool read_hash(struct bytes text, struct acl_hash *hash)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < text.length && i < 2 * sizeof *hash; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        hash->bytes[i / 2] = (unsigned char)(hash->bytes[i / 2] << 4 | (digit - digits));
    }
    return text.length == 2 * sizeof *hash;
}

static bool is_password_rule(struct bytes rule)
{
    return rule.length > 0 && rule.data[0] && strchr("><#!", rule.data[0]);
}

static const char *apply_password(struct acl_user *user, struct bytes rule)
{
    struct acl_hash hash = {0};
    if (rule.data[0] == '>' || rule.data[0] == '<')
        hash = acl_hash_of(after(rule, 1));
    else if (!read_hash(after(rule, 1), &hash))
        return "The password hash must be exactly 64 characters and contain only lowercase hexadecimal "
               "characters";
    size_t at = find_password(user, &hash);
    if (rule.data[0] == '<' || rule.data[0] == '!') {
        if (at == user->passwords.count)
            return "The password you are trying to remove from the user does not exist";
        VECTOR_REMOVE(&user->passwords, at);
        return NULL;
    }
    if (at == MAX_ITEMS)
        return TOO_MANY;
    if (at == user->passwords.count)
        VECTOR_PUSH(&user->passwords, hash);
    user->needs_no_password = false;
    return NULL;
}

static const char *apply_rule(struct acl_user *user, struct bytes rule, struct acl_context context)
{
    if (bytes_is(rule, "on") || bytes_is(rule, "off")) {
        user->is_on = bytes_is(rule, "on");
    } else if (bytes_is(rule, "nopass") || bytes_is(rule, "resetpass")) {
        user->passwords.count = 0;
        user->needs_no_password = bytes_is(rule, "nopass");
    } else if (bytes_is(rule, "sanitize-payload") || bytes_is(rule, "skip-sanitize-payload")) {
        user->skips_sanitizing = bytes_is(rule, "skip-sanitize-payload");
    } else if (bytes_is(rule, "clearselectors")) {
        keep_selectors(user, 1);
    } else if (bytes_is(rule, "reset")) {
        user->is_on = user->needs_no_password = user->skips_sanitizing = false;
        user->passwords.count = 0;
        keep_selectors(user, 0);
        add_selector(user, context.all_channels);
    } else if (is_password_rule(rule)) {
        return apply_password(user, rule);
    } else if (rule.length > 0) {
        return rule.data[0] == '(' ? apply_selector(user, rule, context)
                                   : apply_to_selector(user->selectors.items, rule, context.registry);
    }
    return NULL;
}

/* Up to where a password would start. A stray word after a password may be the rest of it. */
static struct bytes shown_rule(struct bytes rule, bool follows_password)
{
    if (follows_password && rule.length > 0 && !strchr("+-~%&(", rule.data[0]))
        return BYTES("...");
    for (size_t i = 0; i < rule.length; i++) {
        if (is_password_rule(after(rule, i)) && (i == 0 || strchr(" (", rule.data[i - 1])))
            return bytes_head(rule, MIN(i + 1, 128));
    }
    return bytes_head(rule, 128);
}

bool acl_user_apply(struct acl_user *user, const struct bytes rules[], size_t count,
                    struct acl_context context, struct failure *failure)
{
    struct buffer rule = {0};
    bool valid = true;
    for (size_t i = 0; valid && i < count; i++) {
        size_t first = i;
        bool opens = rules[i].length > 0 && rules[i].data[0] == '(';
        rule.length = 0;
        buffer_append(&rule, rules[i]);
        while (opens && !closes_selector(rules[i]) && ++i < count) {
            buffer_append_byte(&rule, ' ');
            buffer_append(&rule, rules[i]);
        }
        const char *fault = i < count ? apply_rule(user, buffer_bytes(&rule), context) : NULL;
        struct bytes shown = shown_rule(fault ? buffer_bytes(&rule) : rules[first],
                                        first > 0 && is_password_rule(rules[first - 1]));
        if (fault)
            valid =
                failure_set(failure, "Error in ACL SETUSER modifier '%.*s': %s", BYTES_ARGS(shown), fault);
        else if (i == count)
            valid = failure_set(failure, "Unmatched parenthesis in acl selector starting at '%.*s'.",
                                BYTES_ARGS(shown));
    }
    buffer_free(&rule);
    return valid;
}

bool acl_user_is_unrestricted(const struct acl_user *user)
{
    const struct acl_selector *root = user->selectors.items;
    return root->all_commands && root->rules.count == 0 && root->all_keys && root->all_channels;
}

void acl_describe_commands(const struct acl_selector *selector, struct buffer *text)
{
    buffer_printf(text, "%c@all", selector->all_commands ? '+' : '-');
    for (size_t i = 0; i < selector->rules.count; i++)
        buffer_printf(text, " %s", selector->rules.items[i].text.data);
}

void acl_describe_keys(const struct acl_selector *selector, struct buffer *text)
{
    static const char *const marks[] = {[KEY_READ] = "%R~", [KEY_WRITE] = "%W~", [KEY_BOTH] = "~"};

    if (selector->all_keys)
        buffer_printf(text, "~*");
    for (size_t i = 0; i < selector->keys.count; i++) {
        const struct acl_pattern *pattern = &selector->keys.items[i];
        buffer_printf(text, "%s%s%s", i ? " " : "", marks[pattern->rights], pattern->text.data);
    }
}

void acl_describe_channels(const struct acl_selector *selector, struct buffer *text)
{
    if (selector->all_channels)
        buffer_printf(text, "&*");
    for (size_t i = 0; i < selector->channels.count; i++)
        buffer_printf(text, "%s&%s", i ? " " : "", selector->channels.items[i].text.data);
}

void acl_describe_hash(const struct acl_hash *hash, struct buffer *text)
{
    for (size_t i = 0; i < sizeof hash->bytes; i += sizeof(uint64_t))
        buffer_printf(text, "%016" PRIx64, __builtin_bswap64(load_u64(hash->bytes + i)));
}

static void describe_selector(const struct acl_selector *selector, struct buffer *text)
{
    acl_describe_keys(selector, text);
    buffer_printf(text, "%s%s", selector->all_keys || selector->keys.count ? " " : "",
                  selector->all_channels ? "" : "resetchannels ");
    acl_describe_channels(selector, text);
    buffer_printf(text, "%s", selector->all_channels || selector->channels.count ? " " : "");
    acl_describe_commands(selector, text);
}

void acl_user_describe(const struct acl_user *user, struct buffer *text)
{
    buffer_printf(text, "user %s %s %s%ssanitize-payload", user->name, user->is_on ? "on" : "off",
                  user->needs_no_password ? "nopass " : "", user->skips_sanitizing ? "skip-" : "");
    for (size_t i = 0; i < user->passwords.count; i++) {
        buffer_printf(text, " #");
        acl_describe_hash(&user->passwords.items[i], text);
    }
    for (size_t i = 0; i < user->selectors.count; i++) {
        buffer_printf(text, i ? " (" : " ");
        describe_selector(&user->selectors.items[i], text);
        buffer_printf(text, "%s", i ? ")" : "");
    }
}
