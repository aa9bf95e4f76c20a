/* The commands' side of tracking the use of keys: see store/use.h. */
#pragma once

#include "commands/call.h"

/* Counts a use of each key of a command that is about to run. Call it while CONCERN_USE applies. */
void touch_keys_of(struct call *call);

command_handler touch_command, object_idletime, object_freq;
