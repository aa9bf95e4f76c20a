/* The simulated disk: what the kernel has cached, and what would outlast a power cut. */
#include "base/disk.h"
#include "base/random.h"
#include "base/vector.h"
#include "log/frames.h"
#include "machine.h"

#include <errno.h>
#include <stdio.h>

enum {
    SECTOR_SIZE = 512,
    FOLDER_FD = 1 << 20,
};

/* A file's descriptor is its index. It has no name if that is empty. */
struct file {
    char name[FILE_NAME_SIZE + 8], durable_name[FILE_NAME_SIZE + 8];
    struct buffer cached, durable;
    struct buffer dirty; /* a flag for each sector */
    uint64_t reserved_size;
};

struct machine machine;
static VECTOR(struct file) files;

#define FOR_EACH_FILE(file) \
    for (struct file * (file) = files.items; (file) && (file) < files.items + files.count; (file)++)

static bool toss(void)
{
    return random_next(&machine.dice) % 2;
}

static void resize(struct buffer *buffer, size_t size)
{
    if (size >= buffer->length)
        memset(buffer_reserve(buffer, size - buffer->length), 0, size - buffer->length);
    buffer->length = size;
}

static void copy_sector(struct buffer *to, const struct buffer *from, size_t sector)
{
    for (size_t at = sector * SECTOR_SIZE; at < MIN((sector + 1) * SECTOR_SIZE, to->length); at++)
        to->data[at] = at < from->length ? from->data[at] : (char)0;
}

static void mark_dirty(struct file *file, size_t start, size_t end)
{
    resize(&file->dirty, MAX(file->dirty.length, end / SECTOR_SIZE + 1));
    for (size_t sector = start / SECTOR_SIZE; start < end && sector * SECTOR_SIZE < end; sector++)
        file->dirty.data[sector] = 1;
}

static void write_back(struct file *file, size_t size, bool all)
{
    resize(&file->durable, size);
    for (size_t sector = 0; sector < file->dirty.length; sector++) {
        if (file->dirty.data[sector] && (all || toss()))
            copy_sector(&file->durable, &file->cached, sector);
    }
    file->dirty.length = 0;
}

