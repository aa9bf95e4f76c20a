/* Makes a value of what DUMP gave, here or in Redis or Valkey. Command thread only. */
#pragma once

#include "store/store.h"

/* Whether the footer has a version that is known, and the right checksum. */
bool rdb_payload_is_intact(struct bytes payload);

/* The value of a payload that is intact, under that name, for store_restore. NULL if it is refused. */
struct entry *rdb_payload_load(struct store *store, struct bytes name, struct bytes payload,
                               struct failure *failure);

/* Appends the code of each library in an intact payload of FUNCTION DUMP. The caller frees each, even if this
 * fails. */
MUST_USE bool rdb_payload_libraries(struct bytes payload, bytes_vector *codes, struct failure *failure);
