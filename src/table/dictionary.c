#include "table/dictionary.h"

#include "base/memory.h"

enum {
    /* On short texts the next level takes a fifth longer to save a fiftieth, and the one below loses an
     * eighth. */
    LEVEL = 2,
    FRAME_HEADER_SIZE = 6,
    HEADERS_SIZE = FRAME_HEADER_SIZE + 3,
    LAST_COMPRESSED_BLOCK = 5,
};

/* The magic number; no optional fields; a window of 128 KB. */
static const char FRAME_HEADER[FRAME_HEADER_SIZE] = {'\x28', '\xb5', '\x2f', '\xfd', 0, 7 << 3};

static uint32_t block_header(size_t size)
{
    return (uint32_t)size << 3 | LAST_COMPRESSED_BLOCK;
}

bool dictionary_load(struct dictionary *dictionary, struct bytes bytes, unsigned permille)
{
    *dictionary = (struct dictionary){{bytes_duplicate(bytes), bytes.length},
                                      permille,
                                      ZSTD_createDDict(bytes.data, bytes.length),
                                      ZSTD_createCDict(bytes.data, bytes.length, LEVEL)};
    bool valid = dictionary->for_reading && dictionary->for_writing;
    if (!valid)
        dictionary_free(dictionary);
    return valid;
}

void dictionary_retire(struct dictionary *dictionary)
{
    ZSTD_freeCDict(dictionary->for_writing);
    dictionary->for_writing = NULL;
}

void dictionary_free(struct dictionary *dictionary)
{
    dictionary_retire(dictionary);
    ZSTD_freeDDict(dictionary->for_reading);
    memory_free((char *)dictionary->bytes.data);
    *dictionary = (struct dictionary){0};
}

size_t dictionary_memory(const struct dictionary *dictionary)
{
    return dictionary->bytes.length + ZSTD_sizeof_DDict(dictionary->for_reading) +
           ZSTD_sizeof_CDict(dictionary->for_writing);
}

struct bytes dictionary_compress(const struct dictionary *dictionary, ZSTD_CCtx **context, struct bytes text,
                                 char room[TEXT_ROOM_SIZE])
{
    if (!*context) {
        *context = ZSTD_createCCtx();
        ASSERT(*context);
        ZSTD_CCtx_setParameter(*context, ZSTD_c_contentSizeFlag, 0);
        ZSTD_CCtx_setParameter(*context, ZSTD_c_dictIDFlag, 0);
    }
    ZSTD_CCtx_refCDict(*context, dictionary->for_writing);
    size_t size = ZSTD_compress2(*context, room, TEXT_ROOM_SIZE, text.data, text.length);
    ASSERT(!ZSTD_isError(size) && size >= HEADERS_SIZE);
    size -= HEADERS_SIZE;
    bool shrank = size < text.length && load_u32(room + FRAME_HEADER_SIZE - 1) >> 8 == block_header(size);
    return shrank ? (struct bytes){room + HEADERS_SIZE, size} : (struct bytes){0};
}

struct bytes dictionary_expand(const struct dictionary *dictionary, ZSTD_DCtx **context,
                               struct bytes compressed, char room[TEXT_MAX_LENGTH])
{
    if (!*context)
        *context = ZSTD_createDCtx();
    ASSERT(*context && compressed.length < TEXT_MAX_LENGTH);
    char frame[HEADERS_SIZE + TEXT_MAX_LENGTH];
    memcpy(frame, FRAME_HEADER, FRAME_HEADER_SIZE);
    save_u32(frame + FRAME_HEADER_SIZE, block_header(compressed.length));
    bytes_copy(frame + HEADERS_SIZE, compressed);
    size_t length = ZSTD_decompress_usingDDict(*context, room, TEXT_MAX_LENGTH, frame,
                                               HEADERS_SIZE + compressed.length, dictionary->for_reading);
    ASSERT(!ZSTD_isError(length));
    return (struct bytes){room, length};
}
