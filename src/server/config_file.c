#include "server/config_file.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_INCLUDE_DEPTH = 16
};

struct config_reader {
    const struct config_source *source;
    struct settings *settings;
    struct failure *failure;
    struct config_rest *rest;
    config_mentions *mentions; /* only for a survey */
    struct config_line line;   /* of the main file */
    struct place {
        const char *path; /* NULL on the command line */
        unsigned file, line;
    } place;
    unsigned depth, files;
    bool placed; /* the failure names its file and line */
    bool
        has_save_points; /* the first `save` of the files, or of the command line, replaces; the others add */
};

static bool read_file(struct config_reader *reader, const char *path);

static bool include(struct config_reader *reader, struct bytes argument)
{
    if (reader->depth == MAX_INCLUDE_DEPTH)
        return failure_set(reader->failure, "includes are nested more than %d deep", MAX_INCLUDE_DEPTH);
    struct buffer pattern = {0};
    const char *folder = argument.length > 0 && argument.data[0] == '/' ? NULL : reader->source->folder;
    for (const char *at = folder; at && *at; at++)
        buffer_printf(&pattern, "%s%c%s", strchr("*?[\\", *at) ? "\\" : "", *at, at[1] ? "" : "/");
    size_t own = pattern.length;
    buffer_printf(&pattern, "%.*s", BYTES_ARGS(argument));
    glob_t found;
    bool valid = true;
    reader->depth++;
    glob(pattern.data, strpbrk(pattern.data + own, "*?[") ? 0 : GLOB_NOCHECK, NULL, &found);
    for (size_t i = 0; valid && i < found.gl_pathc; i++)
        valid = read_file(reader, found.gl_pathv[i]);
    reader->depth--;
    globfree(&found);
    buffer_free(&pattern);
    return valid;
}

static bool defer(struct config_reader *reader, const struct bytes words[], size_t count)
{
    if (reader->mentions && count > 1 && bytes_is(words[0], "user"))
        VECTOR_PUSH(reader->mentions, (struct config_mention){NULL, reader->line, reader->depth > 0,
                                                              bytes_duplicate(words[1])});
    struct buffer line = {0}, place = {0};
    for (size_t i = 0; i < count; i++) {
        config_text_add_word(&line, words[i]);
        buffer_append_byte(&line, ' ');
    }
    if (reader->place.path)
        buffer_printf(&place, "%s, line %u", reader->place.path, reader->place.line);
    else
        buffer_printf(&place, "on the command line");
    struct config_directive directive = {.place = place.data, .file = reader->place.file};
    bool valid = config_words_split(buffer_bytes(&line), &directive.words, reader->failure);
    VECTOR_PUSH(&reader->rest->directives, directive);
    buffer_free(&line);
    return valid;
}

/* A failure says what is wrong, but not where. */
static bool apply(struct config_reader *reader, const struct bytes words[], size_t count)
{
    const struct setting *setting = setting_find(words[0]);
    if (bytes_is(words[0], "user") || bytes_is(words[0], "rename-command"))
        return defer(reader, words, count);
    if (bytes_is(words[0], "include") && count == 2)
        return include(reader, words[1]);
    if (!setting && !bytes_is(words[0], "include"))
        return failure_set(reader->failure, "there is no setting '%.*s'",
                           BYTES_ARGS(bytes_head(words[0], 64)));
    if (setting && reader->mentions)
        VECTOR_PUSH(reader->mentions, (struct config_mention){setting, reader->line, reader->depth > 0});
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
        buffer_printf(&reader->rest->without_effect, " %.*s", BYTES_ARGS(words[0]));
    buffer_free(&value);
    return valid;
}

static bool read_line(struct config_reader *reader, struct bytes line)
{
    struct config_words words;
    bool valid = config_words_split(line, &words, reader->failure) &&
                 (words.list.count == 0 || apply(reader, words.list.items, words.list.count));
    config_words_free(&words);
    return valid;
}

static bool read_text(struct config_reader *reader, const char *path, struct bytes text)
{
    unsigned file = ++reader->files;
    for (struct config_line line = {0}; config_text_next_line(text, &line);) {
        reader->place = (struct place){path, file, line.number};
        if (reader->depth == 0)
            reader->line = line;
        if (read_line(reader, bytes_slice(text, line.start, line.end)) ||
            (reader->mentions && !reader->depth))
            continue;
        struct failure cause = *reader->failure;
        /* Only the innermost file is named, so that the cause is never cut off. */
        if (!reader->placed)
            failure_set(reader->failure, "%s, line %u: %s", path, line.number, cause.message);
        reader->placed = true;
        return false;
    }
    return true;
}

static bool read_file(struct config_reader *reader, const char *path)
{
    struct buffer text = {0};
    int error = config_text_read(path, &text);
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

/* Redis's stock file turns the log off and leaves `save` to its default, which is more frequent than ours. */
static void keep_save_points_of_redis(const struct config_reader *reader)
{
    if (!reader->settings->appendonly && !reader->has_save_points)
        reader->settings->save = (struct save_points){3, {{3600, 1}, {300, 100}, {60, 10000}}};
}

/* NULL unless it is a file that could be read again. */
static char *full_path(const char *path)
{
    struct stat status;
    char *found = strcmp(path, "-") != 0 ? realpath(path, NULL) : NULL;
    bool lasts = found && stat(found, &status) == 0 && !S_ISFIFO(status.st_mode) && !S_ISCHR(status.st_mode);
    char *copy = lasts ? bytes_duplicate(bytes_of(found)) : NULL;
    free(found);
    return copy;
}

bool config_read_arguments(struct settings *settings, int argc, char **argv, struct config_source *source,
                           struct config_rest *rest, struct failure *failure)
{
    source->folder = full_path(".");
    struct config_reader reader = {source, settings, failure, rest};
    int at = 1;
    if (at < argc && !is_option(argv[at])) {
        source->path = full_path(argv[at]);
        /* A file that is mounted or marked read-only is not meant to follow the server. */
        settings->config_autosave = source->path && access(source->path, W_OK) == 0;
        if (!read_file(&reader, argv[at++]))
            return false;
        keep_save_points_of_redis(&reader);
    } else {
        settings->config_autosave = false;
    }
    reader.has_save_points = false;
    reader.place = (struct place){0};
    while (at < argc) {
        if (!read_option(&reader, argc, argv, &at)) {
            struct failure cause = *failure;
            return failure_set(failure, "on the command line: %s", cause.message);
        }
    }
    return true;
}

void config_rest_free(struct config_rest *rest)
{
    for (size_t i = 0; i < rest->directives.count; i++) {
        config_words_free(&rest->directives.items[i].words);
        memory_free(rest->directives.items[i].place);
    }
    VECTOR_FREE(&rest->directives);
    buffer_free(&rest->without_effect);
}

void config_source_free(struct config_source *source)
{
    memory_free(source->path);
    memory_free(source->folder);
}

void config_survey(const struct config_source *source, struct bytes text, struct settings *settings,
                   config_mentions *mentions)
{
    struct config_rest rest = {0};
    struct failure ignored;
    struct config_reader reader = {source, settings, &ignored, &rest, mentions};
    read_text(&reader, source->path, text);
    keep_save_points_of_redis(&reader);
    config_rest_free(&rest);
}

void config_mentions_free(config_mentions *mentions)
{
    for (size_t i = 0; i < mentions->count; i++)
        memory_free(mentions->items[i].user);
    VECTOR_FREE(mentions);
}
