/* What a server holds, as it tells a replica; and what the replica makes of that. Any thread. */
#pragma once

#include "base/buffer.h"
#include "log/lineage.h"

struct offer {
    uint64_t history, log_end;
    bool has_keys;
    bool is_replica;
    struct lineage lineage;
};

/* As one line of numbers, without its end. */
void offer_write(const struct offer *offer, struct buffer *text);
MUST_USE bool offer_read(struct bytes text, struct offer *offer);

enum course {
    COURSE_RESUME,
    COURSE_REWIND, /* to the fork, and resume from there */
    COURSE_COPY,
    COURSE_WAIT, /* the other is a replica too, and has yet to catch up with this one */
    COURSE_REFUSE_UNRELATED,
    COURSE_REFUSE_EMPTY,
};

struct decision {
    enum course course;
    uint64_t fork;
    bool diverged; /* this log holds writes that the other never had */
};

struct circumstances {
    bool ordered;     /* an operator has said to follow this very server, whatever it holds */
    bool log_is_gone; /* the other could not send its log from here */
    bool cannot_rewind;
};

struct decision offer_decide(const struct offer *own, const struct offer *other, struct circumstances known);
