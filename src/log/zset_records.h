/* The zset rows of RECORD_KINDS: codes 44 to 53. store/zset_record.h has the layout of their items. */
#pragma once

#define ZSET_RECORDS(X)                  \
    /* members, each with its score */   \
    X(ZSET_SET, 44, SCOPE_KEY, 0, -1)    \
    /* members, whose scores are zero */ \
    X(ZSET_DELETE, 45, SCOPE_KEY, 0, -1)
