#include "host/trial.h"

#include "base/buffer.h"
#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOLDER "engine-trial"
#define SOCKET "socket"

enum {
    TIME_LIMIT_MS = 20 * 1000,
    OUTPUT_SIZE = 400,
};

static const struct exchange {
    const char *request, *reply;
} SCRIPT[] = {
    {"TABLE CREATE count:*", "+OK"},
    {"INCRBY count:1 41", ":41"},
    {"INCR count:1", ":42"},
    {"SET text hello EX 1000", "+OK"},
    {"HINCRBY hash field 7", ":7"},
    {"RPUSH list a b", ":2"},
    {"SADD set 1 a", ":2"},
    {"ZADD zset 1 a", ":1"},
    {"EVAL \"return redis.call('ZCARD', 'zset')\" 0", ":1"},
    {"SAVE", "+OK"},
    {"STRLEN text", ":5"},
    {"DEL count:1 text hash list set zset", ":6"},
};

static void ask(int fd, const char *request, char reply[OUTPUT_SIZE])
{
    size_t length = 0;
    dprintf(fd, "%s\r\n", request);
    while (length < OUTPUT_SIZE - 1 && read(fd, reply + length, 1) == 1 && reply[length] != '\n')
        length += reply[length] != '\r';
    reply[length] = '\0';
}

static void *play_client(void *unused)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {AF_UNIX, SOCKET};
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        perror("it cannot be connected to");
        _exit(EXIT_FAILURE);
    }
    for (const struct exchange *step = SCRIPT; step < SCRIPT + COUNT_OF(SCRIPT); step++) {
        char reply[OUTPUT_SIZE];
        do
            ask(fd, step->request, reply);
        while (strstr(reply, "-LOADING") == reply);
        if (strcmp(reply, step->reply) != 0) {
            fprintf(stderr, "it answered %s with \"%s\"\n", step->request, reply);
            _exit(EXIT_FAILURE);
        }
    }
    kill(getpid(), SIGTERM);
    return unused;
}

void trial_start_client(void)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, play_client, NULL);
    ASSERT(error == 0);
    pthread_detach(thread);
}

struct trial {
    const char *path;
    uint64_t fingerprint;
    struct failure *failure;
    bool passed;
};

static int spawn(const struct trial *trial, int output, pid_t *child)
{
    char fingerprint[32];
    snprintf(fingerprint, sizeof fingerprint, "%" PRIx64, trial->fingerprint);
    /* clang-format off */
    const char *arguments[] = {"suanpan-server", TRIAL_OPTION, trial->path, fingerprint, "--dir", FOLDER,
                               "--port", "0", "--unixsocket", SOCKET, "--turn-file", "",
                               "--loglevel", "nothing", NULL};
    /* clang-format on */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int error = posix_spawn(child, "/proc/self/exe", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Keeps the first line. Returns whether the output ended in time. */
static bool read_output(int fd, char line[OUTPUT_SIZE])
{
    int64_t until_ms = clock_steady_ms() + TIME_LIMIT_MS;
    for (size_t length = 0;;) {
        char piece[OUTPUT_SIZE];
        int64_t left_ms = until_ms - clock_steady_ms();
        if (left_ms <= 0 || poll(&(struct pollfd){fd, POLLIN}, 1, (int)left_ms) == 0)
            return false;
        ssize_t count = read(fd, piece, sizeof piece);
        if (count <= 0) {
            line[strcspn(line, "\n")] = '\0';
            return true;
        }
        size_t kept = MIN((size_t)count, OUTPUT_SIZE - 1 - length);
        memcpy(line + length, piece, kept);
        length += kept;
    }
}

static bool judge(pid_t child, int output, struct failure *failure)
{
    char line[OUTPUT_SIZE] = "";
    bool ended = read_output(output, line);
    if (!ended)
        kill(child, SIGKILL);
    int status;
    if (waitpid(child, &status, 0) < 0)
        return failure_set_errno(failure, errno, "the end of its trial is unknown");
    if (!ended)
        return failure_set(failure, "its trial did not end within %d seconds", TIME_LIMIT_MS / 1000);
    if (WIFSIGNALED(status))
        return failure_set(failure, "it crashed in its trial, with SIG%s", sigabbrev_np(WTERMSIG(status)));
    return WEXITSTATUS(status) == EXIT_SUCCESS ||
           failure_set(failure, "%s%s",
                       WEXITSTATUS(status) == TRIAL_REFUSED ? "" : "it failed its trial: ", line);
}

/* This thread first gives up its view of the server's descriptors. Until its exec, a child would otherwise
 * hold a copy of each, and epoll would go on reporting a connection that the server has closed and freed. */
static void *supervise(void *argument)
{
    struct trial *trial = argument;
    int output[2];
    if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0 || pipe2(output, O_CLOEXEC) < 0) {
        failure_set_errno(trial->failure, errno, "its trial cannot be set up");
        return NULL;
    }
    pid_t child;
    int error = spawn(trial, output[1], &child);
    close(output[1]);
    trial->passed = error ? failure_set_errno(trial->failure, error, "its trial cannot be started")
                          : judge(child, output[0], trial->failure);
    close(output[0]);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(FOLDER, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool trial_run(const char *path, uint64_t fingerprint, struct failure *failure)
{
    remove_folder();
    if (mkdir(FOLDER, S_IRWXU) < 0)
        return failure_set_errno(failure, errno, "the folder " FOLDER " cannot be made for its trial");
    struct trial trial = {path, fingerprint, failure};
    pthread_t thread;
    int error = pthread_create(&thread, NULL, supervise, &trial);
    if (error)
        failure_set_errno(failure, error, "its trial cannot be started");
    else
        pthread_join(thread, NULL);
    remove_folder();
    return trial.passed;
}
