#include "base/glob.h"

#include <ctype.h>

static int fold(char byte, bool ignore_case)
{
    return ignore_case ? tolower((unsigned char)byte) : (unsigned char)byte;
}

/* `*at` is just past the '[', and ends past the ']', or at the end if there is none. */
static bool set_matches(struct bytes pattern, size_t *at, int byte, bool ignore_case)
{
    const char *data = pattern.data;
    size_t i = *at;
    bool negated = i < pattern.length && data[i] == '^', found = false;
    for (i += negated; i < pattern.length && data[i] != ']'; i++) {
        bool escaped = data[i] == '\\' && i + 1 < pattern.length;
        i += escaped;
        int first = fold(data[i], ignore_case), last = first;
        if (!escaped && i + 2 < pattern.length && data[i + 1] == '-') {
            i += 2;
            last = fold(data[i], ignore_case);
        }
        found |= byte >= MIN(first, last) && byte <= MAX(first, last);
    }
    *at = MIN(i + 1, pattern.length);
    return found != negated;
}

/* Matches one byte against the element at `*at`, which is not a star, and moves past that. */
static bool element_matches(struct bytes pattern, size_t *at, char byte, bool ignore_case)
{
    char element = pattern.data[(*at)++];
    if (element == '?')
        return true;
    if (element == '[')
        return set_matches(pattern, at, fold(byte, ignore_case), ignore_case);
    if (element == '\\' && *at < pattern.length)
        element = pattern.data[(*at)++];
    return fold(element, ignore_case) == fold(byte, ignore_case);
}

bool glob_matches(struct bytes pattern, struct bytes text, bool ignore_case)
{
    /* On a mismatch only the latest star need take one more byte: what the earlier ones took can stay. */
    size_t at = 0, after_star = 0, star_end = 0;
    for (size_t i = 0; i < text.length;) {
        if (at < pattern.length && pattern.data[at] == '*') {
            after_star = ++at;
            star_end = i;
            if (at == pattern.length)
                return true;
        } else if (at < pattern.length && element_matches(pattern, &at, text.data[i], ignore_case)) {
            i++;
        } else if (after_star > 0) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.length && pattern.data[at] == '*')
        at++;
    return at == pattern.length;
}

struct bytes glob_literal_prefix(struct bytes pattern)
{
    static const char special[] = {'*', '?', '[', '\\'};

    size_t length = 0;
    while (length < pattern.length && !memchr(special, pattern.data[length], sizeof special))
        length++;
    return bytes_head(pattern, length);
}
