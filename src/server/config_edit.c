#include "server/config_edit.h"

#include "base/number.h"
#include "base/words.h"
#include "commands/acl_user.h"

#include <inttypes.h>
#include <stdlib.h>

/* What takes the place of a line. */
struct edit {
    struct config_line line;
    struct buffer text;
};

struct editor {
    const char *line_end; /* as the file has it */
    bool is_aclfile;
    config_mentions mentions;
    VECTOR(struct edit) edits;
    struct buffer appended;
};

/* Sizes get the largest unit that fits. */
static void add_value(struct buffer *line, const struct setting *setting, struct bytes word)
{
    int64_t size;
    int power = 0;
    if (setting->type == SETTING_SIZE && bytes_to_i64(word, &size)) {
        for (; size > 0 && size % 1024 == 0 && power < 3; power++)
            size /= 1024;
    }
    if (power > 0)
        buffer_printf(line, "%" PRId64 "%cb", size, " kmg"[power]);
    else
        config_text_add_word(line, word);
}

/* Writes the next line of a setting, and takes what that gives off the value. */
static void add_line(const struct editor *editor, struct buffer *text, const struct setting *setting,
                     struct bytes *value)
{
    size_t words = setting->type == SETTING_SAVE_POINTS     ? 2
                   : setting->type == SETTING_OUTPUT_LIMITS ? 4
                                                            : SIZE_MAX;
    buffer_printf(text, "%s", setting->name);
    do {
        const char *space = setting_takes_words(setting) ? memchr(value->data, ' ', value->length) : NULL;
        size_t length = space ? (size_t)(space - value->data) : value->length;
        buffer_append_byte(text, ' ');
        add_value(text, setting, bytes_head(*value, length));
        *value = bytes_slice(*value, length + (space != NULL), value->length);
    } while (value->length > 0 && --words > 0);
    buffer_printf(text, "%s", editor->line_end);
}

/* The new lines take the places of the old, as far as no included file would overrule them there. */
static void place(struct editor *editor, const struct setting *setting, struct bytes value)
{
    const config_mentions *mentions = &editor->mentions;
    size_t first_free = 0;
    for (size_t i = 0; i < mentions->count; i++) {
        if (mentions->items[i].setting == setting && mentions->items[i].included)
            first_free = i + 1;
    }
    /* Save points add up, so those of an included file have to be cancelled. */
    bool needs_empty = value.length == 0 ? first_free > 0 || setting->initial[0]
                                         : first_free > 0 && setting->type == SETTING_SAVE_POINTS;
    struct buffer *last = &editor->appended;
    VECTOR_RESERVE(&editor->edits, mentions->count);
    for (size_t i = 0; i < mentions->count; i++) {
        if (mentions->items[i].setting != setting || mentions->items[i].included)
            continue;
        VECTOR_PUSH(&editor->edits, (struct edit){mentions->items[i].line});
        if (i < first_free)
            continue;
        last = &editor->edits.items[editor->edits.count - 1].text;
        if (needs_empty || value.length > 0)
            add_line(editor, last, setting, needs_empty ? &BYTES("") : &value);
        needs_empty = false;
    }
    if (needs_empty)
        add_line(editor, last, setting, &BYTES(""));
    while (value.length > 0)
        add_line(editor, last, setting, &value);
}

static int compare_names(const void *name, const void *user)
{
    return strcmp(name, ((const struct saved_user *)user)->name);
}

/* In a config file the words may need quotes. */
static void add_user_line(const struct editor *editor, struct buffer *text, const char *line)
{
    bytes_vector words = {0};
    acl_split(bytes_of(line), &words);
    for (size_t i = 0; i < words.count; i++) {
        (editor->is_aclfile ? buffer_append : config_text_add_word)(text, words.items[i]);
        buffer_printf(text, "%s", i + 1 < words.count ? " " : editor->line_end);
    }
    VECTOR_FREE(&words);
}

/* Whether an included file declares the user after this line. */
static bool is_overruled(const config_mentions *mentions, size_t at)
{
    for (size_t i = at + 1; i < mentions->count; i++) {
        const struct config_mention *later = &mentions->items[i];
        if (later->included && later->user && strcmp(later->user, mentions->items[at].user) == 0)
            return true;
    }
    return false;
}

/* A user of an included file cannot be removed, only left without any right. */
static void disable_user(struct editor *editor, const char *name)
{
    struct buffer line = {0};
    buffer_printf(&line, "user %s reset", name);
    add_user_line(editor, &editor->appended, line.data);
    buffer_free(&line);
}

