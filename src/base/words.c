#include "base/words.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_space(char byte)
{
    return isspace((unsigned char)byte);
}

/* `*at` is just past a backslash inside double quotes, and before `end`. */
static char unescape(const char **at, const char *end)
{
    static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";

    const char *from = (*at)++;
    if (*from == 'x' && end - from > 2 && isxdigit((unsigned char)from[1]) &&
        isxdigit((unsigned char)from[2])) {
        *at += 2;
        return (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
    }
    const char *letter = memchr(letters, *from, sizeof letters - 1);
    return *(letter ? &meanings[letter - letters] : from);
}

/* `*at` is just past the opening quote. Returns the end of the text written, or NULL. */
static char *unquote(const char **at, const char *end, char quote, char *to)
{
    while (*at < end) {
        char byte = *(*at)++;
        if (byte == quote)
            return *at == end || is_space(**at) ? to : NULL;
        if (byte == '\\' && *at < end && (quote == '"' || **at == '\''))
            byte = unescape(at, end);
        *to++ = byte;
    }
    return NULL;
}

bool words_split(struct bytes line, char *room, bytes_vector *words)
{
    for (const char *at = line.data, *end = at + line.length;;) {
        while (at < end && is_space(*at))
            at++;
        if (at == end)
            return true;

        char *word = room;
        while (at < end && !is_space(*at)) {
            char byte = *at++;
            if (byte != '"' && byte != '\'')
                *room++ = byte;
            else if (room = unquote(&at, end, byte, room), !room)
                return false;
        }
        VECTOR_PUSH(words, (struct bytes){word, (size_t)(room - word)});
    }
}

bool words_hold(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; length > 0 && (at = strstr(at, word)); at++) {
        if (at > list && at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}
