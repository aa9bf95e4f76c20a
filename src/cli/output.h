/* A result that is published whole or not at all. It is written beside its path under another name, which a
 * failure or a signal removes. One at a time. */
#pragma once

#include "base/bytes.h"

/* For NULL and "-" the output is standard output. That, a device or a pipe is written directly. */
void output_open(const char *path);
void output_write(struct bytes bytes);

/* Puts the file in its place, durably. */
void output_publish(void);
