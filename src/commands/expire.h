/* The four ways in which a command can give a deadline. */
#pragma once

#include "commands/call.h"

enum deadline_form {
    IN_SECONDS,
    IN_MILLISECONDS,
    AT_SECONDS,
    AT_MILLISECONDS,
};

/* Reads an argument as Unix time in milliseconds, which may be long past unless it has to be positive. */
MUST_USE enum status call_deadline(struct call *call, size_t index, enum deadline_form form,
                                   bool must_be_positive, int64_t *deadline_ms);
