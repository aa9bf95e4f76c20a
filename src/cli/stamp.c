#include "cli/stamp.h"

#include "base/disk.h"
#include "base/number.h"
#include "cli/report.h"

#include <inttypes.h>
#include <stdio.h>

static const char FINISHED[] = "backup-", DROPPED[] = "dropped-";

enum {
    POSITION_DIGITS = 20,
    TIME_DIGITS = 13,
};

struct stamp_name {
    char text[64];
};

static struct stamp_name name_of(const char *stem, struct stamp stamp)
{
    struct stamp_name name;
    snprintf(name.text, sizeof name.text, "%s%0*" PRIu64 "-%0*" PRId64 ".stamp", stem, POSITION_DIGITS,
             stamp.position, TIME_DIGITS, stamp.time_ms);
    return name;
}

static bool parse_name(const char *name, const char *stem, struct stamp *stamp)
{
    if (strlen(name) != strlen(name_of(stem, (struct stamp){0}).text))
        return false;
    const char *position = name + strlen(stem), *time = position + POSITION_DIGITS + 1;
    uint64_t time_ms;
    if (!digits_to_u64((struct bytes){position, POSITION_DIGITS}, &stamp->position) ||
        !digits_to_u64((struct bytes){time, TIME_DIGITS}, &time_ms))
        return false;
    stamp->time_ms = (int64_t)time_ms;
    return strcmp(name, name_of(stem, *stamp).text) == 0;
}

struct stamps stamps_read(int folder, const char *path)
{
    struct stamps stamps = {0};
    struct buffer names = {0};
    int error = disk_list(folder, &names);
    if (error)
        fail("cannot list %s: %s", path, strerror(error));
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        struct stamp stamp;
        if (parse_name(names.data + at, DROPPED, &stamp))
            VECTOR_PUSH(&stamps.drops, stamp);
        /* A copy of a backup that is refreshed without deleting gathers several. */
        if (parse_name(names.data + at, FINISHED, &stamp) && stamp.time_ms >= stamps.finished.time_ms) {
            stamps.is_backup = true;
            stamps.finished = stamp;
        }
    }
    buffer_free(&names);
    return stamps;
}

const struct stamp *stamps_find_drop(const struct stamps *stamps, uint64_t position)
{
    for (size_t i = 0; i < stamps->drops.count; i++) {
        if (stamps->drops.items[i].position == position)
            return &stamps->drops.items[i];
    }
    return NULL;
}

static int create(int folder, const char *stem, struct stamp stamp)
{
    int fd, error = disk_open(folder, name_of(stem, stamp).text, DISK_CREATE, &fd);
    if (!error)
        disk_close(fd);
    return error;
}

int stamps_finish(struct stamps *stamps, int folder, struct stamp stamp)
{
    int error = stamps->is_backup ? disk_rename(folder, name_of(FINISHED, stamps->finished).text,
                                                name_of(FINISHED, stamp).text)
                                  : create(folder, FINISHED, stamp);
    stamps->is_backup = true;
    stamps->finished = stamp;
    return error ? error : disk_sync_folder(folder);
}

int stamps_add_drop(struct stamps *stamps, int folder, struct stamp stamp)
{
    VECTOR_PUSH(&stamps->drops, stamp);
    int error = create(folder, DROPPED, stamp);
    return error ? error : disk_sync_folder(folder);
}

int stamps_remove_drops_before(struct stamps *stamps, int folder, uint64_t position)
{
    int error = 0;
    for (size_t i = stamps->drops.count; !error && i-- > 0;) {
        if (stamps->drops.items[i].position < position) {
            error = disk_remove(folder, name_of(DROPPED, stamps->drops.items[i]).text);
            VECTOR_REMOVE(&stamps->drops, i);
        }
    }
    return error ? error : disk_sync_folder(folder);
}
