/* suanpan status: a line for each of several servers, with whatever needs attention. */
#include "base/memory.h"
#include "cli/peer.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FLAG_WATCH,
    FLAG_INTERVAL,
    FLAG_TIMEOUT,
};

enum {
    PROBES_AT_ONCE = 64
};

/* A server is asked by a process of its own, for which a failure or a timeout may be as fatal as it is to
 * other subcommands. All that it prints is the rest of that server's line. */
struct probe {
    pid_t process;
    int output;
};

#define COLUMNS "%-7s %-16s %7s %7s %7s %7s %7s %7s  "

struct figure {
    char text[16];
};

static struct figure scaled(int64_t value, double step, const char *unit)
{
    double shown = (double)value;
    size_t power = 0;
    for (; shown >= 999.5; power++)
        shown /= step;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f%.*s%s", power && shown<99.95, shown, power> 0,
             &" KMGTPE"[power], unit);
    return figure;
}

static struct figure duration(int64_t seconds)
{
    static const int64_t units[] = {1, 60, 3600, 86400};
    size_t unit = COUNT_OF(units) - 1;
    while (unit > 0 && seconds < 2 * units[unit])
        unit--;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%d%c", (int)(seconds / units[unit]), "smhd"[unit]);
    return figure;
}

static int64_t count_keys(const struct peer *peer)
{
    int64_t keys = 0;
    for (char *at = peer->info->str; (at = strstr(at, ":keys="));)
        keys += strtoll(at + strlen(":keys="), &at, 10);
    return keys;
}

static void remark(struct buffer *remarks, const char *format, ...) PRINTF_LIKE(2);
static void remark(struct buffer *remarks, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_append(remarks, remarks->length ? BYTES("; ") : BYTES(""));
    buffer_vprintf(remarks, format, arguments);
    va_end(arguments);
}

static void find_troubles(const struct peer *peer, struct buffer *remarks)
{
    static const struct {
        const char *status, *bad, *words, *reason;
    } checks[] = {
        {"aof_last_write_status", "err", "LOG FAILS", "log_last_error"},
        {"rdb_last_bgsave_status", "err", "SNAPSHOT FAILED", "snapshot_last_error"},
        {"master_link_status", "down", "LINK DOWN", "master_link_down_reason"},
        {"config_last_save_status", "err", "SETTINGS NOT SAVED", "config_last_save_error"},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct bytes reason = peer_field(peer, checks[i].reason);
        if (bytes_is(peer_field(peer, checks[i].status), checks[i].bad))
            remark(remarks, "%s %s", checks[i].words, reason.length ? show(reason).text : "");
    }
    int64_t maxclients = peer_number(peer, "maxclients");
    if (maxclients > 0 && peer_number(peer, "connected_clients") > maxclients * 9 / 10)
        remark(remarks, "NEAR MAXCLIENTS");
}

static void find_news(const struct peer *peer, struct buffer *remarks)
{
    if (peer_is_replica(peer))
        remark(remarks, "of %.*s:%" PRId64 ", %s behind", BYTES_ARGS(peer_field(peer, "master_host")),
               peer_number(peer, "master_port"),
               scaled(peer_number(peer, "slave_lag_bytes"), 1024, "B").text);
    int64_t replicas = peer_number(peer, "connected_slaves"), shed = peer_number(peer, "total_shed_requests");
    if (replicas > 0)
        remark(remarks, "%" PRId64 " replica%s", replicas, plural((uint64_t)replicas));
    if (peer_number(peer, "snapshot_awaits_turn"))
        remark(remarks, "snapshot awaits its turn");
    else if (peer_number(peer, "rdb_bgsave_in_progress"))
        remark(remarks, "snapshot at %" PRId64 "%%", peer_number(peer, "snapshot_progress_perc"));
    if (bytes_is(peer_field(peer, "capacity_state"), "near_limit"))
        remark(remarks, "memory near its limit");
    if (shed > 0)
        remark(remarks, "%s shed so far", scaled(shed, 1000, "").text);
}

static _Noreturn void describe(struct peer *peer)
{
    peer_refresh(peer);
    struct buffer remarks = {0};
    find_troubles(peer, &remarks);
    bool is_well = remarks.length == 0;
    find_news(peer, &remarks);

    struct bytes build = peer_field(peer, "engine_build");
    int64_t now = peer_number(peer, "server_time_usec") / 1000000;
    printf(COLUMNS "%.*s", peer_is_replica(peer) ? "replica" : "primary",
           bytes_duplicate(build.length ? build : peer_field(peer, "redis_version")),
           duration(peer_number(peer, "uptime_in_seconds")).text, scaled(count_keys(peer), 1000, "").text,
           scaled(peer_number(peer, "used_memory_rss"), 1024, "B").text,
           scaled(peer_number(peer, "connected_clients"), 1000, "").text,
           scaled(peer_number(peer, "instantaneous_ops_per_sec"), 1000, "").text,
           duration(MAX(now - peer_number(peer, "rdb_last_save_time"), 0)).text,
           BYTES_ARGS(buffer_bytes(&remarks)));
    fflush(stdout);
    _exit(is_well ? EXIT_SUCCESS : EXIT_FAILURE);
}

