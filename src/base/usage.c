#include "base/usage.h"

#include "base/settings.h"

enum {
    WIDTH = 100,
    MEANING_INDENT = 6,
};

static const char SYNOPSIS[] = "Usage: suanpan-server [file.conf] [--name value ...]\n"
                               "       suanpan-server --help | --version\n"
                               "\n"
                               "A Redis-protocol server that packs counters into a few bytes each.\n";

static const char *const PARAGRAPHS[] = {
    "The file has the syntax of `redis.conf`: one setting a line, `#` before a comment line, `\"...\"` with "
    "escapes or `'...'` around a value with spaces, and `include PATH`, which may have wildcards. The last "
    "value wins, and the command line comes after the file. `-` as the file reads standard input. An unknown "
    "setting, or a bad value, stops the start with the file and line.",
    "Sizes take `k`, `m` and `g` for powers of 1,000, and `kb`, `mb` and `gb` for powers of 1,024. Durations "
    "are seconds, or take `s`, `m`, `h` or `d`.",
    "Each setting stands below with its default. `CONFIG GET` shows them, and `CONFIG SET` changes all but "
    "those that say \"Only at start\". For how changes get back into the file, see config-file.md.",
};

static void print_wrapped(FILE *out, int indent, const char *text)
{
    while (*text) {
        size_t length = strlen(text), room = WIDTH - indent;
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;
        if (space)
            length = space - text;
        fprintf(out, "%*s%.*s\n", indent, "", (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_setting(FILE *out, const struct setting *setting)
{
    const char *initial = setting->initial[0] ? setting->initial : "\"\"";
    fprintf(out, "  --%s %s\n", setting->name, setting->flags & SETTING_DEFAULT_VARIES ? "..." : initial);

    /* Each sentence comes after a space. */
    struct buffer text = {0};
    buffer_printf(&text, " %s", setting->flags & SETTING_NO_EFFECT ? "No effect." : setting->meaning);
    const char *const *choices = setting->choices;
    for (size_t i = 0; choices && choices[1] && choices[i]; i++) {
        bool last = !choices[i + 1];
        buffer_printf(&text, "%s `%s`%s",
                      i == 0 ? " One of"
                      : last ? " or"
                             : ",",
                      choices[i], last ? "." : "");
    }
    if (setting->alias)
        buffer_printf(&text, " Also named `%s`.", setting->alias);
    if (setting->flags & SETTING_AT_START)
        buffer_printf(&text, " Only at start.");
    print_wrapped(out, MEANING_INDENT, text.data + 1);
    buffer_free(&text);
}

bool usage_print(FILE *out)
{
    fputs(SYNOPSIS, out);
    for (size_t i = 0; i < COUNT_OF(PARAGRAPHS); i++) {
        fputc('\n', out);
        print_wrapped(out, 0, PARAGRAPHS[i]);
    }
    const struct setting_group *group;
    for (size_t i = 0; (group = setting_group_at(i)); i++) {
        fprintf(out, "\n%s:\n", group->title);
        if (group->remark)
            print_wrapped(out, 0, group->remark);
        for (size_t row = 0; row < group->count; row++)
            print_setting(out, &group->settings[row]);
    }
    return fflush(out) == 0 && !ferror(out);
}
