/* What the engine offers the host, which finds it under the name `suanpan_engine`.
 *
 * The engine is code only. All its state hangs from the pointer that `open` returns, and holds no address of
 * the engine's own functions or constants, so that between two calls of `run` another engine can take its
 * place. */
#pragma once

#include "base/worker.h"

enum engine_outcome {
    ENGINE_STOPS,
    ENGINE_FAILS,
    ENGINE_WANTS_SWAP, /* no worker is running */
};

struct engine {
    /* Of the structs, enums and constants that the state is made of. The build works it out. */
    uint64_t fingerprint;

    /* Takes the command line, and a signalfd that asks for a shutdown. NULL if the server cannot start. */
    void *(*open)(int argc, char **argv, int signal_fd);
    enum engine_outcome (*run)(void *state);
    /* False if data may have been lost. */
    bool (*close)(void *state);

    /* On a worker's thread. */
    void (*work)(enum worker worker, void *job);
};
