/* What the rest of the server needs of scripts and functions. Command thread only. */
#pragma once

#include "commands/instance.h"

struct scripts *scripts_create(void);
void scripts_free(struct scripts *scripts);

/* Is called about once a millisecond while a script runs past `busy-reply-threshold`. */
typedef void script_attendant(void *context);

/* For the start and the end of an engine's time. The second drops all that points into the engine, in
 * constant time; scripts are compiled again as they are used. */
void scripts_attach(struct scripts *scripts, script_attendant *attendant, void *context);
void scripts_detach(struct scripts *scripts);

/* Frees a little of what has been dropped. */
void scripts_free_waste(struct scripts *scripts);

/* Has the running script end with that error. */
void script_end(struct scripts *scripts, const char *error);

/* The Unix time, which stands still for the running script. */
int64_t script_time_us(struct instance *instance);

struct script_usage {
    size_t eval_bytes; /* that Lua counts for scripts */
    size_t held_bytes; /* for those and for functions */
    size_t source_bytes;
    size_t scripts, functions;
};

struct script_usage scripts_usage(const struct scripts *scripts);
