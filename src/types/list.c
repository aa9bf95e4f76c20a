#include "types/value.h"

const struct value_methods list_methods = {0};
