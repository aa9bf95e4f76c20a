#include "types/value.h"

const struct value_methods zset_methods = {0};