static struct probe start_probe(struct peer *peer, unsigned timeout_seconds)
{
    int ends[2];
    fflush(stdout);
    pid_t process = pipe(ends) == 0 ? fork() : -1;
    if (process < 0)
        fail("cannot start a process: %s", strerror(errno));
    if (process == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        alarm(timeout_seconds);
        describe(peer);
    }
    close(ends[1]);
    return (struct probe){process, ends[0]};
}

/* Returns whether the server is well. */
static bool finish_probe(struct probe probe, struct buffer *screen)
{
    struct buffer output = {0};
    for (ssize_t count; (count = read(probe.output, buffer_reserve(&output, BUFSIZ), BUFSIZ)) > 0;)
        output.length += (size_t)count;
    close(probe.output);
    int status = 0;
    waitpid(probe.process, &status, 0);

    struct bytes line = buffer_bytes(&output), complaint = BYTES("suanpan: ");
    if (bytes_equal(bytes_head(line, complaint.length), complaint)) {
        buffer_append(screen, BYTES("DOWN: "));
        line = bytes_slice(line, complaint.length, line.length);
    } else if (line.length == 0) {
        line = BYTES("DOWN: no answer in time");
    }
    while (line.length > 0 && line.data[line.length - 1] <= ' ' && line.data[line.length - 1] > 0)
        line.length--;
    for (size_t i = 0; i < line.length; i++)
        buffer_append_byte(screen, (unsigned char)line.data[i] < ' ' ? ' ' : line.data[i]);
    buffer_append_byte(screen, '\n');
    buffer_free(&output);
    return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

static bool survey(struct peer *peers, size_t count, unsigned timeout_seconds, struct buffer *screen)
{
    int width = (int)strlen("SERVER");
    for (size_t i = 0; i < count; i++)
        width = MAX(width, (int)strlen(peers[i].name));
    buffer_printf(screen, "%-*s  " COLUMNS "NOTES\n", width, "SERVER", "ROLE", "BUILD", "UP", "KEYS",
                  "MEMORY", "CLIENTS", "OPS/S", "SAVED");

    struct probe probes[PROBES_AT_ONCE];
    bool all_well = true;
    for (size_t started = 0, done = 0; done < count; done++) {
        for (; started < MIN(count, done + PROBES_AT_ONCE); started++)
            probes[started % PROBES_AT_ONCE] = start_probe(&peers[started], timeout_seconds);
        buffer_printf(screen, "%-*s  ", width, peers[done].name);
        all_well &= finish_probe(probes[done % PROBES_AT_ONCE], screen);
    }
    return all_well;
}

static unsigned read_seconds(const struct invocation *invocation, int flag)
{
    int64_t seconds = invocation_seconds(invocation, flag, 2);
    if (seconds < 1 || seconds > INT32_MAX)
        fail_usage("--%s is at least a second", invocation->subcommand->flags[flag].name);
    return (unsigned)seconds;
}

static void run_status(const struct invocation *invocation)
{
    bool watches = invocation->values[FLAG_WATCH] || invocation->values[FLAG_INTERVAL], all_well;
    unsigned interval_seconds = read_seconds(invocation, FLAG_INTERVAL),
             timeout_seconds = read_seconds(invocation, FLAG_TIMEOUT);
    size_t count;
    struct peer *peers = peers_named(invocation, 0, &count);
    for (;; sleep(interval_seconds)) {
        struct buffer screen = {0};
        all_well = survey(peers, count, timeout_seconds, &screen);
        printf("%s%.*s", watches && isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "",
               BYTES_ARGS(buffer_bytes(&screen)));
        buffer_free(&screen);
        if (fflush(stdout) != 0 || !watches)
            break;
    }
    peers_free(peers, count);
    if (!all_well)
        exit(EXIT_FAILURE);
}

const struct subcommand status_subcommand = {
    .name = "status",
    .synopsis = "[SERVER...] [OPTION...]",
    .summary = "Show servers at a glance; the status is 1 if any is down or in trouble",
    .uses_server = true,
    .uses_cluster = true,
    .flags =
        {
            [FLAG_WATCH] = {"watch", NULL, "show them again and again"},
            [FLAG_INTERVAL] = {"interval", "DURATION", "watch at this interval; default 2s"},
            [FLAG_TIMEOUT] = {"timeout", "DURATION", "how long to wait for each server; default 2s"},
        },
    .run = run_status,
};
