/* The parts of a query's reply that are not rows. Each is about a search that is done. */
#pragma once

#include "commands/inquiry_syntax.h"
#include "query/search.h"

/* Refuses an unknown pattern or column. */
MUST_USE enum status summary_check_names(struct reply *reply, const struct search *search);

enum status summary_reply_plan(struct reply *reply, const struct search *search, const struct family *family);
enum status summary_reply_totals(const struct call *call, const struct search *search,
                                 const struct layout *layout);

/* Writes the map of a PARTIAL reply, but for its last value: the rows or the totals. */
void summary_start_partial(const struct call *call, const struct search *search, const struct layout *layout);
