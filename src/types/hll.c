/* The header is "HYLL", the encoding, three unused bytes, and the count, whose top bit says that it is stale.
 *
 * A run is 00xxxxxx for up to 64 zeros, 01xxxxxx xxxxxxxx for up to 16,384, or 1vvvvvxx for up to four
 * registers of a rank up to 32. Each number is stored less one. */
#include "types/hll.h"

#include "base/bits.h"

#include <math.h>

enum {
    ENCODING_AT = 4,
    COUNT_AT = 8,
    DENSE = 0,
    SPARSE = 1,

    INDEX_BITS = 14,
    RANK_BITS = 6,
    MAX_RANK = 64 - INDEX_BITS + 1,
    RANKS = 1 << RANK_BITS,

    SHORT_ZEROS = 64,
    MAX_RUN_RANK = 32,
    MAX_RUN_LENGTH = 4,
    /* With two bytes for each register. */
    MAX_SPARSE_SIZE = HLL_HEADER_SIZE + 2 * HLL_REGISTERS,
    /* How many runs Redis tries to join after a change. Doing the same gives the same bytes. */
    JOIN_STEPS = 5,
};

typedef uint8_t ranks __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));

#define EACH_BYTE(byte) (0x0101010101010101U * (byte))

static ALWAYS_INLINE bool has_header(struct bytes text, char encoding)
{
    return text.length >= HLL_HEADER_SIZE && text.data[ENCODING_AT] == encoding &&
           memcmp(text.data, "HYLL", 4) == 0;
}

bool hll_is_sketch(struct bytes text)
{
    return has_header(text, SPARSE) || (has_header(text, DENSE) && text.length == HLL_DENSE_SIZE);
}

bool hll_is_elastic(struct bytes text)
{
    return has_header(text, SPARSE) && text.length <= MAX_SPARSE_SIZE;
}

bool hll_is_dense(struct bytes sketch)
{
    return sketch.data[ENCODING_AT] == DENSE;
}

struct bytes hll_empty(void)
{
    return BYTES("HYLL\1\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff");
}

/* Austin Appleby's MurmurHash64A, with Redis's seed. */
static ALWAYS_INLINE uint64_t murmur(struct bytes bytes)
{
    const uint64_t factor = 0xc6a4a7935bd1e995U;
    uint64_t hash = 0xadc83b19U ^ bytes.length * factor;
    for (; bytes.length >= 8; bytes = bytes_slice(bytes, 8, bytes.length)) {
        uint64_t word = load_u64(bytes.data) * factor;
        hash = (hash ^ (word ^ word >> 47) * factor) * factor;
    }
    if (bytes.length > 0)
        hash = (hash ^ bytes_to_word(bytes)) * factor;
    hash = (hash ^ hash >> 47) * factor;
    return hash ^ hash >> 47;
}

struct hll_vote hll_vote_of(struct bytes element)
{
    uint64_t hash = murmur(element);
    return (struct hll_vote){hash % HLL_REGISTERS,
                             1 + bits_lowest(hash >> INDEX_BITS | (uint64_t)1 << (MAX_RANK - 1))};
}

struct run {
    unsigned rank, length;
    size_t size; /* 0 if it is cut short */
};

static ALWAYS_INLINE struct run read_run(const char *at, const char *end)
{
    unsigned first = at < end ? (uint8_t)*at : 0x40;
    if (first >> 6 == 1)
        return end - at < 2 ? (struct run){0} : (struct run){0, ((first & 63) << 8 | (uint8_t)at[1]) + 1, 2};
    unsigned has_rank = 0 - (first >> 7);
    return (struct run){has_rank & ((first >> 2 & 31) + 1), (first & 63 & ~(has_rank & 60)) + 1, 1};
}

/* Writes nothing for a length of 0. */
static char *write_run(char *to, unsigned rank, unsigned length)
{
    if (length == 0)
        return to;
    if (rank == 0 && length > SHORT_ZEROS)
        *to++ = (char)(0x40 | (length - 1) >> 8);
    *to = (char)((rank ? 0x80 | (rank - 1) << 2 : 0) | (length - 1));
    return to + 1;
}

static ALWAYS_INLINE unsigned sum_of_bytes(uint64_t word)
{
    uint64_t pairs = (word & 0x00ff00ff00ff00ffU) + (word >> 8 & 0x00ff00ff00ff00ffU);
    return (unsigned)(pairs * 0x0001000100010001U >> 48);
}

