#include "base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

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
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t length = bytes.length;
    if (length >= 8)
        return load_u64(data + length - 8) >> 1 >> (63 - 8 * (length % 8));
    if (length >= 4)
        return load_u32(data) | (uint64_t)load_u32(data + length - 4) << 8 * (length - 4);
    if (length == 0)
        return 0;
    return data[0] | (uint64_t)data[length / 2] << 8 * (length / 2) |
           (uint64_t)data[length - 1] << 8 * (length - 1);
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
