#include "server/config_file.h"

#include "base/words.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_INCLUDE_DEPTH = 16,
    MAX_FILE_SIZE = 16 * 1024 * 1024,
};

struct config_reader {
    struct settings *settings;
    struct failure *failure;
    struct buffer *without_effect;
    unsigned depth;
    bool placed; /* the failure names its file and line */
    bool
        has_save_points; /* the first `save` of the files, or of the command line, replaces; the others add */
};

static bool read_file(struct config_reader *reader, const char *path);

static bool include(struct config_reader *reader, struct bytes argument)
{
    if (reader->depth == MAX_INCLUDE_DEPTH)
        return failure_set(reader->failure, "includes are nested more than %d deep", MAX_INCLUDE_DEPTH);
    char *pattern = bytes_duplicate(argument);
    glob_t found;
    bool valid = true;
    reader->depth++;
    glob(pattern, strpbrk(pattern, "*?[") ? 0 : GLOB_NOCHECK, NULL, &found);
    for (size_t i = 0; valid && i < found.gl_pathc; i++)
        valid = read_file(reader, found.gl_pathv[i]);
    reader->depth--;
    globfree(&found);
    memory_free(pattern);
    return valid;
}

/* A failure says what is wrong, but not where. */
static bool apply(struct config_reader *reader, const struct bytes words[], size_t count)
{
    const struct setting *setting = setting_find(words[0]);
    if (bytes_is(words[0], "include") && count == 2)
        return include(reader, words[1]);
    if (!setting && !bytes_is(words[0], "include"))
        return failure_set(reader->failure, "there is no setting '%.*s'",
                           BYTES_ARGS(bytes_head(words[0], 64)));
    if (!setting || count < 2 || (count > 2 && !setting_takes_words(setting)))
        return failure_set(
            reader->failure, "'%.*s' has the wrong number of arguments%s", BYTES_ARGS(words[0]),
            count > 2 ? "; quote a value that has spaces, and give a comment its own line" : "");

    struct buffer value = {0};
    if (setting->type == SETTING_SAVE_POINTS && reader->has_save_points && words[1].length > 0)
        setting_show(setting, reader->settings, &value);
    reader->has_save_points |= setting->type == SETTING_SAVE_POINTS;
    for (size_t i = 1; i < count; i++) {
        if (value.length > 0)
            buffer_append_byte(&value, ' ');
        buffer_append(&value, words[i]);
    }
    struct failure cause;
    bool valid = setting_set(setting, reader->settings, buffer_bytes(&value), &cause);
    if (!valid)
        failure_set(
            reader->failure, "%s '%.*s': %s", setting->name,
            BYTES_ARGS(setting->flags & SETTING_SECRET ? BYTES("...") : bytes_head(buffer_bytes(&value), 64)),
            cause.message);
    if (setting->flags & SETTING_NO_EFFECT)
        buffer_printf(reader->without_effect, " %.*s", BYTES_ARGS(words[0]));
    buffer_free(&value);
    return valid;
}

static bool read_line(struct config_reader *reader, struct bytes line)
{
    while (line.length > 0 && (line.data[0] == ' ' || line.data[0] == '\t'))
        line = bytes_slice(line, 1, line.length);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    if (memchr(line.data, '\0', line.length))
        return failure_set(reader->failure, "there is a NUL byte; save the file as UTF-8");

    bytes_vector words = {0};
    char *room = memory_allocate(line.length);
    bool valid = words_split(line, room, &words) || failure_set(reader->failure, "the quotes are unbalanced");
    valid = valid && (words.count == 0 || apply(reader, words.items, words.count));
    VECTOR_FREE(&words);
    memory_free(room);
    return valid;
}

static bool read_text(struct config_reader *reader, const char *path, struct bytes text)
{
    struct bytes byte_order_mark = BYTES("\xef\xbb\xbf");
    size_t at = bytes_equal(bytes_head(text, 3), byte_order_mark) ? 3 : 0;
    for (unsigned number = 1; at < text.length; number++) {
        size_t end = at;
        while (end < text.length && text.data[end] != '\n' && text.data[end] != '\r')
            end++;
        if (!read_line(reader, bytes_slice(text, at, end))) {
            struct failure cause = *reader->failure;
            /* Only the innermost file is named, so that the cause is never cut off. */
            if (!reader->placed)
                failure_set(reader->failure, "%s, line %u: %s", path, number, cause.message);
            reader->placed = true;
            return false;
        }
        at = end + 1 + (end + 1 < text.length && text.data[end] == '\r' && text.data[end + 1] == '\n');
    }
    return true;
}

static bool read_file(struct config_reader *reader, const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    struct buffer text = {0};
    while (file && !feof(file) && !ferror(file) && text.length <= MAX_FILE_SIZE)
        text.length += fread(buffer_reserve(&text, BUFSIZ), 1, BUFSIZ, file);
    int error = !file || ferror(file) ? errno : text.length > MAX_FILE_SIZE ? EFBIG : 0;
    if (file && file != stdin)
        fclose(file);
    bool valid = error ? failure_set_errno(reader->failure, error, "the config file %s cannot be read", path)
                       : read_text(reader, path, buffer_bytes(&text));
    buffer_free(&text);
    return valid;
}

static bool is_option(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

/* Reads the option at `*at`, and moves past it. As in Redis, its first value may look like an option, a bare
 * `--save` means none, and a name and its values may come as one argument. */
static bool read_option(struct config_reader *reader, int argc, char **argv, int *at)
{
    const char *name = argv[(*at)++];
    if (!is_option(name))
        return failure_set(reader->failure, "only the first argument may be a config file");
    if (strchr(name, ' '))
        return read_line(reader, bytes_of(name + 2));

    bytes_vector words = {0};
    VECTOR_PUSH(&words, bytes_of(name + 2));
    if (strcmp(name, "--save") == 0 && (*at == argc || is_option(argv[*at])))
        VECTOR_PUSH(&words, BYTES(""));
    while (*at < argc && (words.count == 1 || !is_option(argv[*at])))
        VECTOR_PUSH(&words, bytes_of(argv[(*at)++]));
    bool valid = apply(reader, words.items, words.count);
    VECTOR_FREE(&words);
    return valid;
}

bool config_read_arguments(struct settings *settings, int argc, char **argv, char **config_file,
                           struct buffer *without_effect, struct failure *failure)
{
    struct config_reader reader = {settings, failure, without_effect};
    int at = 1;
    if (at < argc && !is_option(argv[at])) {
        if (!read_file(&reader, argv[at]))
            return false;
        char *path = realpath(argv[at++], NULL);
        *config_file = path ? bytes_duplicate(bytes_of(path)) : NULL;
        free(path);
    }
    reader.has_save_points = false;
    while (at < argc) {
        if (!read_option(&reader, argc, argv, &at)) {
            struct failure cause = *failure;
            return failure_set(failure, "on the command line: %s", cause.message);
        }
    }
    return true;
}
