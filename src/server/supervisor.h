/* Tells systemd how the start is going, for a unit of Type=notify. Command thread only. */
#pragma once

#include "base/settings.h"

/* `state` is as for sd_notify. Does nothing unless `supervised` says so. */
void supervisor_tell(const struct settings *settings, const char *state);

/* Whether systemd is waiting for this very process, which must then not become a daemon. */
bool supervisor_waits(const struct settings *settings);
