#include "table/lexicon.h"

#include "grid/byte_grid.h"
#include "table/table.h"
#include "types/hll.h"

enum {
    CODING_COLUMN = 0,
    PAGE_SIZE = 64 * 1024,

    /* A first dictionary is made early, and the second from enough texts to last. */
    FIRST_SAMPLE_BYTES = 64 * 1024,
    FULL_SAMPLE_BYTES = 1000 * 1000,
    LASTING_DICTIONARY = 2,
    /* Each sample has a length to keep as well. */
    SHORTEST_SAMPLE = 8,
    /* Later ones are tried when a window of texts shrinks this much less than usual. Each vain try doubles
     * the window. */
    DRIFT_PERCENT = 15,
    FIRST_WINDOW_BYTES = 4 * 1024 * 1024,

    RECODE_STEP_ROWS = 16,
};

static const uint64_t LONGEST_WINDOW_BYTES = 4 * GIB;

struct lexicon *lexicon_create(struct coder *coder, struct sheet *sheet)
{
    struct lexicon *lexicon = memory_allocate(sizeof *lexicon);
    *lexicon = (struct lexicon){coder, sheet, .wanted_bytes = FIRST_SAMPLE_BYTES};
    return lexicon;
}

void text_samples_free(struct text_samples *samples)
{
    buffer_free(&samples->texts);
    VECTOR_FREE(&samples->lengths);
    samples->coded_bytes = 0;
}

void lexicon_free(struct lexicon *lexicon)
{
    if (!lexicon)
        return;
    struct coder *coder = lexicon->coder;
    chain_exclude(&coder->untrained, &lexicon->in_untrained);
    chain_exclude(&coder->outdated, &lexicon->in_outdated);
    if (coder->in_training == lexicon)
        coder->in_training = NULL;
    for (size_t i = 0; i < lexicon->dictionaries.count; i++)
        dictionary_free(&lexicon->dictionaries.items[i]);
    VECTOR_FREE(&lexicon->dictionaries);
    text_samples_free(&lexicon->samples);
    memory_free(lexicon);
}

static void take_sample(struct lexicon *lexicon, struct bytes text, size_t coded_length)
{
    struct text_samples *samples = &lexicon->samples;
    if (text.length < SHORTEST_SAMPLE)
        return;
    buffer_append(&samples->texts, text);
    VECTOR_PUSH(&samples->lengths, text.length);
    samples->coded_bytes += coded_length;
    if (samples->texts.length >= lexicon->wanted_bytes) {
        lexicon->wanted_bytes = 0;
        chain_append(&lexicon->coder->untrained, &lexicon->in_untrained);
    }
}

static void watch(struct lexicon *lexicon, size_t length, size_t coded_length)
{
    lexicon->watched_bytes += length;
    lexicon->watched_coded_bytes += coded_length;
    if (lexicon->watched_bytes <= lexicon->window_bytes)
        return;
    size_t count = lexicon->dictionaries.count;
    uint64_t permille = lexicon->watched_coded_bytes * 1000 / lexicon->watched_bytes;
    bool drifts = permille * 100 > (uint64_t)lexicon->usual_permille * (100 + DRIFT_PERCENT);
    if (count < LASTING_DICTIONARY || (drifts && count < LEXICON_MAX_DICTIONARIES))
        lexicon->wanted_bytes = FULL_SAMPLE_BYTES;
    lexicon->watched_bytes = lexicon->watched_coded_bytes = 0;
}

static void code(const struct lexicon *lexicon, struct bytes text, struct coded_text *coded)
{
    size_t count = lexicon->dictionaries.count;
    struct bytes compressed = {0};
    if (count > 0 && text.length >= SHORTEST_SAMPLE)
        compressed = dictionary_compress(&lexicon->dictionaries.items[count - 1], &lexicon->coder->compressor,
                                         text, coded->room);
    coded->coding = (int64_t)(2 * count + (compressed.data != NULL));
    coded->bytes = compressed.data ? compressed
                                   : (struct bytes){memcpy(coded->room, text.data, text.length), text.length};
}

bool lexicon_code(struct lexicon *lexicon, struct bytes text, struct coded_text *coded)
{
    if (text.length > TEXT_MAX_LENGTH || hll_is_sketch(text))
        return false;
    code(lexicon, text, coded);
    if (lexicon->wanted_bytes > 0)
        take_sample(lexicon, text, coded->bytes.length);
    else if (!chain_holds(&lexicon->coder->untrained, &lexicon->in_untrained) &&
             lexicon->coder->in_training != lexicon)
        watch(lexicon, text.length, coded->bytes.length);
    return coded->bytes.length <= BYTE_CELL_MAX_SIZE;
}

void lexicon_write(struct lexicon *lexicon, struct grid_place place, const struct coded_text *coded)
{
    grid_set(&lexicon->sheet->grid, place, CODING_COLUMN, coded->coding);
    grid_set_bytes(&lexicon->sheet->grid, place, coded->bytes);
}

