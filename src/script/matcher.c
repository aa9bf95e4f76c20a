/* A pattern has no alternatives and repeats only single bytes. So all that backtracking has to keep is one
 * choice for each repeated item, and a capture is simply written anew when it is next passed. */
#include "script/matcher.h"

#include <ctype.h>

enum {
    POLL_WORK = 64 * 1024
};

/* Where matching stands. `at` is NULL if it has failed. */
struct place {
    const char *item, *at;
};

/* A repeated item that could take another number of bytes. */
struct choice {
    const char *item, *repeat; /* its class, and the sign after that */
    const char *first, *at;    /* the bytes that it has now */
    unsigned capture_count;
    uint32_t unclosed;
};

static const char *subject_end(const struct matcher *matcher)
{
    return matcher->subject.data + matcher->subject.length;
}

static bool is_of_kind(unsigned char byte, unsigned char letter)
{
    static int (*const tests['z' + 1])(int) = {
        ['a'] = isalpha, ['c'] = iscntrl, ['d'] = isdigit, ['l'] = islower, ['p'] = ispunct,
        ['s'] = isspace, ['u'] = isupper, ['w'] = isalnum, ['x'] = isxdigit};

    bool is_negated = letter >= 'A' && letter <= 'Z';
    unsigned kind = is_negated ? letter - 'A' + 'a' : letter;
    if (kind == 'z')
        return (byte == 0) != is_negated;
    return kind < COUNT_OF(tests) && tests[kind] ? (tests[kind](byte) != 0) != is_negated : byte == letter;
}

/* `members` is what stands between the brackets. */
static bool is_in_set(unsigned char byte, const unsigned char *members, const unsigned char *end)
{
    bool is_negated = *members == '^', found = false;
    for (const unsigned char *at = members + is_negated; at < end && !found;) {
        size_t width = *at == '%' ? 2 : end - at > 2 && at[1] == '-' ? 3 : 1;
        found = width == 2 ? is_of_kind(byte, at[1]) : byte >= at[0] && byte <= at[width - 1];
        at += width;
    }
    return found != is_negated;
}

static ALWAYS_INLINE bool is_in_class(char byte, const char *class, const char *end)
{
    if (*class == '%')
        return is_of_kind((unsigned char)byte, (unsigned char)class[1]);
    if (*class == '[')
        return is_in_set((unsigned char)byte, (const unsigned char *)class + 1,
                         (const unsigned char *)end - 1);
    return *class == '.' || *class == byte;
}

static const char *end_of_class(const struct matcher *matcher, const char *class)
{
    if (*class == '%' && !class[1])
        luaL_error(matcher->lua, "malformed pattern (ends with '%%')");
    if (*class != '[')
        return class + 1 + (*class == '%');
    const char *first = class + 1 + (class[1] == '^'), *at = first;
    for (; *at && (*at != ']' || at == first); at++)
        at += *at == '%' && at[1];
    if (!*at)
        luaL_error(matcher->lua, "malformed pattern (missing ']')");
    return at + 1;
}

static ALWAYS_INLINE void count_work(struct matcher *matcher, size_t work)
{
    matcher->work += work;
    if (UNLIKELY(matcher->work >= POLL_WORK)) {
        matcher->work = 0;
        sandbox_poll(matcher->lua);
    }
}

static ALWAYS_INLINE bool takes(struct matcher *matcher, const char *class, const char *end, const char *at)
{
    count_work(matcher, (size_t)(end - class));
    return at < subject_end(matcher) && is_in_class(*at, class, end);
}

static struct place pass_class(struct matcher *matcher, struct place place, struct buffer *choices)
{
    const char *repeat = end_of_class(matcher, place.item), *at = place.at;
    if (*repeat != '*' && *repeat != '+' && *repeat != '?' && *repeat != '-')
        return (struct place){repeat, takes(matcher, place.item, repeat, at) ? at + 1 : NULL};

    size_t most = *repeat == '-' ? 0 : *repeat == '?' ? 1 : SIZE_MAX;
    while ((size_t)(at - place.at) < most && takes(matcher, place.item, repeat, at))
        at++;
    struct choice choice = {place.item,       repeat, place.at + (*repeat == '+'), at, matcher->capture_count,
                            matcher->unclosed};
    if (at > choice.first || *repeat == '-')
        buffer_append(choices, (struct bytes){(const char *)&choice, sizeof choice});
    return (struct place){repeat + 1, at >= choice.first ? at : NULL};
}

