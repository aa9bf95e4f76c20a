#include "base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int outcome(long result)
{
    return result < 0 ? errno : 0;
}

int disk_open_folder(const char *path, int *folder)
{
    return outcome(*folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

int disk_lock_folder(int folder)
{
    return outcome(flock(folder, LOCK_EX | LOCK_NB));
}

int disk_list(int folder, struct buffer *names)
{
    /* A descriptor of its own, since reading a folder moves the position. */
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return errno;
    for (const struct dirent *file; errno = 0, (file = readdir(listing));)
        buffer_append(names, (struct bytes){file->d_name, strlen(file->d_name) + 1});
    int error = errno;
    closedir(listing);
    return error;
}

int disk_open(int folder, const char *name, enum disk_access access, int *fd)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_UPDATE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC};
    return outcome(*fd = openat(folder, name, flags[access] | O_CLOEXEC | O_NOCTTY, 0640));
}

void disk_close(int fd)
{
    close(fd);
}

int disk_describe(int folder, const char *name, struct disk_facts *facts)
{
    struct stat status;
    if (fstatat(folder, name, &status, 0) < 0)
        return errno;
    facts->size = (uint64_t)status.st_size;
    return 0;
}

int disk_read(int fd, uint64_t offset, void *to, size_t size, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t count = pread(fd, (char *)to + *got, size - *got, (off_t)(offset + *got));
        if (count <= 0)
            return outcome(count);
        *got += (size_t)count;
    }
    return 0;
}

int disk_write(int fd, uint64_t offset, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t count = pwrite(fd, bytes.data + done, bytes.length - done, (off_t)(offset + done));
        if (count < 0)
            return errno;
        done += (size_t)count;
    }
    return 0;
}

int disk_reserve(int fd, uint64_t offset, uint64_t size)
{
    /* The kernel checks this limit only once the file grows. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
        return EFBIG;
    int error = outcome(fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size));
    return error == EOPNOTSUPP ? 0 : error;
}

int disk_truncate(int fd, uint64_t size)
{
    return outcome(ftruncate(fd, (off_t)size));
}

int disk_flush(int fd, uint64_t offset, uint64_t size)
{
    int error = outcome(sync_file_range(fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE));
    if (error || offset == 0)
        return error;
    error = outcome(sync_file_range(fd, 0, (off_t)offset, SYNC_FILE_RANGE_WAIT_BEFORE));
    disk_leave_behind(fd, offset);
    return error;
}

void disk_leave_behind(int fd, uint64_t offset)
{
    const uint64_t cached_size = 512 * MIB;
    if (offset > cached_size)
        posix_fadvise(fd, (off_t)cached_size, (off_t)(offset - cached_size), POSIX_FADV_DONTNEED);
}

int disk_sync(int fd)
{
    return outcome(fdatasync(fd));
}

int disk_sync_folder(int folder)
{
    return outcome(fsync(folder));
}

int disk_rename(int folder, const char *from, const char *to)
{
    return outcome(renameat(folder, from, folder, to));
}

int disk_remove(int folder, const char *name)
{
    return outcome(unlinkat(folder, name, 0));
}

int disk_open_subfolder(int folder, const char *name, enum disk_access access, int *subfolder)
{
    *subfolder = -1;
    if (access == DISK_CREATE && mkdirat(folder, name, 0750) < 0 && errno != EEXIST)
        return errno;
    return outcome(*subfolder = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

int disk_remove_subfolder(int folder, const char *name)
{
    return outcome(unlinkat(folder, name, AT_REMOVEDIR));
}

int disk_move(int folder, const char *name, int to_folder, const char *to)
{
    return outcome(renameat(folder, name, to_folder, to));
}

int disk_link(int folder, const char *name, int to_folder, const char *to)
{
    return outcome(linkat(folder, name, to_folder, to, 0));
}