/* The whole runs among eight bytes, taken together, with no branch on their kinds. Sets `last_size`. */
static ALWAYS_INLINE struct run read_runs(uint64_t word, size_t *last_size)
{
    /* A run's second byte may look like a first one, so in a row of such bytes only every other is. */
    uint64_t alike = (~word >> 7 & word >> 6) & EACH_BYTE(1), firsts = alike & ~(alike << 8);
    uint64_t twice = alike & alike << 8;
    firsts |= firsts << 16 & twice;
    firsts |= firsts << 32 & twice & twice << 16;
    uint64_t seconds = firsts << 8, is_cut = firsts >> 56;
    uint64_t singles = EACH_BYTE(1) & ~(firsts | seconds);

    uint64_t low = word & ((singles * 63 & ~((word >> 7 & singles) * 60)) | seconds * 255);
    uint64_t high = word & (seconds >> 8) * 63;
    *last_size = 1 + (seconds >> (56 - 8 * is_cut) & 1);
    return (struct run){0, sum_of_bytes(low) + (sum_of_bytes(high) << 8) + bits_count(singles | seconds),
                        8 - is_cut};
}

/* Passes over the runs that end before the register, and makes its index one within the next. Sets `previous`
 * to the last that it passed. */
static ALWAYS_INLINE const char *find_run(const char *at, const char *end, unsigned *index,
                                          const char **previous)
{
    struct run run;
    for (size_t last_size; end - at >= 8 && (run = read_runs(load_u64(at), &last_size)).length <= *index;) {
        *index -= run.length;
        at += run.size;
        *previous = at - last_size;
    }
    for (; (run = read_run(at, end)).size && run.length <= *index; at += run.size) {
        *index -= run.length;
        *previous = at;
    }
    return at;
}

/* Makes one run of two with the same rank, near the start. Returns the new end. */
static char *join_runs(char *at, char *end)
{
    for (unsigned step = 0; step < JOIN_STEPS && at < end; step++) {
        struct run run = read_run(at, end), next = read_run(at + 1, end);
        if (run.rank > 0 && next.rank == run.rank && run.length + next.length <= MAX_RUN_LENGTH) {
            write_run(at, run.rank, run.length + next.length);
            memmove(at + 1, at + 2, (size_t)(end-- - at - 2));
        } else {
            at += run.size;
        }
    }
    return end;
}

/* Leaves out the ends that stay as they were. */
static void narrow(struct hll_edit *edit, const char *old)
{
    size_t same = 0;
    while (MIN(edit->added, edit->removed) > 0 && edit->bytes[edit->added - 1] == old[edit->removed - 1]) {
        edit->added--;
        edit->removed--;
    }
    while (same < MIN(edit->added, edit->removed) && edit->bytes[same] == old[same])
        same++;
    edit->offset += same;
    edit->removed -= same;
    edit->added -= same;
    memmove(edit->bytes, edit->bytes + same, edit->added);
}

static NEVER_INLINE enum hll_plan plan_in_runs(struct bytes sketch, struct hll_vote vote, size_t max_size,
                                               struct hll_edit *edit)
{
    const char *start = sketch.data + HLL_HEADER_SIZE, *end = sketch.data + sketch.length;
    const char *at = find_run(start, end, &vote.index, &start);
    struct run run = read_run(at, end);
    if (run.size == 0 || !hll_is_elastic(sketch))
        return HLL_DAMAGED;
    if (run.rank >= vote.rank)
        return HLL_UNCHANGED;
    if (vote.rank > MAX_RUN_RANK)
        return HLL_OUTGROWN;

    char *split = bytes_copy(edit->bytes, (struct bytes){start, (size_t)(at - start)});
    char *to = write_run(write_run(split, run.rank, vote.index), vote.rank, 1);
    to = write_run(to, run.rank, run.length - vote.index - 1);
    size_t growth = (size_t)(to - split) - run.size;
    if ((size_t)(to - split) > run.size && sketch.length + growth > MIN(max_size, MAX_SPARSE_SIZE))
        return HLL_OUTGROWN;
    struct bytes following = {at + run.size, MIN((size_t)(end - at) - run.size, 2 * (size_t)JOIN_STEPS + 1)};
    edit->offset = (size_t)(start - sketch.data);
    edit->removed = (size_t)(following.data - start) + following.length;
    edit->added = (size_t)(join_runs(edit->bytes, bytes_copy(to, following)) - edit->bytes);
    narrow(edit, start);
    return HLL_EDIT;
}

