/* An RDB file that the operator has named. Any fault is fatal. */
#pragma once

#include "rdb/reader.h"

struct rdb_file {
    const char *path;
    int fd;
    uint64_t size;
};

struct rdb_file rdb_file_open(const char *path);

/* Takes a file from the server at that URI, which is taken apart, into a temporary one. */
struct rdb_file rdb_file_fetch(char *uri);

/* For RDB_STARVED. It also shows the progress. */
void rdb_file_feed(const struct rdb_file *file, struct rdb_reader *reader);

/* For RDB_REFUSED. */
_Noreturn void rdb_file_fail(const struct rdb_file *file, const struct rdb_reader *reader);
