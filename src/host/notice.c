#include "base/notice.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    MESSAGE_SIZE = 1024
};

static atomic_int least_level = NOTICE_NORMAL;
static char file_path[PATH_MAX];

/* Opened anew for each line, so that the file can be rotated. */
static int open_file(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
}

void notice_set_level(enum notice_level level)
{
    least_level = level;
}

int notice_set_file(const char *path)
{
    int fd = open_file(path);
    if (fd < 0)
        return errno;
    close(fd);
    return realpath(path, file_path) ? 0 : errno;
}

/* Redis's layout, which log collectors know. */
static size_t write_heading(char *line, size_t size, enum notice_level level)
{
    int64_t now_ms = clock_unix_ms();
    struct tm local;
    char date[32];
    strftime(date, sizeof date, "%d %b %Y %H:%M:%S", localtime_r(&(time_t){now_ms / 1000}, &local));
    return (size_t)snprintf(line, size, "%d:M %s.%03d %c ", getpid(), date, (int)(now_ms % 1000),
                            ".-*#"[level]);
}

void notice(enum notice_level level, const char *format, ...)
{
    if ((int)level < least_level)
        return;

    char message[MESSAGE_SIZE], line[4 * MESSAGE_SIZE + 128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    size_t length = write_heading(line, sizeof line, level);
    for (const unsigned char *at = (const unsigned char *)message; *at; at++)
        length += (size_t)snprintf(line + length, 5, *at < ' ' || *at == 0x7f ? "\\x%02x" : "%c", *at);
    line[length++] = '\n';

    int fd = file_path[0] ? open_file(file_path) : STDOUT_FILENO;
    /* There is nowhere to say that this failed. */
    (void)!write(fd, line, length);
    if (file_path[0] && fd >= 0)
        close(fd);
}

void notice_fatal(const char *reason)
{
    least_level = NOTICE_WARNING;
    notice(NOTICE_WARNING, "Suanpan cannot start: %s", reason);
    if (file_path[0])
        fprintf(stderr, "Suanpan cannot start: %s\n", reason);
}