enum hll_plan hll_plan_raise(struct bytes sketch, struct hll_vote vote, size_t max_sparse_size,
                             struct hll_edit *edit)
{
    if (!hll_is_dense(sketch))
        return plan_in_runs(sketch, vote, max_sparse_size, edit);
    size_t offset = hll_dense_offset(vote.index), shift = vote.index * RANK_BITS % 8;
    size_t size = shift + RANK_BITS > 8 ? 2 : 1;
    unsigned bits = (uint8_t)sketch.data[offset] | (unsigned)(uint8_t)sketch.data[offset + size - 1] << 8;
    if ((bits >> shift) % RANKS >= vote.rank)
        return HLL_UNCHANGED;
    *edit = (struct hll_edit){offset, size, size};
    save_u16(edit->bytes, (uint16_t)((bits & ~((RANKS - 1U) << shift)) | vote.rank << shift));
    return HLL_EDIT;
}

bool hll_cached_count(struct bytes sketch, uint64_t *count)
{
    *count = load_u64(sketch.data + COUNT_AT);
    return *count <= INT64_MAX;
}

struct hll_edit hll_plan_cache(uint64_t count)
{
    struct hll_edit edit = {COUNT_AT, sizeof count, sizeof count};
    save_u64(edit.bytes, count);
    return edit;
}

struct hll_edit hll_plan_staleness(struct bytes sketch)
{
    return (struct hll_edit){HLL_HEADER_SIZE - 1, 1, 1, {(char)(sketch.data[HLL_HEADER_SIZE - 1] | 0x80)}};
}

/* The two series of Otmar Ertl's estimator, in "New cardinality estimation algorithms for HyperLogLog
 * sketches" (2017). They correct for the share of registers that are empty, and for the share that are not
 * full. */

static double sigma(double share)
{
    double sum = share, before = 0;
    for (uint64_t weight = 1; sum != before && weight; weight *= 2) {
        before = sum;
        share *= share;
        sum += share * (double)weight;
    }
    return sum;
}

static double tau(double share)
{
    double sum = 1 - share, before = 0;
    for (int step = 1; sum != before && share > 0; step++) {
        before = sum;
        share = sqrt(share);
        sum -= ldexp((1 - share) * (1 - share), -step);
    }
    return share > 0 ? sum / 3 : 0;
}

/* From how many registers have each rank. */
static bool estimate(const unsigned tally[RANKS], uint64_t *count)
{
    const double registers = HLL_REGISTERS, alpha = 0.5 / M_LN2;
    double sum = registers * tau(1 - tally[MAX_RANK] / registers);
    for (unsigned rank = MAX_RANK - 1; rank > 0; rank--)
        sum = (sum + tally[rank]) / 2;
    sum += registers * sigma(tally[0] / registers);
    double result = round(alpha * registers * registers / sum);
    *count = result < 0x1p63 ? (uint64_t)result : 0;
    return result < 0x1p63;
}

/* Sketches have few different ranks, so it is faster to look for each, with vectors, than to tally one by
 * one. */
HOT_PATH bool hll_count_registers(const uint8_t registers[HLL_REGISTERS], uint64_t *count)
{
    enum {
        /* No more for each lane than a byte can count. */
        PART_SIZE = 128 * sizeof(ranks)
    };

    unsigned tally[RANKS] = {0};
    for (const uint8_t *part = registers; part < registers + HLL_REGISTERS; part += PART_SIZE) {
        for (unsigned rank = 0, left = PART_SIZE; left > 0; rank++) {
            ranks counts = {0};
#pragma GCC unroll 8
            for (size_t i = 0; i < PART_SIZE; i += sizeof(ranks))
                counts -= (ranks)(*(const ranks *)(part + i) == (uint8_t)rank);
            unsigned found = sum_of_bytes(((words)counts)[0]) + sum_of_bytes(((words)counts)[1]);
            tally[rank] += found;
            left -= found;
        }
    }
    return estimate(tally, count);
}

/* Sixteen registers, from the twelve bytes that hold them. */
static ALWAYS_INLINE ranks unpack(struct bytes dense, size_t first)
{
    typedef uint32_t quarters __attribute__((vector_size(sizeof(ranks))));
    /* The load ends with those bytes, so that none goes past the sketch. */
    ranks bytes = *(const ranks *)(dense.data + hll_dense_offset((unsigned)first) - 4);
    quarters four = (quarters)__builtin_shufflevector(bytes, bytes, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12,
                                                      13, 14, 14, 15);
    four = (four & 0x00000fff) | (four >> 4 & 0x0fff0000);
    return (ranks)((four & 0x003f003f) | (four << 2 & 0x3f003f00));
}

