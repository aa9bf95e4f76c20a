#include "store/collection.h"

const struct collection_methods zset_records = {0};
