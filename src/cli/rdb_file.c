#include "cli/rdb_file.h"

#include "base/disk.h"
#include "cli/rdb_export.h"
#include "cli/report.h"
#include "cli/temporary.h"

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

static void append(void *context, struct bytes part)
{
    struct rdb_file *file = context;
    int error = disk_write(file->fd, file->size, part);
    if (error)
        temporary_fail(error);
    file->size += part.length;
}

struct rdb_file rdb_file_fetch(char *uri)
{
    struct address source = address_default();
    /* REDISCLI_AUTH is the destination's. */
    source.password = NULL;
    address_set_uri(&source, uri);
    if (source.database != 0)
        fail_usage("all databases of a live source are imported, so its URI can name none");
    struct rdb_file file = {"the source's RDB file", temporary_open()};
    rdb_export_server(&source, append, &file);
    return file;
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
