/* suanpan export --rdb: all the data, as of one moment, in Redis's format. */
#pragma once

#include "base/bytes.h"
#include "cli/address.h"

/* Asks a server for the file, as `redis-cli --rdb` does. */
void rdb_export_server(const struct address *address, void (*sink)(void *context, struct bytes part),
                       void *context);

/* Recovers a data folder or a backup into memory, without changing it, and writes to the open output. A
 * server may be using it. `swap_path` is as for scratch_open. */
void rdb_export_folder(const char *path, const char *swap_path);
