#include "types/value.h"

const struct value_methods set_methods = {0};
