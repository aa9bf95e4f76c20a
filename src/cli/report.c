#include "cli/report.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static struct {
    const char *step, *unit;
    double started_seconds, drawn_seconds;
    bool on_terminal;
    bool line_open;
} progress;

static void erase_progress(void)
{
    if (progress.line_open)
        fputs("\r\033[K", stderr);
    progress.line_open = false;
}

__attribute__((format(printf, 1, 0))) static void print_message(const char *format, va_list arguments)
{
    fflush(stdout);
    erase_progress();
    fputs("suanpan: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    quick_exit(1);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    fputs("See suanpan --help.\n", stderr);
    quick_exit(2);
}

void on_fatal_signals(void (*handler)(int))
{
    static const int fatal_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        /* Under nohup a signal is ignored, and must stay so. */
        if (signal(fatal_signals[i], handler) == SIG_IGN)
            signal(fatal_signals[i], SIG_IGN);
    }
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

struct shown show(struct bytes text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t length = MIN(text.length, SHOWN_BYTES_MAX);
    while (length > 0 && length < text.length && (bytes[length] & 0xc0) == 0x80)
        length--;

    struct shown shown;
    char *end = stpcpy(shown.text, "\"");
    for (size_t i = 0; i < length; i++) {
        /* Terminals obey U+0080 to U+009F too. */
        if (bytes[i] == 0xc2 && i + 1 < length && (bytes[i + 1] & 0xe0) == 0x80)
            end += sprintf(end, "\\u%04x", bytes[++i]);
        else if (bytes[i] < ' ' || bytes[i] == 0x7f)
            end += sprintf(end, "\\x%02x", bytes[i]);
        else
            *end++ = text.data[i];
    }
    stpcpy(end, length < text.length ? "...\"" : "\"");
    return shown;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_start(const char *step, const char *unit)
{
    progress.step = step;
    progress.unit = unit;
    progress.started_seconds = progress.drawn_seconds = now_seconds();
    progress.on_terminal = isatty(STDERR_FILENO);
}

static void print_count(uint64_t count)
{
    erase_progress();
    fprintf(stderr, "%s: %" PRIu64 " %s%s", progress.step, count, progress.unit, plural(count));
}

void progress_update(uint64_t count, double fraction)
{
    double now = now_seconds();
    if (now - progress.drawn_seconds < (progress.on_terminal ? 0.1 : 5))
        return;
    progress.drawn_seconds = now;

    print_count(count);
    if (fraction >= 0)
        fprintf(stderr, " (%.0f%%)", 100 * fraction);
    if (!progress.on_terminal)
        fputc('\n', stderr);
    progress.line_open = progress.on_terminal;
}

void progress_finish(uint64_t count)
{
    print_count(count);
    fprintf(stderr, " in %.1f s\n", now_seconds() - progress.started_seconds);
}
