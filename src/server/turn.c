#include "server/turn.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PLACES = 256,
    LOOK_INTERVAL_MS = 100,
    SILENCE_MS = 10 * 1000,
    /* Anyone can write to the file, so whatever it says, a job waits for no more than this many
     * `turn-timeout`s. */
    LONGEST_WAIT = 12,
    FILE_MODE = 0666,
};

/* In a folder such as /dev/shm, O_CREAT is refused for a file that another user has made. */
static int open_line(const char *path)
{
    int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int fd = open(path, flags | O_CREAT | O_EXCL, FILE_MODE);
    if (fd >= 0)
        fchmod(fd, FILE_MODE);
    else if (errno == EEXIST)
        fd = open(path, flags);

    /* Not to write into a file that is something else. */
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
                   (status.st_size == 0 || status.st_size == PLACES * sizeof(struct turn_place)) &&
                   ftruncate(fd, PLACES * sizeof(struct turn_place)) == 0))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

static struct flock lock_of(size_t index)
{
    return (struct flock){F_WRLCK, SEEK_SET, (off_t)(index * sizeof(struct turn_place)),
                          sizeof(struct turn_place)};
}

static bool find_place(struct turn *turn)
{
    for (turn->index = 0; turn->index < PLACES; turn->index++) {
        struct flock lock = lock_of(turn->index);
        if (fcntl(turn->fd, F_OFD_SETLK, &lock) == 0)
            return true;
    }
    return false;
}

static void join(struct turn *turn, const char *path, int64_t now_ms)
{
    *turn = (struct turn){{.asked_ms = now_ms, .process_id = getpid()}, .fd = path[0] ? open_line(path) : -1};
    turn->in_line = turn->fd >= 0 && find_place(turn);
    if (!turn->in_line && path[0])
        notice(NOTICE_WARNING, "A job goes ahead without its turn, since turn-file %s cannot be used: %s",
               path, strerror(errno));
    if (!turn->in_line && turn->fd >= 0)
        close(turn->fd);
}

/* If this fails, the others take the job for dead. */
static void write_place(const struct turn *turn)
{
    (void)!pwrite(turn->fd, &turn->place, sizeof turn->place, lock_of(turn->index).l_start);
}

static bool is_owned(const struct turn *turn, size_t index)
{
    struct flock lock = lock_of(index);
    return fcntl(turn->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool is_ahead(const struct turn *turn, const struct turn_place *other, size_t index,
                     int64_t timeout_ms)
{
    const struct turn_place *own = &turn->place;
    int64_t now_ms = own->alive_ms;
    if (index == turn->index || other->alive_ms <= MAX(now_ms - SILENCE_MS, 0) ||
        (other->begun_ms && other->begun_ms <= now_ms - timeout_ms))
        return false;
    bool asked_first =
        other->asked_ms < own->asked_ms || (other->asked_ms == own->asked_ms && index < turn->index);
    /* Urgent jobs that come later and later are not waited for without end. */
    return (asked_first || (other->begun_ms && now_ms - own->asked_ms < timeout_ms)) && is_owned(turn, index);
}

static bool is_first(struct turn *turn, int64_t timeout_ms)
{
    struct turn_place places[PLACES] = {0};
    (void)!pread(turn->fd, places, sizeof places, 0);
    for (size_t i = 0; i < PLACES; i++) {
        if (is_ahead(turn, &places[i], i, timeout_ms)) {
            turn->awaited_process_id = places[i].process_id;
            return false;
        }
    }
    return true;
}

bool turn_take(struct turn *turn, const struct settings *settings, bool is_urgent)
{
    struct turn_place *place = &turn->place;
    int64_t now_ms = clock_steady_ms(), timeout_ms = settings->turn_timeout * 1000;
    if (!place->asked_ms)
        join(turn, settings->turn_file, now_ms);
    if (!turn->in_line)
        return true;
    bool barges = !place->begun_ms && (is_urgent || now_ms - place->asked_ms >= LONGEST_WAIT * timeout_ms);
    if (!barges && now_ms - place->alive_ms < LOOK_INTERVAL_MS)
        return place->begun_ms;

    place->alive_ms = now_ms;
    if (barges) {
        place->begun_ms = now_ms;
    } else if (!place->begun_ms && is_first(turn, timeout_ms)) {
        place->begun_ms = now_ms;
        write_place(turn);
        place->begun_ms = is_first(turn, timeout_ms) ? now_ms : 0;
    }
    write_place(turn);
    return place->begun_ms;
}

void turn_leave(struct turn *turn)
{
    if (turn->in_line) {
        turn->place = (struct turn_place){0};
        write_place(turn);
        close(turn->fd);
    }
    *turn = (struct turn){0};
}
