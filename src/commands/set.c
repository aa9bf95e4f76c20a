#include "commands/families.h"

static const struct command COMMANDS[] = {
    {0},
};

const struct command_family set_commands = {"set", "set", COMMANDS};
