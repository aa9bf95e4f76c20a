#include "cli/decoder.h"

#include "base/memory.h"
#include "cli/report.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    CHUNK_BYTES = 512 * KIB
};

struct decoder {
    const char *path, *encoding;
    FILE *file;
    iconv_t converter; /* NULL for "binary" */
    bool is_utf8;
    uint64_t size, bytes_read;
    uint64_t line_feeds, carriage_returns; /* the larger count is that of the lines, whatever ends them */
    size_t raw_length;
    char raw[CHUNK_BYTES], text[CHUNK_BYTES];
};

struct decoder *decoder_open(const char *path, const char *encoding)
{
    struct decoder *decoder = memory_allocate_zeroed(sizeof *decoder);
    decoder->path = path;
    decoder->encoding = encoding;
    decoder->is_utf8 = bytes_is(bytes_of(encoding), "utf-8");
    if (!bytes_is(bytes_of(encoding), "binary")) {
        decoder->converter = iconv_open("UTF-8", encoding);
        if (decoder->converter == (iconv_t)-1)
            fail_usage("%s is not an encoding; iconv --list names them", show(bytes_of(encoding)).text);
    }

    struct stat status;
    decoder->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!decoder->file || fstat(fileno(decoder->file), &status) != 0)
        fail("cannot read %s: %s", path, strerror(errno));
    decoder->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return decoder;
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->converter)
        iconv_close(decoder->converter);
    fclose(decoder->file);
    memory_free(decoder);
}

static uint64_t count_byte(struct bytes text, char byte)
{
    uint64_t count = 0;
    const char *end = text.data + text.length;
    for (const char *at = text.data; (at = memchr(at, byte, (size_t)(end - at))); at++)
        count++;
    return count;
}

static struct bytes counted(struct decoder *decoder, struct bytes text)
{
    decoder->line_feeds += count_byte(text, '\n');
    decoder->carriage_returns += count_byte(text, '\r');
    return text;
}

/* Of a whole chunk, which a compiler can then look at many bytes at a time. */
static bool is_ascii(const char chunk[CHUNK_BYTES])
{
    uint8_t all = 0;
    for (size_t i = 0; i < CHUNK_BYTES; i++)
        all |= (uint8_t)chunk[i];
    return all < 0x80;
}

static struct bytes convert(struct decoder *decoder)
{
    char *from = decoder->raw, *to = decoder->text;
    size_t room = sizeof decoder->text;
    /* Without input, iconv gives up a last character that it held back. */
    char **input = decoder->raw_length > 0 ? &from : NULL;
    bool stopped = iconv(decoder->converter, input, &decoder->raw_length, &to, &room) == (size_t)-1;
    /* A character that the chunk's end cuts short is a fault only if nothing follows. */
    bool invalid = stopped && (errno == EILSEQ || (errno == EINVAL && feof(decoder->file)));

    struct bytes text = counted(decoder, (struct bytes){decoder->text, (size_t)(to - decoder->text)});
    if (invalid)
        fail("line %" PRIu64 " is not valid %s; name the file's encoding with --encoding, such as GB18030, "
             "UTF-16 or WINDOWS-1252, or take its bytes as they are with --encoding binary",
             MAX(decoder->line_feeds, decoder->carriage_returns) + 1, decoder->encoding);

    memmove(decoder->raw, from, decoder->raw_length);
    return text;
}

struct bytes decoder_read(struct decoder *decoder)
{
    bool first = decoder->bytes_read == 0;
    size_t got =
        fread(decoder->raw + decoder->raw_length, 1, CHUNK_BYTES - decoder->raw_length, decoder->file);
    if (ferror(decoder->file))
        fail("cannot read %s: %s", decoder->path, strerror(errno));
    decoder->bytes_read += got;
    if (!decoder->converter)
        return (struct bytes){decoder->raw, got};

    if (decoder->is_utf8 && got == CHUNK_BYTES && is_ascii(decoder->raw))
        return counted(decoder, (struct bytes){decoder->raw, got});
    decoder->raw_length += got;
    struct bytes text = convert(decoder), order_mark = BYTES("\ufeff");
    if (first && bytes_equal(bytes_head(text, order_mark.length), order_mark))
        return bytes_slice(text, order_mark.length, text.length);
    return text;
}

double decoder_fraction(const struct decoder *decoder)
{
    return decoder->size ? (double)decoder->bytes_read / (double)decoder->size : -1;
}
