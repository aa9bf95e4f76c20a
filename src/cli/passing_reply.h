/* Replies that are handled at once and then dropped. hiredis builds them on a stack here, where it would
 * otherwise allocate twice for each element. */
#pragma once

#include <hiredis/hiredis.h>

/* For a reader's `fn`. */
redisReplyObjectFunctions *passing_reply_builders(void);

/* Also frees those that were built after it. */
void passing_reply_free(redisReply *reply);
