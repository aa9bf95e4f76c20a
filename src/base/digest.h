/* Hashing. Any thread. */
#pragma once

#include "base/bytes.h"

/* Drawn by the host before any thread starts. */
extern EXPORTED uint64_t digest_secret[2];

/* SipHash-1-3 under that secret, for tables whose keys a client chooses. */
uint64_t digest_keyed(struct bytes bytes);

/* XXH3: the same everywhere and always, for checksums and wherever a chosen collision does no harm. */
uint64_t digest_plain(struct bytes bytes, uint64_t seed);
