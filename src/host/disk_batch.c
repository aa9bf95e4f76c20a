/* Reads that go to the device together, by Linux's asynchronous I/O, which containers allow. */
#include "base/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* The kernel keeps a file open while it is being read, so only this many descriptors are held. */
    SUBMITTED_TOGETHER = 32
};

/* Made on first use, and never given back: that would take tens of milliseconds. */
static _Thread_local aio_context_t context;

/* A file system without direct reads is one whose files are in memory anyway, or that caches them itself. */
static int open_uncached(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECT | O_CLOEXEC);
    return fd < 0 && errno == EINVAL ? openat(folder, name, O_RDONLY | O_CLOEXEC) : fd;
}

/* Returns how many are under way. The others have their error. */
static long submit(int folder, struct disk_request requests[], size_t count)
{
    struct iocb blocks[SUBMITTED_TOGETHER], *queue[SUBMITTED_TOGETHER];
    struct disk_request *owners[SUBMITTED_TOGETHER];
    long opened = 0, started = 0;
    for (struct disk_request *request = requests; request < requests + count; request++) {
        int fd = open_uncached(folder, request->name);
        request->error = fd < 0 ? errno : 0;
        if (fd < 0)
            continue;
        blocks[opened] = (struct iocb){.aio_data = (uintptr_t)request,
                                       .aio_lio_opcode = IOCB_CMD_PREAD,
                                       .aio_fildes = (uint32_t)fd,
                                       .aio_buf = (uintptr_t)request->to,
                                       .aio_nbytes = request->size,
                                       .aio_offset = (int64_t)request->offset};
        queue[opened] = &blocks[opened];
        owners[opened++] = request;
    }
    for (long next = 0; next < opened;) {
        long taken = syscall(SYS_io_submit, context, opened - next, queue + next);
        if (taken <= 0)
            owners[next]->error = errno;
        started += MAX(taken, 0);
        next += MAX(taken, 1);
    }
    for (long i = 0; i < opened; i++)
        close((int)blocks[i].aio_fildes);
    return started;
}

void disk_read_together(int folder, struct disk_request requests[], size_t count)
{
    ASSERT(count <= DISK_MAX_REQUESTS);
    if (!context && syscall(SYS_io_setup, DISK_MAX_REQUESTS, &context) < 0) {
        for (size_t i = 0; i < count; i++)
            requests[i].error = errno;
        return;
    }
    long left = 0;
    for (size_t i = 0; i < count; i += SUBMITTED_TOGETHER)
        left += submit(folder, requests + i, MIN(count - i, SUBMITTED_TOGETHER));

    struct io_event events[DISK_MAX_REQUESTS];
    while (left > 0) {
        long ended = syscall(SYS_io_getevents, context, left, left, events, NULL);
        ASSERT(ended >= 0 || errno == EINTR);
        for (long i = 0; i < ended; i++, left--) {
            struct disk_request *request =
                requests + (events[i].data - (uintptr_t)requests) / sizeof *requests;
            request->error = events[i].res < 0 ? (int)-events[i].res : 0;
            request->got = (size_t)MAX(events[i].res, 0);
        }
    }
}
