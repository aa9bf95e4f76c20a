/* The zset rows of RECORD_KINDS: codes 44 to 53. */
#pragma once

#define ZSET_RECORDS(X)
