/* Reads a file or standard input once, in chunks, as UTF-8. Any fault is fatal. */
#pragma once

#include "base/bytes.h"

struct decoder;

/* The path "-" is standard input. `encoding` is a name that iconv knows, or "binary" for bytes as they are.
 */
struct decoder *decoder_open(const char *path, const char *encoding);
void decoder_close(struct decoder *decoder);

/* The next chunk, which lasts until the next call; empty at the end. A byte order mark is left out. */
struct bytes decoder_read(struct decoder *decoder);

/* How much of the input has been read; negative if its size is unknown. */
double decoder_fraction(const struct decoder *decoder);
