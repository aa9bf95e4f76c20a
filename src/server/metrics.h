/* INFO and the tables, in Prometheus's text format. A field that is added to INFO shows up by itself. */
#pragma once

#include "base/buffer.h"

struct server;

void metrics_write(const struct server *server, struct buffer *text);
