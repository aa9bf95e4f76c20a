/* What the targets share. Each takes any bytes, and aborts if the code under test breaks a promise. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

/* X(name, whether its input is lines of words, which words.c then mutates) */
#define FUZZ_TARGETS(X)                                                                       \
    X(requests, false)                                                                        \
    X(config, true)                                                                           \
    X(acl, true)                                                                              \
    X(schedule, true)                                                                         \
    X(zone, false)                                                                            \
    X(patterns, false)                                                                        \
    X(csv, false)                                                                             \
    X(commands, true)                                                                         \
    X(queries, true)                                                                          \
    X(packing, false)                                                                         \
    X(sketch, false)                                                                          \
    X(frames, false)                                                                          \
    X(log, false)                                                                             \
    X(snapshot, false)                                                                        \
    X(cold, false)                                                                            \
    X(rdb, false)                                                                             \
    X(payload, false)                                                                         \
    X(wire, false)                                                                            \
    X(etcd, false)                                                                            \
    /* Not a test: it runs commands, and leaves what they come to as seeds for the others. */ \
    X(sow, true)

#define X(name, has_words) void fuzz_##name(struct bytes input);
FUZZ_TARGETS(X)
#undef X

/* These take from the front of the input, and give less, or zeros, at its end. */
struct bytes take_bytes(struct bytes *input, size_t length);
uint64_t take_number(struct bytes *input, size_t size);
struct bytes take_until(struct bytes *input, char end);

/* The size of the next piece, for a reader that is to be fed in pieces. At least 1. */
size_t piece_size(uint64_t *dice);

/* Gives a file in the current folder these contents. */
void write_file(const char *name, struct bytes contents);

/* Changes whole words and lines, and returns the new length. */
size_t mutate_words(char *text, size_t length, size_t room, uint64_t dice);

/* The clock, the workers and all secrets are simulated, so that an input always does the same. */
void machine_restart(void);
void machine_sleep(int64_t duration_ms);
