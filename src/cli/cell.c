#include "cli/cell.h"

#include "base/number.h"

#include <ctype.h>
#include <strings.h>

static bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static bool is_marked(struct bytes cell)
{
    return cell.length > 0 && cell.data[0] == CELL_MARK;
}

static struct bytes without_first(struct bytes cell)
{
    return bytes_slice(cell, 1, cell.length);
}

bool all_digits(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!is_digit(text.data[i]))
            return false;
    }
    return text.length > 0;
}

struct bytes cell_trim(struct bytes cell)
{
    while (cell.length > 0 && is_space(cell.data[0]))
        cell = without_first(cell);
    while (cell.length > 0 && is_space(cell.data[cell.length - 1]))
        cell.length--;
    return cell;
}

/* Drops ".0" and ".00", but not ".000": in much of the world 1.000 is a thousand. */
static struct bytes without_zero_decimals(struct bytes number)
{
    for (size_t zeros = 1; zeros <= 2 && zeros + 1 < number.length; zeros++) {
        if (number.data[number.length - zeros] != '0')
            break;
        if (number.data[number.length - zeros - 1] == '.')
            return bytes_head(number, number.length - zeros - 1);
    }
    return number;
}

/* Digits with the signs, separators and units that people and spreadsheets put around them. */
static bool looks_like_number(struct bytes text)
{
    static const char *const ornaments[] = {
        ".", ",", " ", "+", "%", ")", "e+", "e-", "e", "k", "m", "w", "万", "亿", "千", "\u00a0", "\u202f",
    };

    size_t at = is_one_of(text.data[0], "+-(");
    if (at == text.length || !is_digit(text.data[at]))
        return false;
    while (at < text.length) {
        size_t length = is_digit(text.data[at]);
        for (size_t i = 0; length == 0 && i < COUNT_OF(ornaments); i++) {
            size_t size = strlen(ornaments[i]);
            if (size <= text.length - at && strncasecmp(text.data + at, ornaments[i], size) == 0)
                length = size;
        }
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

enum cell_kind cell_classify(struct bytes cell)
{
    int64_t count;
    if (LIKELY(bytes_to_i64(cell, &count)))
        return CELL_COUNT;
    if (is_marked(cell))
        return CELL_MARKED;

    cell = cell_trim(cell);
    if (cell.length == 0)
        return CELL_EMPTY;
    if (bytes_to_i64(without_zero_decimals(cell), &count))
        return CELL_COUNT;
    return looks_like_number(cell) ? CELL_INEXACT : CELL_TEXT;
}

static bool text_needs_mark(struct bytes text)
{
    /* What looks marked already needs another mark exactly if import would remove the one it has. */
    while (is_marked(text))
        text = without_first(text);
    return cell_classify(text) != CELL_TEXT || is_one_of(text.data[0], "\t\r\n") ||
           is_one_of(cell_trim(text).data[0], "=+-@");
}

struct bytes cell_value(struct bytes cell, bool in_counts)
{
    if (UNLIKELY(is_marked(cell)))
        return in_counts || text_needs_mark(cell) ? without_first(cell) : cell;
    return in_counts ? without_zero_decimals(cell_trim(cell)) : cell;
}

bool value_needs_mark(struct bytes value, bool in_counts)
{
    int64_t count;
    return in_counts ? !bytes_to_i64(value, &count) : text_needs_mark(value);
}

static bool starts_with_capital(struct bytes name)
{
    return name.length > 0 && isupper((unsigned char)name.data[0]);
}

struct bytes header_to_field(struct bytes cell)
{
    struct bytes name = is_marked(cell) ? without_first(cell) : cell_trim(cell);
    char *field = bytes_duplicate(name);
    if (!is_marked(cell) && starts_with_capital(name)) {
        for (size_t i = 0; i < name.length; i++)
            field[i] = (char)tolower((unsigned char)field[i]);
    }
    return (struct bytes){field, name.length};
}

bool field_needs_mark(struct bytes field)
{
    return text_needs_mark(field) || is_marked(field) || starts_with_capital(field) ||
           cell_trim(field).length != field.length || bytes_is(field, ID_COLUMN);
}

bool header_matches(struct bytes a, struct bytes b)
{
    a = cell_trim(a);
    b = cell_trim(b);
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}