static struct file *find(const char *name)
{
    FOR_EACH_FILE(file)
    {
        if (strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

static void unlink_any(const char *name)
{
    struct file *file = find(name);
    if (file)
        file->name[0] = 0;
}

void machine_reset(uint64_t seed)
{
    FOR_EACH_FILE(file)
    {
        buffer_free(&file->cached);
        buffer_free(&file->durable);
        buffer_free(&file->dirty);
    }
    VECTOR_FREE(&files);
    machine = (struct machine){.dice = seed};
}

void machine_cut_power(void)
{
    bool keeps_some = toss();
    FOR_EACH_FILE(file)
    {
        size_t least = MIN(file->durable.length, file->cached.length),
               most = MAX(file->durable.length, file->cached.length);
        if (keeps_some)
            write_back(file,
                       toss() ? file->cached.length : least + random_below(&machine.dice, most - least + 1),
                       toss());
        file->cached.length = file->dirty.length = file->reserved_size = 0;
        buffer_append(&file->cached, buffer_bytes(&file->durable));

        if (keeps_some && toss())
            memcpy(file->durable_name, file->name, sizeof file->name);
        file->name[0] = 0;
    }
    FOR_EACH_FILE(file)
    {
        unlink_any(file->durable_name);
        memcpy(file->name, file->durable_name, sizeof file->name);
    }
    FOR_EACH_FILE(file)
    memcpy(file->durable_name, file->name, sizeof file->name);
}

/* Begins each operation. Returns 0 or the error that it is to fail with. */
static int begin(bool needs_space)
{
    machine_run_workers(8);
    machine.operations++;
    if (machine.fault == FAULT_NONE || machine.operations < machine.fault_at)
        return 0;
    if (machine.fault == FAULT_FULL)
        return needs_space ? ENOSPC : 0;
    return machine.fault >= FAULT_FAILING || machine.operations == machine.fault_at ? EIO : 0;
}

static int begin_with(const char *name, struct file **file)
{
    int error = begin(false);
    *file = find(name);
    return error ? error : *file ? 0 : ENOENT;
}

int disk_open_folder(const char *path, int *folder)
{
    (void)path;
    int error = begin(false);
    *folder = error ? -1 : FOLDER_FD;
    machine.open_files += !error;
    return error;
}

int disk_lock_folder(int folder)
{
    ASSERT(folder == FOLDER_FD);
    return begin(false);
}

int disk_list(int folder, struct buffer *names)
{
    ASSERT(folder == FOLDER_FD);
    int error = begin(false);
    FOR_EACH_FILE(file)
    {
        if (!error && file->name[0])
            buffer_append(names, (struct bytes){file->name, strlen(file->name) + 1});
    }
    return error;
}

int disk_open(int folder, const char *name, enum disk_access access, int *fd)
{
    ASSERT(folder == FOLDER_FD);
    int error = begin(access == DISK_CREATE);
    if (!error && access == DISK_CREATE) {
        unlink_any(name);
        VECTOR_PUSH(&files, (struct file){0});
        snprintf(files.items[files.count - 1].name, sizeof files.items->name, "%s", name);
    }
    const struct file *file = error ? NULL : find(name);
    *fd = file ? (int)(file - files.items) : -1;
    machine.open_files += file != NULL;
    return error ? error : file ? 0 : ENOENT;
}

void disk_close(int fd)
{
    ASSERT(fd >= 0 && machine.open_files > 0);
    machine.open_files--;
}

int disk_describe(int folder, const char *name, struct disk_facts *facts)
{
    ASSERT(folder == FOLDER_FD);
    struct file *file;
    int error = begin_with(name, &file);
    if (!error)
        *facts = (struct disk_facts){.size = file->cached.length};
    return error;
}

int disk_read(int fd, uint64_t offset, void *to, size_t size, size_t *got)
{
    int error = begin(false);
    struct bytes all = buffer_bytes(&files.items[fd].cached);
    struct bytes part = bytes_head(bytes_slice(all, MIN(offset, all.length), all.length), error ? 0 : size);
    bytes_copy(to, part);
    *got = part.length;
    return error;
}

void disk_read_together(int folder, struct disk_request requests[], size_t count)
{
    for (struct disk_request *request = requests; request < requests + count; request++) {
        int fd;
        if ((request->error = disk_open(folder, request->name, DISK_READ, &fd)) != 0)
            continue;
        request->error = disk_read(fd, request->offset, request->to, request->size, &request->got);
        disk_close(fd);
    }
}

/* The machine has one folder. */
int disk_open_subfolder(int folder, const char *name, enum disk_access access, int *subfolder)
{
    (void)folder, (void)name, (void)access;
    *subfolder = -1;
    return ENOENT;
}

int disk_remove_subfolder(int folder, const char *name)
{
    (void)folder, (void)name;
    return ENOENT;
}

int disk_move(int folder, const char *name, int to_folder, const char *to)
{
    return folder == to_folder ? disk_rename(folder, name, to) : ENOENT;
}

int disk_write(int fd, uint64_t offset, struct bytes bytes)
{
    int error =
        begin(offset + bytes.length > MAX(files.items[fd].reserved_size, files.items[fd].cached.length));
    struct file *file = &files.items[fd];
    /* The write that is hit first gets part of the way: as in Linux, an error stops it between blocks. */
    if (error) {
        uint64_t end =
            offset + (machine.operations == machine.fault_at ? random_below(&machine.dice, bytes.length) : 0);
        end -= machine.fault == FAULT_DEATH ? 0 : end % SECTOR_SIZE;
        bytes.length = MAX(end, offset) - offset;
    }
    if (bytes.length > 0) {
        resize(&file->cached, MAX(file->cached.length, offset + bytes.length));
        bytes_copy(file->cached.data + offset, bytes);
        mark_dirty(file, offset, offset + bytes.length);
    }
    return error;
}

int disk_reserve(int fd, uint64_t offset, uint64_t size)
{
    int error = begin(true);
    if (!error)
        files.items[fd].reserved_size = MAX(files.items[fd].reserved_size, offset + size);
    return error;
}

int disk_truncate(int fd, uint64_t size)
{
    int error = begin(false);
    if (error)
        return error;
    struct file *file = &files.items[fd];
    mark_dirty(file, size, file->cached.length);
    resize(&file->cached, size);
    file->reserved_size = 0;
    return 0;
}

int disk_flush(int fd, uint64_t offset, uint64_t size)
{
    ASSERT(offset + size <= files.items[fd].cached.length);
    return begin(false);
}

void disk_leave_behind(int fd, uint64_t offset)
{
    ASSERT(offset <= files.items[fd].cached.length);
}

int disk_sync(int fd)
{
    int error = begin(false);
    struct file *file = &files.items[fd];
    if (!error)
        write_back(file, file->cached.length, true);
    for (size_t sector = 0; machine.fault == FAULT_DROP && sector < file->dirty.length; sector++) {
        if (file->dirty.data[sector]) {
            copy_sector(&file->cached, &file->durable, sector);
            machine.dropped_pages = true;
        }
    }
    if (machine.fault != FAULT_DEATH)
        file->dirty.length = 0;
    return error;
}

int disk_sync_folder(int folder)
{
    ASSERT(folder == FOLDER_FD);
    int error = begin(false);
    FOR_EACH_FILE(file)
    {
        if (!error)
            memcpy(file->durable_name, file->name, sizeof file->name);
    }
    return error;
}

int disk_rename(int folder, const char *from, const char *to)
{
    ASSERT(folder == FOLDER_FD);
    struct file *file;
    int error = begin_with(from, &file);
    if (!error) {
        unlink_any(to);
        snprintf(file->name, sizeof file->name, "%s", to);
    }
    return error;
}

int disk_remove(int folder, const char *name)
{
    ASSERT(folder == FOLDER_FD);
    struct file *file;
    int error = begin_with(name, &file);
    if (!error)
        file->name[0] = 0;
    return error;
}
