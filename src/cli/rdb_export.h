/* suanpan export --rdb: all the data, as of one moment, in Redis's format. Both write to the open output. */
#pragma once

#include "cli/address.h"

/* Asks a server for the file, as `redis-cli --rdb` does. */
void rdb_export_server(const struct address *address);

/* Recovers a data folder or a backup into memory, without changing it. A server may be using it. `swap_path`
 * is as for scratch_open. */
void rdb_export_folder(const char *path, const char *swap_path);
