/* TABLE TOP and TABLE QUERY. Long ones run in slices, and keep their state with their client. */
#pragma once

#include "commands/call.h"

#define INQUIRY_USAGE                                                                            \
    "pattern [RANGE min max] [IDS count id ...|FROM key] [WHERE column operator value ...] "     \
    "[SORTBY column] [ASC|DESC] [LIMIT offset count] [CURSOR cursor] [RETURN count column ...] " \
    "[FETCH pattern ...] [COUNT|SUM column|MIN column|MAX column ...] [EXPLAIN] [PARTIAL [UNSORTED]]"

enum status inquiry_top(struct call *call);
enum status inquiry_query(struct call *call);

/* Gives up the client's unfinished query, if it has one. */
void inquiry_end(struct store *store, struct client *client);
