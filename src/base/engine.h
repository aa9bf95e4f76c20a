/* What the engine offers the host, which finds it under the name `suanpan_engine`, and how it asks the host
 * for another.
 *
 * The engine is code only. All its state hangs from the pointer that `open` returns, and holds no address of
 * the engine's own functions or constants, so that between two calls of `run` another engine can take its
 * place. A job is done by the engine that gave it out, which stays mapped until then. */
#pragma once

#include "base/status.h"
#include "base/worker.h"

enum engine_outcome {
    ENGINE_STOPS,
    ENGINE_FAILS,
    ENGINE_WANTS_SWAP, /* to the one that is staged */
};

struct engine {
    /* Of the structs, enums and constants that the state is made of. The build works it out. It stays the
     * first member, since it is all that can be read of an engine with another. */
    uint64_t fingerprint;

    /* Takes the command line, and a signalfd that asks for a shutdown. NULL if the server cannot start. */
    void *(*open)(int argc, char **argv, int signal_fd);
    enum engine_outcome (*run)(void *state);
    /* False if data may have been lost. */
    bool (*close)(void *state);

    /* On a worker's thread. */
    void (*work)(enum worker worker, void *job);
};

/* A digest of all the code and constants in an engine's file, in hexadecimal: its ELF build id. */
struct engine_build {
    char text[17];
};

/* The engine that came with the executable, and the one that runs. The last is for the command thread. */
EXPORTED const char *engine_installed_path(void);
EXPORTED struct engine_build engine_installed_build(void);
EXPORTED struct engine_build engine_running_build(void);

enum engine_care {
    ENGINE_AS_IT_IS, /* for swaps that a test makes by the thousand */
    ENGINE_CHECKED,  /* against its build id */
    ENGINE_TRIED, /* that too, and then run as a server in another process, in a folder within the current one
                   */
};

/* Loads an engine beside the running one. Blocks. One thread at a time; a trial lowers its priority for good.
 */
EXPORTED MUST_USE bool engine_stage(const char *path, enum engine_care care, struct failure *failure);