/* Returns whether it wrote any. */
static bool place_users(struct editor *editor, const saved_users *users)
{
    const config_mentions *mentions = &editor->mentions;
    bool *has_line = memory_allocate_zeroed(users->count + 1), wrote = false, any_included = false;
    for (size_t i = mentions->count; i-- > 0;) {
        const struct config_mention *mention = &mentions->items[i];
        if (!mention->user)
            continue;
        const struct saved_user *user =
            bsearch(mention->user, users->items, users->count, sizeof *user, compare_names);
        bool is_last = !any_included || !is_overruled(mentions, i);
        any_included |= mention->included;
        if (user && user->is_as_declared) {
            has_line[user - users->items] = true;
        } else if (!mention->included) {
            VECTOR_PUSH(&editor->edits, (struct edit){mention->line});
            if (user && user->line && is_last && !has_line[user - users->items]) {
                add_user_line(editor, &editor->edits.items[editor->edits.count - 1].text, user->line);
                wrote = has_line[user - users->items] = true;
            }
        } else if (!user && is_last) {
            disable_user(editor, mention->user);
        }
    }
    for (size_t i = 0; i < users->count; i++) {
        if (!has_line[i] && users->items[i].line && !users->items[i].is_as_declared) {
            add_user_line(editor, &editor->appended, users->items[i].line);
            wrote = true;
        }
    }
    memory_free(has_line);
    return wrote;
}

static int compare_edits(const void *a, const void *b)
{
    return (int)((const struct edit *)a)->line.number - (int)((const struct edit *)b)->line.number;
}

/* Also frees what the editor holds. */
static void apply_edits(struct editor *editor, struct buffer *text)
{
    struct bytes old = buffer_bytes(text);
    struct buffer changed = {0};
    size_t at = 0;
    if (editor->edits.count > 1)
        qsort(editor->edits.items, editor->edits.count, sizeof *editor->edits.items, compare_edits);
    for (size_t i = 0; i < editor->edits.count; i++) {
        struct edit *edit = &editor->edits.items[i];
        buffer_append(&changed, bytes_slice(old, at, edit->line.start));
        buffer_append(&changed, buffer_bytes(&edit->text));
        buffer_free(&edit->text);
        at = edit->line.next;
    }
    buffer_append(&changed, bytes_slice(old, at, old.length));
    char last = changed.length > 0 ? changed.data[changed.length - 1] : '\n';
    if (editor->appended.length > 0 && last != '\n' && last != '\r')
        buffer_printf(&changed, "%s", editor->line_end);
    buffer_append(&changed, buffer_bytes(&editor->appended));
    buffer_free(text);
    *text = changed;
    config_mentions_free(&editor->mentions);
    VECTOR_FREE(&editor->edits);
    buffer_free(&editor->appended);
}

static const char *line_end_of(struct bytes text)
{
    return memmem(text.data, text.length, "\r\n", 2) ? "\r\n" : "\n";
}

void config_edit_aclfile(struct buffer *text, const saved_users *users)
{
    struct bytes old = buffer_bytes(text);
    struct editor editor = {line_end_of(old), true};
    bytes_vector words = {0};
    for (struct config_line line = {0}; config_text_next_line(old, &line); words.count = 0) {
        acl_split(bytes_slice(old, line.start, line.end), &words);
        /* A line that could not be loaded goes, as that of a user who is gone. */
        if (words.count > 0 && words.items[0].data[0] != '#') {
            struct bytes name =
                words.count > 1 && bytes_is(words.items[0], "user") ? words.items[1] : BYTES("");
            VECTOR_PUSH(&editor.mentions,
                        (struct config_mention){.line = line, .user = bytes_duplicate(name)});
        }
    }
    VECTOR_FREE(&words);
    place_users(&editor, users);
    apply_edits(&editor, text);
}

bool config_edit(const struct config_source *source, struct buffer *text, const struct settings *wanted,
                 const saved_users *users, const char *names)
{
    struct bytes old = buffer_bytes(text);
    struct editor editor = {line_end_of(old)};
    struct settings given;
    settings_init(&given);
    config_survey(source, old, &given, &editor.mentions);

    struct buffer has = {0}, wants = {0};
    bool is_secret = false;
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        has.length = wants.length = 0;
        setting_show(setting, &given, &has);
        setting_show(setting, wanted, &wants);
        if (!words_hold(names, setting->name) || bytes_equal(buffer_bytes(&has), buffer_bytes(&wants)))
            continue;
        place(&editor, setting, buffer_bytes(&wants));
        is_secret |= setting->flags & SETTING_SECRET && wants.length > 0;
    }
    if (words_hold(names, "user"))
        is_secret |= place_users(&editor, users);
    apply_edits(&editor, text);

    buffer_free(&has);
    buffer_free(&wants);
    settings_free(&given);
    return is_secret;
}
