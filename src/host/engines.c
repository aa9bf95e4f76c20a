#include "host/engines.h"

#include "base/memory.h"
#include "host/image.h"
#include "host/trial.h"
#include "host/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct loaded {
    void *library;
    const struct engine *engine;
    struct engine_build build;
    int copy;          /* the file in memory that it was loaded from, or -1 */
    atomic_uint users; /* each job that it gave out and is not done, and the command thread */
};

static struct loaded *current, *staged;
static char installed_path[PATH_MAX];
static struct engine_build installed_build;
/* The loader has a lock of its own, but ThreadSanitizer cannot see that one. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;

static void *close_copy(void *copy)
{
    close((int)(intptr_t)copy);
    return NULL;
}

/* Freeing its pages takes longer than all the rest of a swap. */
static void close_in_background(int copy)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, close_copy, (void *)(intptr_t)copy) == 0)
        pthread_detach(thread);
    else
        close(copy);
}

static void let_go(struct loaded *loaded)
{
    if (atomic_fetch_sub(&loaded->users, 1) > 1)
        return;
    pthread_mutex_lock(&loader_lock);
    if (loaded->library)
        dlclose(loaded->library);
    pthread_mutex_unlock(&loader_lock);
    if (loaded->copy >= 0)
        close_in_background(loaded->copy);
    memory_free(loaded);
}

static void *claim(void)
{
    current->users++;
    return current;
}

static void run_job(void *code, enum worker worker, void *job)
{
    struct loaded *loaded = code;
    loaded->engine->work(worker, job);
    let_go(loaded);
}

static int find_build(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct loaded *loaded = context;
    struct link_map *map;
    if (dlinfo(loaded->library, RTLD_DI_LINKMAP, &map) != 0 || map->l_addr != module->dlpi_addr)
        return false;
    for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
         segment++) {
        struct bytes contents = {(const char *)(module->dlpi_addr + segment->p_vaddr), segment->p_memsz};
        const char *seal = segment->p_type == PT_NOTE ? image_find_seal(contents) : NULL;
        if (seal)
            snprintf(loaded->build.text, sizeof loaded->build.text, "%016" PRIx64, image_seal_value(seal));
    }
    return true;
}

/* Takes over `copy`. Any fingerprint will do if `fingerprint` is 0. */
static struct loaded *load(const char *path, int copy, uint64_t fingerprint, struct failure *failure)
{
    struct loaded *loaded = memory_allocate(sizeof *loaded);
    pthread_mutex_lock(&loader_lock);
    *loaded = (struct loaded){dlopen(path, RTLD_NOW | RTLD_LOCAL), .copy = copy, .users = 1};
    loaded->engine = loaded->library ? dlsym(loaded->library, "suanpan_engine") : NULL;
    if (loaded->engine)
        dl_iterate_phdr(find_build, loaded);
    pthread_mutex_unlock(&loader_lock);
    if (loaded->engine && (!fingerprint || loaded->engine->fingerprint == fingerprint))
        return loaded;
    failure_set(
        failure,
        "it is incompatible (%s). To move to it, use the rolling upgrade by FAILOVER in docs/upgrade.md",
        loaded->engine ? "it was built for other data structures" : dlerror());
    let_go(loaded);
    return NULL;
}

static struct loaded *check_and_load(const char *path, uint64_t fingerprint, struct failure *failure)
{
    struct buffer image = {0};
    bool sound = image_read(path, &image, failure) && image_check(buffer_bytes(&image), failure);
    buffer_free(&image);
    return sound ? load(path, -1, fingerprint, failure) : NULL;
}

/* The bytes that were tried are then the bytes that run, whatever becomes of the file. And the loader would
 * take a new file for the old one if it had the same name. */
static int copy_to_memory(const char *path, struct failure *failure)
{
    struct buffer image = {0};
    int copy = -1;
    if (image_read(path, &image, failure) && image_check(buffer_bytes(&image), failure)) {
        copy = memfd_create("suanpan-engine", MFD_CLOEXEC);
        if (copy < 0 || write(copy, image.data, image.length) != (ssize_t)image.length) {
            failure_set_errno(failure, errno, "it cannot be copied into memory");
            close(copy);
            copy = -1;
        }
    }
    buffer_free(&image);
    return copy;
}

static struct loaded *try_and_load(const char *path, uint64_t fingerprint, struct failure *failure)
{
    /* Clients on the same core come first. The trial inherits this. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, (id_t)getpid()) + 10);
    int copy = copy_to_memory(path, failure);
    if (copy < 0)
        return NULL;
    char copy_path[64];
    snprintf(copy_path, sizeof copy_path, "/proc/%d/fd/%d", getpid(), copy);
    if (trial_run(copy_path, fingerprint, failure))
        return load(copy_path, copy, fingerprint, failure);
    close(copy);
    return NULL;
}

bool engine_stage(const char *path, enum engine_care care, struct failure *failure)
{
    ASSERT(!staged);
    uint64_t fingerprint = current->engine->fingerprint;
    if (care == ENGINE_AS_IT_IS)
        staged = load(path, -1, fingerprint, failure);
    else
        staged = (care == ENGINE_TRIED ? try_and_load : check_and_load)(path, fingerprint, failure);
    return staged != NULL;
}

void engines_swap(void)
{
    ASSERT(staged);
    struct loaded *old = current;
    current = staged;
    staged = NULL;
    let_go(old);
}

/* Beside the executable, as built; else where `make install` puts it. */
static void find_installed(void)
{
    char folder[PATH_MAX - 64] = "";
    char *slash = readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    *(slash ? slash : folder) = '\0';
    snprintf(installed_path, PATH_MAX, "%s/suanpan-engine.so", folder);
    slash = strrchr(folder, '/');
    if (slash && access(installed_path, F_OK) != 0)
        snprintf(installed_path, PATH_MAX, "%.*s/lib/suanpan/suanpan-engine.so", (int)(slash - folder),
                 folder);
}

static bool start_with(struct loaded *loaded)
{
    current = loaded;
    if (loaded)
        installed_build = loaded->build;
    worker_set_runner((struct job_runner){claim, run_job});
    return loaded != NULL;
}

bool engines_start(struct failure *failure)
{
    find_installed();
    struct failure cause;
    return start_with(check_and_load(installed_path, 0, &cause)) ||
           failure_set(failure, "the engine %s is refused: %s", installed_path, cause.message);
}

bool engines_start_trial(const char *path, uint64_t fingerprint, struct failure *failure)
{
    find_installed();
    return start_with(load(path, -1, fingerprint, failure));
}

const struct engine *engines_current(void)
{
    return current->engine;
}

const char *engine_installed_path(void)
{
    return installed_path;
}

struct engine_build engine_installed_build(void)
{
    return installed_build;
}

struct engine_build engine_running_build(void)
{
    return current ? current->build : installed_build;
}
