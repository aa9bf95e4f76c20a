/* An engine's file, as bytes. The build seals it: it puts a digest of all that gets loaded in place of the
 * linker's build id. So one number names a build and reveals damage to it, and survives `strip`. Any thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <elf.h>

MUST_USE bool image_read(const char *path, struct buffer *image, struct failure *failure);

/* Works out the digest, and the offset at which the image keeps it, most significant byte first. */
MUST_USE bool image_digest(struct bytes image, uint64_t *digest, size_t *seal_at, struct failure *failure);

/* Whether the image is whole and as it was sealed. */
MUST_USE bool image_check(struct bytes image, struct failure *failure);

/* Finds the build id in the contents of a PT_NOTE segment. NULL if it has none of a seal's size. */
const char *image_find_seal(struct bytes notes);

static inline uint64_t image_seal_value(const char *seal)
{
    return __builtin_bswap64(load_u64(seal));
}
