/* For commands that wait until a key has something to give. */
#pragma once

#include "commands/call.h"

/* Reads a timeout in seconds, with Redis's errors. Zero is none. */
MUST_USE enum status call_timeout(struct call *call, size_t index, int64_t *timeout_ms);

/* For a handler that found nothing to take, and has neither changed nor replied anything. STATUS_NOT_YET: the
 * command is run again, from the start, once one of the keys, which are arguments, holds that type.
 * STATUS_OK: it may not wait, or its time is up, and the handler is to reply with its null. */
MUST_USE enum status call_block(struct call *call, struct key_range keys, enum value_type type,
                                int64_t timeout_ms);
