#include "commands/families.h"

static const struct command COMMANDS[] = {
    {0},
};

const struct command_family list_commands = {"list", "list", COMMANDS};