/* Writes two bytes past the end. */
static void pack(char *to, const uint8_t registers[HLL_REGISTERS])
{
    for (size_t i = 0; i < HLL_REGISTERS; i += sizeof(words), to += 12) {
        words two = *(const words *)(registers + i);
        two = (two & 0x003f003f003f003fU) | (two & 0x3f003f003f003f00U) >> 2;
        two = (two & 0x00000fff00000fffU) | (two & 0x0fff00000fff0000U) >> 4;
        two = (two & 0xffffff) | (two >> 32) << 24;
        save_u64(to, two[0]);
        save_u64(to + 6, two[1]);
    }
}

HOT_PATH bool hll_count(struct bytes sketch, uint64_t *count)
{
    if (hll_is_dense(sketch)) {
        uint8_t registers[HLL_REGISTERS];
#pragma GCC unroll 4
        for (size_t i = 0; i < HLL_REGISTERS; i += sizeof(ranks))
            *(ranks *)(registers + i) = unpack(sketch, i);
        return hll_count_registers(registers, count);
    }
    unsigned tally[RANKS] = {0}, index = 0;
    const char *at = sketch.data + HLL_HEADER_SIZE, *end = sketch.data + sketch.length;
    for (struct run run; index < HLL_REGISTERS && (run = read_run(at, end)).size; at += run.size) {
        tally[run.rank] += run.length;
        index += run.length;
    }
    return at == end && index == HLL_REGISTERS && estimate(tally, count);
}

HOT_PATH bool hll_merge(uint8_t registers[HLL_REGISTERS], struct bytes sketch)
{
    if (hll_is_dense(sketch)) {
#pragma GCC unroll 4
        for (size_t i = 0; i < HLL_REGISTERS; i += sizeof(ranks)) {
            ranks own = unpack(sketch, i), held = *(ranks *)(registers + i), higher = (ranks)(own > held);
            *(ranks *)(registers + i) = (own & higher) | (held & ~higher);
        }
        return true;
    }
    size_t index = 0;
    const char *at = sketch.data + HLL_HEADER_SIZE, *end = sketch.data + sketch.length;
    for (struct run run; (run = read_run(at, end)).size && index + run.length <= HLL_REGISTERS;
         at += run.size) {
        /* Most runs that have a rank are of one register, and which have one cannot be predicted. */
        registers[index] = (uint8_t)MAX(registers[index], run.rank);
        for (size_t i = 1; UNLIKELY(i < (run.length & (0 - (unsigned)(run.rank > 0)))); i++)
            registers[index + i] = (uint8_t)MAX(registers[index + i], run.rank);
        index += run.length;
    }
    return at == end && index == HLL_REGISTERS;
}

/* Returns their end, or NULL if a rank is too high, or if they would end past `limit`. */
static char *write_runs(char *to, const char *limit, const uint8_t registers[HLL_REGISTERS])
{
    for (size_t first = 0, end = 0; first < HLL_REGISTERS; first = end) {
        unsigned rank = registers[first];
        while (rank == 0 && end + 8 <= HLL_REGISTERS && load_u64(registers + end) == 0)
            end += 8;
        while (end < HLL_REGISTERS && registers[end] == rank && (rank == 0 || end - first < MAX_RUN_LENGTH))
            end++;
        to = write_run(to, rank, (unsigned)(end - first));
        if (rank > MAX_RUN_RANK || to > limit)
            return NULL;
    }
    return to;
}

struct bytes hll_encode(char room[HLL_MAX_SIZE], struct bytes old, const uint8_t registers[HLL_REGISTERS],
                        size_t max_sparse_size)
{
    memcpy(room, old.data, HLL_HEADER_SIZE);
    room[HLL_HEADER_SIZE - 1] = hll_plan_staleness(old).bytes[0];
    char *end = write_runs(room + HLL_HEADER_SIZE, room + MIN(max_sparse_size, HLL_MAX_SIZE), registers);
    room[ENCODING_AT] = end ? SPARSE : DENSE;
    if (end)
        return (struct bytes){room, (size_t)(end - room)};
    pack(room + HLL_HEADER_SIZE, registers);
    return (struct bytes){room, HLL_DENSE_SIZE};
}
