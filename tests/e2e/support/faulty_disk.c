/* Stands between the host's disk.c and the kernel in suanpan-server-faulty. A test causes a fault by making a
 * file of its name beside the data folder, which is the server's working directory. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool holds(const char *fault)
{
    return access(fault, F_OK) == 0;
}

static int refuse(int error)
{
    errno = error;
    return -1;
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    return holds("../full") ? refuse(ENOSPC) : (int)syscall(SYS_fallocate, fd, mode, offset, len);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    struct stat status;
    while (holds("../stalled-writes"))
        usleep(1000);
    if (holds("../failing-writes"))
        return refuse(EIO);
    if (holds("../full") && fstat(fd, &status) == 0 && offset + (off_t)n > status.st_blocks * 512)
        return refuse(ENOSPC);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    if (holds("../slow-reads"))
        usleep(20 * 1000);
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int openat(int fd, const char *file, int oflag, ...)
{
    va_list arguments;
    va_start(arguments, oflag);
    int mode = oflag & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    while (oflag & O_DIRECT && holds("../stalled-reads"))
        usleep(1000);
    return (int)syscall(SYS_openat, fd, file, oflag, mode);
}

int fdatasync(int fildes)
{
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    while (holds("../stalled-syncs") || (strncmp(thread, "log", 3) == 0 && holds("../stalled-log-syncs")))
        usleep(1000);
    return holds("../failing-syncs") ? refuse(EIO) : (int)syscall(SYS_fdatasync, fildes);
}
