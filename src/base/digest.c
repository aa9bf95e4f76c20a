#include "base/digest.h"

#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* the same, with the widest vectors that the processor has */
#else
#include <xxhash.h>
#endif

struct sip {
    uint64_t v0, v1, v2, v3;
};

static ALWAYS_INLINE uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static ALWAYS_INLINE void sip_round(struct sip *sip)
{
    sip->v0 += sip->v1;
    sip->v2 += sip->v3;
    sip->v1 = rotate(sip->v1, 13) ^ sip->v0;
    sip->v3 = rotate(sip->v3, 16) ^ sip->v2;
    sip->v2 += sip->v1;
    sip->v0 = rotate(sip->v0, 32) + sip->v3;
    sip->v1 = rotate(sip->v1, 17) ^ sip->v2;
    sip->v3 = rotate(sip->v3, 21) ^ sip->v0;
    sip->v2 = rotate(sip->v2, 32);
}

static ALWAYS_INLINE void sip_absorb(struct sip *sip, uint64_t word)
{
    sip->v3 ^= word;
    sip_round(sip);
    sip->v0 ^= word;
}

/* The last `length % 8` bytes, as a number. */
static ALWAYS_INLINE uint64_t tail_of(struct bytes bytes)
{
    if (bytes.length < 8)
        return bytes_to_word(bytes);
    return load_u64(bytes.data + bytes.length - 8) >> 1 >> (63 - 8 * (bytes.length % 8));
}

uint64_t digest_keyed(struct bytes bytes)
{
    struct sip sip = {digest_secret[0] ^ 0x736f6d6570736575U, digest_secret[1] ^ 0x646f72616e646f6dU,
                      digest_secret[0] ^ 0x6c7967656e657261U, digest_secret[1] ^ 0x7465646279746573U};
    for (size_t at = 0; at + 8 <= bytes.length; at += 8)
        sip_absorb(&sip, load_u64(bytes.data + at));
    sip_absorb(&sip, tail_of(bytes) | (uint64_t)bytes.length << 56);
    sip.v2 ^= 0xff;
    sip_round(&sip);
    sip_round(&sip);
    sip_round(&sip);
    return sip.v0 ^ sip.v1 ^ sip.v2 ^ sip.v3;
}

uint64_t digest_plain(struct bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.length, seed);
}
