/* The server's --help, with every setting. The scripts that make the man page, the config file and
 * docs/settings.md read its layout. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdio.h>

/* False if it could not be written. */
MUST_USE bool usage_print(FILE *out);
