#include "grid/sieve.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

static ALWAYS_INLINE uint64_t rows_of_class(const struct column *column, unsigned class)
{
    return (class & 1 ? column->low_plane : ~column->low_plane) &
           (class & 2 ? column->high_plane : ~column->high_plane);
}

static ALWAYS_INLINE int64_t value_of(const struct column *column, unsigned row)
{
    unsigned width = column_width(column, column_class(column, row));
    return column_value(column, bits_read(column->codes, column_bits(column, bits_below(row)), width));
}

#ifdef __x86_64__

#define AVX2 __attribute__((target("avx2")))

enum {
    /* Fewer are read faster one by one. */
    FEWEST_VECTOR_ROWS = 10,
    WIDEST_VECTOR_CODE = 32,
};

static ALWAYS_INLINE bool suits_vectors(const struct column *column, uint64_t rows)
{
    return bits_count(rows) >= FEWEST_VECTOR_ROWS && column_width(column, 3) <= WIDEST_VECTOR_CODE &&
           processor_has_avx2;
}

/* A byte of all ones for each set bit. */
static AVX2 ALWAYS_INLINE __m256i spread(uint32_t bits)
{
    const int64_t each = 0x0101010101010101;
    __m256i bytes =
        _mm256_shuffle_epi8(_mm256_set1_epi32((int)bits), _mm256_setr_epi64x(0, each, 2 * each, 3 * each));
    __m256i places = _mm256_set1_epi64x((int64_t)0x8040201008040201U);
    return _mm256_cmpeq_epi8(bytes & places, places);
}

/* The width of each row's code, and where it starts among those of its eight rows. */
static AVX2 ALWAYS_INLINE void locate_codes(const struct column *column, uint8_t widths[BLOCK_ROWS],
                                            uint8_t starts[BLOCK_ROWS])
{
    __m256i by_class = _mm256_set1_epi32(
        (int)(column_width(column, 1) << 8 | column_width(column, 2) << 16 | column_width(column, 3) << 24));
    for (unsigned row = 0; row < BLOCK_ROWS; row += 32) {
        __m256i classes = (spread((uint32_t)(column->low_plane >> row)) & _mm256_set1_epi8(1)) |
                          (spread((uint32_t)(column->high_plane >> row)) & _mm256_set1_epi8(2));
        __m256i own = _mm256_shuffle_epi8(by_class, classes), sums = _mm256_slli_epi64(own, 8);
        UNROLL for (int shift = 8; shift < 64; shift *= 2) sums =
            _mm256_add_epi8(sums, _mm256_slli_epi64(sums, shift));
        _mm256_storeu_si256((__m256i *)(widths + row), own);
        _mm256_storeu_si256((__m256i *)(starts + row), sums);
    }
}

/* Loads only the words that start within `size` bytes, and picks one of them for each lane. */
static AVX2 ALWAYS_INLINE __m256i pick_words(const uint8_t *from, int size, __m256i indexes)
{
    __m256i wanted =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(size), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return _mm256_permutevar8x32_epi32(_mm256_maskload_epi32((const int *)from, wanted), indexes);
}

static AVX2 ALWAYS_INLINE __m256i widen_bytes(const uint8_t bytes[8])
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
}

/* The values of all rows, eight at a time. */
static AVX2 void unpack_by_vectors(const struct column *column, int64_t values[BLOCK_ROWS])
{
    uint8_t widths[BLOCK_ROWS], starts[BLOCK_ROWS];
    locate_codes(column, widths, starts);
    bool based = column->format & COLUMN_BASED;
    __m256i base = _mm256_set1_epi64x(column_value(column, 0)), one = _mm256_set1_epi64x(1);
    int size = (int)bits_to_bytes(column_bits(column, UINT64_MAX));
    const uint8_t *codes = column->codes;

    for (unsigned row = 0, at = 0; row < BLOCK_ROWS; at += starts[row + 7] + widths[row + 7], row += 8) {
        __m256i bit = _mm256_add_epi32(widen_bytes(starts + row), _mm256_set1_epi32((int)at % 8));
        __m256i word = _mm256_srli_epi32(bit, 5), shift = bit & _mm256_set1_epi32(31);
        int left = size - (int)at / 8;
        __m256i both = _mm256_srlv_epi32(pick_words(codes + at / 8, left, word), shift) |
                       _mm256_sllv_epi32(pick_words(codes + at / 8 + 4, left - 4, word),
                                         _mm256_sub_epi32(_mm256_set1_epi32(32), shift));
        __m256i eight = both & ~_mm256_sllv_epi32(_mm256_set1_epi32(-1), widen_bytes(widths + row));
        __m128i halves[] = {_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1)};
        UNROLL for (size_t half = 0; half < 2; half++)
        {
            __m256i four = _mm256_cvtepu32_epi64(halves[half]);
            if (based)
                four = _mm256_add_epi64(_mm256_srli_epi64(four, 1) ^ -(four & one), base);
            _mm256_storeu_si256((__m256i *)(values + row + 4 * half), four);
        }
    }
}

static AVX2 uint64_t sift_by_vectors(const struct column *column, int64_t low, int64_t high)
{
    int64_t values[BLOCK_ROWS];
    unpack_by_vectors(column, values);
    uint64_t failed = 0;
    UNROLL for (unsigned row = 0; row < BLOCK_ROWS; row += 4)
    {
        __m256i four = _mm256_loadu_si256((const __m256i *)(values + row));
        __m256i outside = _mm256_cmpgt_epi64(_mm256_set1_epi64x(low), four) |
                          _mm256_cmpgt_epi64(four, _mm256_set1_epi64x(high));
        failed |= (uint64_t)_mm256_movemask_pd(_mm256_castsi256_pd(outside)) << row;
    }
    return ~failed;
}

#endif

/* Ranges are a start and a length less one, modulo 2^64, as the codes are. */
HOT_PATH uint64_t sieve_between(const struct block *block, unsigned index, uint64_t rows, int64_t low,
                                int64_t high)
{
    if (!block_has_column(block, index))
        return 0;
    struct column column = block_column(block, index);
    uint64_t span = (uint64_t)high - (uint64_t)low, passed = 0, unsure = 0;
    UNROLL for (unsigned class = 1; class <= 3; class += 1)
    {
        uint64_t reach = bits_mask(column_width(&column, class));
        uint64_t least = column.format & COLUMN_BASED ? (uint64_t)column_value(&column, reach) : 0;
        uint64_t offset = least - (uint64_t)low, members = rows_of_class(&column, class) & rows;
        bool inside = (offset <= span) & (reach <= span - offset),
             outside = (offset > span) & (reach <= ~offset);
        passed |= members & (0 - (uint64_t)inside);
        unsure |= members & ((uint64_t)(inside | outside) - 1);
    }
#ifdef __x86_64__
    if (suits_vectors(&column, unsure))
        return passed | (unsure & sift_by_vectors(&column, low, high));
#endif
    for (; unsure; unsure &= unsure - 1) {
        unsigned row = bits_lowest(unsure);
        passed |= (uint64_t)((uint64_t)value_of(&column, row) - (uint64_t)low <= span) << row;
    }
    return passed;
}

HOT_PATH void sieve_values(const struct block *block, unsigned index, uint64_t rows,
                           int64_t values[BLOCK_ROWS])
{
    struct column column = block_column(block, index);
#ifdef __x86_64__
    if (suits_vectors(&column, rows)) {
        unpack_by_vectors(&column, values);
        return;
    }
#endif
    for (; rows; rows &= rows - 1)
        values[bits_lowest(rows)] = value_of(&column, bits_lowest(rows));
}
