/* suanpan restore: makes a new data folder that holds the data as it was at some moment. */
#include "cli/copier.h"
#include "cli/rebuild.h"
#include "cli/report.h"
#include "cli/subcommand.h"

enum {
    FLAG_UNTIL,
    FLAG_TO,
    FLAG_RATE,
};

_Noreturn static void refuse(const struct archive *archive, const char *target, const struct failure *why,
                             const char *advice)
{
    struct buffer ranges = {0};
    timeline_describe(archive, &ranges);
    fail("cannot restore %s to %s: %s\n%s%s", archive->path, target, why->message, ranges.data, advice);
}

static void run_restore(const struct invocation *invocation)
{
    const char *until = invocation->values[FLAG_UNTIL], *path = invocation->values[FLAG_TO];
    if (invocation->operand_count != (path ? 1 : 2))
        fail_usage("restore takes a backup or a data folder, and a new folder");
    path = path ? path : invocation->operands[1];
    struct moment moment = until ? moment_parse("until", until) : (struct moment){0};
    uint64_t rate = invocation_bytes(invocation, FLAG_RATE, 0);

    struct archive archive;
    archive_open(&archive, invocation->operands[0]);
    rebuild_check_target(&archive, path);

    struct plan plan;
    struct failure why;
    bool loses;
    if (until && !timeline_plan_until(&archive, moment, &plan, &why))
        refuse(&archive, until, &why,
               moment.is_time ? "Give --until a time or a position in that range."
                              : "Digits alone are a position; a Unix time has @ before it.");
    if (!until && (!timeline_plan_newest(&archive, &plan, &loses, &why) || loses))
        refuse(&archive, "its end", &why, "suanpan check --repair saves what can be saved.");
    rebuild(&archive, &plan, path, rate, false);
    archive_close(&archive);
}

const struct subcommand restore_subcommand = {
    .name = "restore",
    .synopsis = "SOURCE NEW [--until " MOMENT_NAME "] [OPTION...]",
    .summary = "Make a new data folder from a backup or a data folder, as of any moment that it keeps",
    .flags =
        {
            [FLAG_UNTIL] = {"until", MOMENT_NAME,
                            "stop just before this: 4711, 2027-01-31T08:30:00 or @1801355400"},
            [FLAG_TO] = {"to", "NEW", "another way to name the new or empty folder"},
            [FLAG_RATE] = {"rate", "BYTES", RATE_HELP "default 0"},
        },
    .run = run_restore,
};
