/* The part of cli/reading.h that is about streams: their entries a page at a time, and then their groups. */
#pragma once

#include "cli/connection.h"
#include "cli/reading.h"

void reading_ask_stream(struct pipeline *pipeline, struct bytes key, const struct reading *reading);

/* False if the reply is not one to what was asked. */
MUST_USE bool reading_take_stream(struct reading *reading, const redisReply *reply);
