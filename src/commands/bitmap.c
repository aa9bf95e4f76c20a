#include "commands/families.h"

static const struct command COMMANDS[] = {
    {0},
};

const struct command_family bitmap_commands = {"bitmap", "bitmap", COMMANDS};
