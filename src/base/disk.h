/* The seam for files, which the host provides: all that touches stored data goes through it, so that tests
 * can make any step fail. Any thread. Functions return 0 or an errno value.
 *
 * Files are named within a folder, which is an open descriptor. */
#pragma once

#include "base/buffer.h"

enum disk_access {
    DISK_READ,
    DISK_UPDATE,
    DISK_CREATE, /* replaces a file of that name */
};

EXPORTED MUST_USE int disk_open_folder(const char *path, int *folder);

/* Held until the folder is closed. EWOULDBLOCK if another process has it. */
EXPORTED MUST_USE int disk_lock_folder(int folder);

/* Appends the name of each file, and a NUL after it. */
EXPORTED MUST_USE int disk_list(int folder, struct buffer *names);

EXPORTED MUST_USE int disk_open(int folder, const char *name, enum disk_access access, int *fd);
EXPORTED void disk_close(int fd);

struct disk_facts {
    uint64_t size;
};

EXPORTED MUST_USE int disk_describe(int folder, const char *name, struct disk_facts *facts);

/* Reads less than `size` only at the end of the file. */
EXPORTED MUST_USE int disk_read(int fd, uint64_t offset, void *to, size_t size, size_t *got);

enum {
    DISK_MAX_REQUESTS = 64,
    DISK_ALIGNMENT = 4096,
};

struct disk_request {
    const char *name;
    uint64_t offset; /* this and the next two are multiples of DISK_ALIGNMENT */
    size_t size;
    char *to;
    size_t got; /* less than `size` only at the end of the file */
    int error;
};

/* Gives the device all the reads at once, past the page cache, and returns when all are done. */
EXPORTED void disk_read_together(int folder, struct disk_request requests[], size_t count);

/* Writes all of it, or fails, perhaps having written some. */
EXPORTED MUST_USE int disk_write(int fd, uint64_t offset, struct bytes bytes);

/* Sets space aside, where the file system can, without changing the size of the file. */
EXPORTED MUST_USE int disk_reserve(int fd, uint64_t offset, uint64_t size);

/* Also gives back what was reserved beyond `size`. */
EXPORTED MUST_USE int disk_truncate(int fd, uint64_t size);

/* Starts writing a range out, and waits for all before it, so that a final sync has little left to do. */
EXPORTED MUST_USE int disk_flush(int fd, uint64_t offset, uint64_t size);

/* For a file that is gone through once, up to `offset` so far. Keeps all but the start of a very large one
 * out of the system's cache, where it would push out all else. disk_flush does this too. */
EXPORTED void disk_leave_behind(int fd, uint64_t offset);

EXPORTED MUST_USE int disk_sync(int fd);
EXPORTED MUST_USE int disk_sync_folder(int folder);
EXPORTED MUST_USE int disk_rename(int folder, const char *from, const char *to);
EXPORTED int disk_remove(int folder, const char *name);

/* Folders within a folder. With DISK_CREATE, one that is missing is made. */
EXPORTED MUST_USE int disk_open_subfolder(int folder, const char *name, enum disk_access access,
                                          int *subfolder);
EXPORTED MUST_USE int disk_remove_subfolder(int folder, const char *name);

/* Gives a file a name in another folder: in place of its own, or as well. */
EXPORTED MUST_USE int disk_move(int folder, const char *name, int to_folder, const char *to);
EXPORTED MUST_USE int disk_link(int folder, const char *name, int to_folder, const char *to);
