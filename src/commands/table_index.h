/* TABLE INDEX, and what TABLE INFO tells of indexes. */
#pragma once

#include "commands/call.h"

enum status table_index(struct call *call);

/* A map from each indexed column to its figures. */
void reply_indexes(struct reply *reply, const struct table *table);
