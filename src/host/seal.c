/* seal-engine FILE: the step of the build that follows the linking of an engine. See image.h. */
#include "host/image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool write_seal(const char *path, uint64_t digest, size_t seal_at, struct failure *failure)
{
    uint64_t seal = __builtin_bswap64(digest);
    int fd = open(path, O_WRONLY);
    return (fd >= 0 && pwrite(fd, &seal, sizeof seal, (off_t)seal_at) == sizeof seal && close(fd) == 0) ||
           failure_set_errno(failure, errno, "it cannot be written");
}

int main(int argc, char **argv)
{
    ASSERT(argc == 2);
    struct buffer image = {0};
    struct failure failure;
    uint64_t digest;
    size_t seal_at;
    bool sealed = image_read(argv[1], &image, &failure) &&
                  image_digest(buffer_bytes(&image), &digest, &seal_at, &failure) &&
                  write_seal(argv[1], digest, seal_at, &failure);
    if (!sealed)
        fprintf(stderr, "%s cannot be sealed: %s\n", argv[1], failure.message);
    buffer_free(&image);
    return !sealed;
}
