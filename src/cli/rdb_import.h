/* suanpan import, for an RDB file or a live Redis's: checks all of it, and then writes its keys with ordinary
 * commands. */
#pragma once

#include "cli/existing.h"
#include "cli/subcommand.h"

/* Whether it is a server's URI, or an RDB file by its name or its first bytes. A pipe is left unread. */
bool rdb_import_takes(const char *operand);

/* `before_writing` is called once the file and the keys have passed. */
void rdb_import(const struct invocation *invocation, enum existing existing, bool dry_run,
                void (*before_writing)(void));