struct bytes lexicon_read(const struct lexicon *lexicon, const struct block *block, unsigned row,
                          char room[TEXT_MAX_LENGTH])
{
    int64_t coding = 0;
    block_get(block, row, CODING_COLUMN, &coding);
    struct bytes bytes = block_bytes(block, row);
    if (coding % 2 == 0)
        return (struct bytes){memcpy(room, bytes.data, bytes.length), bytes.length};
    ASSERT((uint64_t)coding / 2 - 1 < lexicon->dictionaries.count);
    return dictionary_expand(&lexicon->dictionaries.items[coding / 2 - 1], &lexicon->coder->decompressor,
                             bytes, room);
}

struct bytes lexicon_lend(const struct lexicon *lexicon, const struct block *block, unsigned row)
{
    struct coder *coder = lexicon->coder;
    if (coder->pages.count == 0 || PAGE_SIZE - coder->page_used < TEXT_MAX_LENGTH + BULK_PADDING) {
        VECTOR_PUSH(&coder->pages, memory_allocate(PAGE_SIZE));
        coder->page_used = 0;
    }
    struct bytes text =
        lexicon_read(lexicon, block, row, coder->pages.items[coder->pages.count - 1] + coder->page_used);
    coder->page_used += text.length;
    return text;
}

bool lexicon_accepts(const struct lexicon *lexicon, const struct block *block)
{
    uint64_t all = bits_mask(block->rows);
    struct cells codings;
    block_cells(block, CODING_COLUMN, &codings);
    if (codings.present != all || !block_has_bytes(block) ||
        block_rows_with(block, 1 << BLOCK_BYTE_COLUMN) != all)
        return false;
    for (unsigned row = 0; row < block->rows; row++) {
        if (codings.values[row] == 1 || (uint64_t)codings.values[row] / 2 > lexicon->dictionaries.count)
            return false;
    }
    return true;
}

static void start_watching(struct lexicon *lexicon, unsigned usual_permille)
{
    lexicon->usual_permille = usual_permille;
    lexicon->window_bytes = MAX(lexicon->window_bytes, FIRST_WINDOW_BYTES);
    lexicon->wanted_bytes = 0;
}

void lexicon_add(struct lexicon *lexicon, struct dictionary dictionary)
{
    size_t count = lexicon->dictionaries.count;
    ASSERT(count < LEXICON_MAX_DICTIONARIES);
    if (count > 0)
        dictionary_retire(&lexicon->dictionaries.items[count - 1]);
    VECTOR_PUSH(&lexicon->dictionaries, dictionary);
    start_watching(lexicon, dictionary.permille);
    if (count + 1 < LASTING_DICTIONARY)
        lexicon->wanted_bytes = FULL_SAMPLE_BYTES;
    if (count < LASTING_DICTIONARY) {
        lexicon->recoding = (struct cursor){0};
        chain_include(&lexicon->coder->outdated, &lexicon->in_outdated);
    }
}

void lexicon_keep(struct lexicon *lexicon, unsigned permille)
{
    lexicon->window_bytes = MIN(2 * lexicon->window_bytes, LONGEST_WINDOW_BYTES);
    start_watching(lexicon, permille);
}

size_t lexicon_bytes(const struct lexicon *lexicon)
{
    size_t bytes = lexicon->samples.texts.capacity + lexicon->samples.lengths.capacity * sizeof(size_t);
    for (size_t i = 0; i < lexicon->dictionaries.count; i++)
        bytes += dictionary_memory(&lexicon->dictionaries.items[i]);
    return bytes;
}

static void recode(struct lexicon *lexicon, uint64_t id)
{
    struct grid_place place;
    grid_find(&lexicon->sheet->grid, id, &place);
    char room[TEXT_MAX_LENGTH];
    struct coded_text coded;
    code(lexicon, lexicon_read(lexicon, *place.slot, place.row, room), &coded);
    if (coded.bytes.length <= block_bytes(*place.slot, place.row).length)
        lexicon_write(lexicon, place, &coded);
}

bool coder_recode_some(struct coder *coder)
{
    struct lexicon *lexicon = LINK_OWNER(coder->outdated.first, struct lexicon, in_outdated);
    if (!lexicon)
        return false;
    unsigned row;
    const struct block *block = grid_next(&lexicon->sheet->grid, &lexicon->recoding, &row);
    if (!block) {
        chain_remove(&coder->outdated, &lexicon->in_outdated);
        return true;
    }

    struct cells codings;
    block_cells(block, CODING_COLUMN, &codings);
    uint64_t ids[RECODE_STEP_ROWS];
    size_t count = 0, good = MIN(lexicon->dictionaries.count, LASTING_DICTIONARY);
    for (; row < block->rows && count < RECODE_STEP_ROWS; row++) {
        if ((uint64_t)codings.values[row] / 2 < good)
            ids[count++] = block_id(block, row);
    }
    if (row < block->rows)
        lexicon->recoding = (struct cursor){block_id(block, row)};
    for (size_t i = 0; i < count; i++)
        recode(lexicon, ids[i]);
    return true;
}

void coder_release(struct coder *coder)
{
    while (coder->pages.count > 1)
        memory_free(coder->pages.items[--coder->pages.count]);
    coder->page_used = 0;
}

void coder_free(struct coder *coder)
{
    for (size_t i = 0; i < coder->pages.count; i++)
        memory_free(coder->pages.items[i]);
    VECTOR_FREE(&coder->pages);
    ZSTD_freeCCtx(coder->compressor);
    ZSTD_freeDCtx(coder->decompressor);
}
