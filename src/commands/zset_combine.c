#include "commands/families.h"

static const struct command COMMANDS[] = {
    {0},
};

const struct command_family zset_combine_commands = {"sorted-set", "sortedset", COMMANDS};
