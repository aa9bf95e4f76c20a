#include "types/stream_id.h"

#include <ctype.h>

/* As in Redis, spaces, a plus sign and any number of zeros may come first. */
static bool parse_part(struct bytes text, uint64_t *value)
{
    if (LIKELY(digits_to_u64(text, value)))
        return true;
    size_t start = 0;
    while (start < text.length && isspace((unsigned char)text.data[start]))
        start++;
    start += start < text.length && text.data[start] == '+';
    while (start + 1 < text.length && text.data[start] == '0')
        start++;
    return digits_to_u64(bytes_slice(text, start, text.length), value);
}

bool stream_id_parse(struct bytes text, uint64_t default_sequence, stream_id *id)
{
    const char *dash = memchr(text.data, '-', text.length);
    size_t ms_length = dash ? (size_t)(dash - text.data) : text.length;
    uint64_t ms, sequence = default_sequence;
    if (!parse_part(bytes_head(text, ms_length), &ms) ||
        (dash && !parse_part(bytes_slice(text, ms_length + 1, text.length), &sequence)))
        return false;
    *id = stream_id_of(ms, sequence);
    return true;
}
