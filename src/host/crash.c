#include "host/crash.h"

#include "base/bytes.h"
#include "base/engine.h"
#include "base/notice.h"

#include <backtrace.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    FRAMES_MAX = 64,
    /* The report may need a lock that the crash holds. SIGALRM then ends the process. */
    TIME_LIMIT_SECONDS = 10,
};

/* So that a command thread that has run out of stack can report it. */
static char spare_stack[256 * KIB];

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The offset is what addr2line takes, if the files were stripped. */
static int report_frame(void *context, uintptr_t address, const char *file, int line, const char *function)
{
    int *count = context;
    Dl_info module;
    if (!dladdr((void *)address, &module))
        return false;
    uintptr_t offset = address - (uintptr_t)module.dli_fbase;
    const char *name = strstr(module.dli_fname, "/proc/") ? "suanpan-engine.so" : last_part(module.dli_fname);
    if (file && function)
        notice(NOTICE_WARNING, "  #%d %s at %s:%d (%s+0x%" PRIxPTR ")", *count, function, last_part(file),
               line, name, offset);
    else
        notice(NOTICE_WARNING, "  #%d %s (%s+0x%" PRIxPTR ")", *count,
               module.dli_sname ? module.dli_sname : "?", name, offset);
    return ++*count == FRAMES_MAX;
}

/* Most libraries have no debugging information, and their frames are reported without. */
static void ignore_error(void *context, const char *message, int error)
{
    (void)context, (void)message, (void)error;
}

/* Not all of this is safe in a signal handler, but the process has nothing left to lose. */
static void on_crash(int number, siginfo_t *details, void *context)
{
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    (void)context;
    while (atomic_flag_test_and_set(&reporting))
        pause();
    alarm(TIME_LIMIT_SECONDS);

    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    notice_set_level(NOTICE_WARNING);
    notice(NOTICE_WARNING,
           "Suanpan " SUANPAN_VERSION ", engine build %s, crashed with SIG%s in the thread %s",
           engine_running_build().text, sigabbrev_np(number), thread);
    if (details->si_code > 0)
        notice(NOTICE_WARNING, "  at the address %p", details->si_addr);
    else if (details->si_pid != getpid())
        notice(NOTICE_WARNING, "  which process %d sent", details->si_pid);
    struct backtrace_state *state = backtrace_create_state(NULL, false, ignore_error, NULL);
    if (state)
        backtrace_full(state, 1, report_frame, ignore_error, &(int){0});
    signal(number, SIG_DFL);
    raise(number);
}

void crash_watch(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK}, before;
    /* A fault in the report itself then ends the process. */
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&action.sa_mask, signals[i]);
    /* A sanitizer's handlers tell more, so they stay. */
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
    }
}
