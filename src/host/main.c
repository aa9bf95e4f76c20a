/* The executable: it loads the engine and runs it. */
#include "base/notice.h"
#include "base/usage.h"
#include "host/crash.h"
#include "host/engines.h"
#include "host/trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <time.h>

/* Read by jemalloc. Its own thread gives freed memory back, so that the command thread never has to. */
EXPORTED const char *malloc_conf = "narenas:1,background_thread:true,dirty_decay_ms:500,muzzy_decay_ms:0";

/* Before any thread starts, so that all of them inherit the mask. */
static int take_over_signals(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if a parent left it ignored, a trial's exit status would be lost */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool asks(int argc, char **argv, const char *short_form, const char *long_form)
{
    return argc == 2 && (strcmp(argv[1], short_form) == 0 || strcmp(argv[1], long_form) == 0);
}

static int serve(int argc, char **argv, bool is_trial)
{
    void *state = engines_current()->open(argc, argv, take_over_signals());
    if (!state)
        return EXIT_FAILURE;
    if (is_trial)
        trial_start_client();
    enum engine_outcome outcome;
    while ((outcome = engines_current()->run(state)) == ENGINE_WANTS_SWAP)
        engines_swap();
    return engines_current()->close(state) && outcome == ENGINE_STOPS ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int serve_on_trial(int argc, char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    struct failure failure;
    if (engines_start_trial(argv[2], strtoull(argv[3], NULL, 16), &failure))
        return serve(argc - TRIAL_ARGUMENTS, argv + TRIAL_ARGUMENTS, true);
    puts(failure.message);
    return TRIAL_REFUSED;
}

int main(int argc, char **argv)
{
    if (asks(argc, argv, "-h", "--help"))
        return !usage_print(stdout);
    if (asks(argc, argv, "-v", "--version"))
        return puts("Suanpan server v=" SUANPAN_VERSION) < 0;

    tzset();
    if (argc > TRIAL_ARGUMENTS && strcmp(argv[1], TRIAL_OPTION) == 0)
        return serve_on_trial(argc, argv);
    crash_watch();
    struct failure failure;
    if (engines_start(&failure))
        return serve(argc, argv, false);
    notice_fatal(failure.message);
    return EXIT_FAILURE;
}
