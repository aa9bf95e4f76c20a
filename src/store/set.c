#include "store/collection.h"

const struct collection_methods set_records = {0};