static struct place open_capture(struct matcher *matcher, struct place place)
{
    if (matcher->capture_count == LUA_MAXCAPTURES)
        luaL_error(matcher->lua, "too many captures");
    bool is_position = place.item[1] == ')';
    matcher->unclosed |= (uint32_t)!is_position << matcher->capture_count;
    matcher->captures[matcher->capture_count++] = (struct capture){place.at};
    return (struct place){place.item + 1 + is_position, place.at};
}

static struct place close_capture(struct matcher *matcher, struct place place)
{
    if (!matcher->unclosed)
        luaL_error(matcher->lua, "invalid pattern capture");
    int innermost = 31 - __builtin_clz(matcher->unclosed);
    matcher->unclosed ^= 1U << innermost;
    matcher->captures[innermost].end = place.at;
    return (struct place){place.item + 1, place.at};
}

/* %1 to %9. */
static struct place pass_captured(struct matcher *matcher, struct place place)
{
    unsigned index = (unsigned)(place.item[1] - '1');
    if (index >= matcher->capture_count || matcher->unclosed >> index & 1)
        luaL_error(matcher->lua, "invalid capture index");
    struct capture capture = matcher->captures[index];
    if (!capture.end || capture.end - capture.start > subject_end(matcher) - place.at)
        return (struct place){0};
    size_t length = (size_t)(capture.end - capture.start);
    count_work(matcher, length);
    return (struct place){place.item + 2,
                          memcmp(capture.start, place.at, length) == 0 ? place.at + length : NULL};
}

/* %bxy. */
static struct place pass_balanced(struct matcher *matcher, struct place place)
{
    if (!place.item[2] || !place.item[3])
        luaL_error(matcher->lua, "unbalanced pattern");
    char opening = place.item[2], closing = place.item[3];
    const char *at = place.at, *end = subject_end(matcher);
    if (at == end || *at++ != opening)
        return (struct place){0};
    size_t depth = 1;
    for (; at < end && depth > 0; at++)
        depth = *at == closing ? depth - 1 : depth + (*at == opening);
    count_work(matcher, (size_t)(at - place.at));
    return (struct place){place.item + 4, depth == 0 ? at : NULL};
}

/* %f[set], for which a NUL stands before and after the subject. */
static struct place pass_frontier(struct matcher *matcher, struct place place)
{
    const char *set = place.item + 2;
    if (*set != '[')
        luaL_error(matcher->lua, "missing '[' after '%%f' in pattern");
    const char *end = end_of_class(matcher, set);
    count_work(matcher, (size_t)(end - set));
    bool was_in = is_in_class(*(place.at > matcher->subject.data ? place.at - 1 : ""), set, end);
    bool is_in = is_in_class(*(place.at < subject_end(matcher) ? place.at : ""), set, end);
    return (struct place){end, is_in && !was_in ? place.at : NULL};
}

static struct place pass_item(struct matcher *matcher, struct place place, struct buffer *choices)
{
    char sign = place.item[0], next = place.item[1];
    if (sign == '(')
        return open_capture(matcher, place);
    if (sign == ')')
        return close_capture(matcher, place);
    if (sign == '$' && !next)
        return (struct place){place.item + 1, place.at == subject_end(matcher) ? place.at : NULL};
    if (sign == '%' && next == 'b')
        return pass_balanced(matcher, place);
    if (sign == '%' && next == 'f')
        return pass_frontier(matcher, place);
    if (sign == '%' && next >= '0' && next <= '9')
        return pass_captured(matcher, place);
    return pass_class(matcher, place, choices);
}

/* Has the latest item that can do so take a byte less, or after `-` a byte more. */
static struct place choose_anew(struct matcher *matcher, struct buffer *choices)
{
    for (; choices->length > 0; choices->length -= sizeof(struct choice)) {
        struct choice *choice = (struct choice *)(void *)(choices->data + choices->length) - 1;
        bool is_lazy = *choice->repeat == '-';
        if (is_lazy ? takes(matcher, choice->item, choice->repeat, choice->at) : choice->at > choice->first) {
            choice->at += is_lazy ? 1 : -1;
            matcher->capture_count = choice->capture_count;
            matcher->unclosed = choice->unclosed;
            return (struct place){choice->repeat + 1, choice->at};
        }
    }
    return (struct place){0};
}

const char *matcher_try(struct matcher *matcher, const char *at)
{
    struct buffer *choices = &sandbox_of(matcher->lua)->scratch;
    choices->length = matcher->capture_count = matcher->unclosed = 0;
    count_work(matcher, 1);
    struct place place = {matcher->pattern, at};
    while (place.at && *place.item) {
        count_work(matcher, 1);
        place = pass_item(matcher, place, choices);
        if (!place.at)
            place = choose_anew(matcher, choices);
    }
    return place.at;
}
