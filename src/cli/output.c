#include "cli/output.h"

#include "cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Static, because a signal handler has to find the draft. */
static struct {
    const char *name; /* for messages */
    int fd;
    char target[PATH_MAX];
    char draft[PATH_MAX + sizeof ".partial-XXXXXX"]; /* empty if the target is written directly */
} output;

static void check(bool succeeded)
{
    if (!succeeded)
        fail("cannot write %s: %s", output.name, strerror(errno));
}

static void remove_draft(void)
{
    unlink(output.draft);
}

static void on_signal(int number)
{
    remove_draft();
    signal(number, SIG_DFL);
    raise(number);
}

static void open_draft(mode_t mode)
{
    snprintf(output.draft, sizeof output.draft, "%s.partial-XXXXXX", output.target);
    output.fd = mkstemp(output.draft);
    check(output.fd >= 0);

    at_quick_exit(remove_draft);
    on_fatal_signals(on_signal);
    check(fchmod(output.fd, mode) == 0);
}

/* Also by a name such as /dev/stdout, where replacing the file would undo the shell's >>. */
static bool is_standard_output(const char *path)
{
    struct stat named, standard;
    return !path || strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
            named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

void output_open(const char *path)
{
    if (is_standard_output(path)) {
        output.name = "standard output";
        output.fd = STDOUT_FILENO;
        return;
    }

    output.name = path;
    struct stat status;
    if (stat(path, &status) != 0) {
        check(errno == ENOENT);
        mode_t mask = umask(0);
        umask(mask);
        snprintf(output.target, sizeof output.target, "%s", path);
        open_draft(DEFFILEMODE & ~mask);
    } else if (S_ISREG(status.st_mode)) {
        /* A link stays a link, and the file keeps its permissions. */
        check(realpath(path, output.target) && access(path, W_OK) == 0);
        open_draft(status.st_mode & ACCESSPERMS);
    } else {
        output.fd = open(path, O_WRONLY);
        check(output.fd >= 0);
    }
}

void output_write(struct bytes bytes)
{
    while (bytes.length > 0) {
        ssize_t written = write(output.fd, bytes.data, bytes.length);
        check(written >= 0);
        bytes = bytes_slice(bytes, (size_t)written, bytes.length);
    }
}

void output_publish(void)
{
    if (output.draft[0] == '\0')
        return;
    check(fsync(output.fd) == 0 && close(output.fd) == 0 && rename(output.draft, output.target) == 0);
    int folder = open(dirname(output.target), O_RDONLY | O_DIRECTORY);
    check(folder >= 0 && fsync(folder) == 0 && close(folder) == 0);
}
