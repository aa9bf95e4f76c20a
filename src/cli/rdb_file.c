#include "cli/rdb_file.h"

#include "cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

struct rdb_file rdb_file_open(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        fail("%s is not a regular file; an RDB file cannot come from a pipe or a folder", path);
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &status) != 0)
        fail("cannot read %s: %s", path, strerror(errno));
    return (struct rdb_file){path, fd, (uint64_t)status.st_size};
}

void rdb_file_feed(const struct rdb_file *file, struct rdb_reader *reader)
{
    progress_update(reader->received, (double)reader->received / (double)MAX(file->size, 1));
    if (!rdb_reader_fill(reader, file->fd))
        rdb_file_fail(file, reader);
}

void rdb_file_fail(const struct rdb_file *file, const struct rdb_reader *reader)
{
    fail("%s is refused: %s", file->path, reader->failure.message);
}
