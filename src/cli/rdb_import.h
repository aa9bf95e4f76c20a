/* suanpan import, for an RDB file: checks all of it, and then writes its keys with ordinary commands. */
#pragma once

#include "cli/address.h"
#include "cli/existing.h"

/* Whether it is an RDB file, by its name or its first bytes. A pipe is left unread. */
bool rdb_import_takes(const char *path);

/* `before_writing` is called once the file and the keys have passed. */
void rdb_import(const char *path, const struct address *server, enum existing existing, bool dry_run,
                void (*before_writing)(void));
