/* The executable: it loads the engine and runs it. */
#include "base/engine.h"
#include "base/notice.h"
#include "host/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

/* Read by jemalloc. Its own thread gives freed memory back, so that the command thread never has to. */
EXPORTED const char *malloc_conf = "narenas:1,background_thread:true,dirty_decay_ms:500,muzzy_decay_ms:0";

static const char USAGE[] =
    "Usage: suanpan-server [file.conf] [--name value ...]\n"
    "       suanpan-server --help | --version\n"
    "\n"
    "A Redis-protocol server that packs counters into a few bytes each.\n"
    "Settings have Redis's syntax, and those on the command line override the file's:\n"
    "\n"
    "  suanpan-server --port 6380 --dir /var/lib/suanpan --requirepass secret\n"
    "\n"
    "docs/settings.md lists them all.\n";

struct loaded_engine {
    void *library;
    const struct engine *engine;
};

static bool load(const char *path, struct loaded_engine *loaded)
{
    loaded->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    loaded->engine = loaded->library ? dlsym(loaded->library, "suanpan_engine") : NULL;
    if (!loaded->engine)
        notice(NOTICE_WARNING, "The engine cannot be loaded: %s", dlerror());
    return loaded->engine != NULL;
}

/* Beside the executable, as built; else where `make install` puts it. */
static void find_engine(char path[PATH_MAX])
{
    char folder[PATH_MAX - 64] = "";
    char *slash = readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    *(slash ? slash : folder) = '\0';
    snprintf(path, PATH_MAX, "%s/suanpan-engine.so", folder);
    if (access(path, F_OK) != 0)
        snprintf(path, PATH_MAX, "%s/../lib/suanpan/suanpan-engine.so", folder);
}

/* The loader maps a file only once, so a second mapping takes a second file. */
static bool make_twin(const char *path, char twin_path[PATH_MAX])
{
    int original = open(path, O_RDONLY | O_CLOEXEC), twin = memfd_create("suanpan-engine", MFD_CLOEXEC);
    ssize_t count;
    while ((count = sendfile(twin, original, NULL, INT_MAX)) > 0)
        ;
    if (count == 0) {
        snprintf(twin_path, PATH_MAX, "/proc/%d/fd/%d", getpid(), twin);
    } else {
        notice(NOTICE_WARNING, "The engine cannot be copied for a swap: %s", strerror(errno));
        close(twin);
    }
    close(original);
    return count == 0;
}

/* Keeps the current engine if the other would misread the state. */
static bool swap(struct loaded_engine *current, const char *path)
{
    struct loaded_engine next;
    bool fits = load(path, &next) && next.engine->fingerprint == current->engine->fingerprint;
    if (!fits) {
        notice(NOTICE_WARNING, "The engine %s is refused: it was built for other data structures", path);
        if (next.library)
            dlclose(next.library);
        return false;
    }
    worker_set_function(next.engine->work);
    dlclose(current->library);
    *current = next;
    return true;
}

/* Before any thread starts, so that all of them inherit the mask. */
static int take_over_signals(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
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

int main(int argc, char **argv)
{
    if (asks(argc, argv, "-h", "--help"))
        return fputs(USAGE, stdout) < 0;
    if (asks(argc, argv, "-v", "--version"))
        return puts("Suanpan server v=" SUANPAN_VERSION) < 0;

    tzset();
    char paths[2][PATH_MAX] = {"", ""};
    find_engine(paths[0]);
    struct loaded_engine loaded;
    if (!load(paths[0], &loaded))
        return EXIT_FAILURE;
    worker_set_function(loaded.engine->work);
    void *state = loaded.engine->open(argc, argv, take_over_signals());
    if (!state)
        return EXIT_FAILURE;

    enum engine_outcome outcome;
    for (size_t current = 0; (outcome = loaded.engine->run(state)) == ENGINE_WANTS_SWAP;) {
        if (paths[1][0] || make_twin(paths[0], paths[1]))
            current ^= swap(&loaded, paths[current ^ 1]);
    }
    return loaded.engine->close(state) && outcome == ENGINE_STOPS ? EXIT_SUCCESS : EXIT_FAILURE;
}
