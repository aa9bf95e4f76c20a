#include "store/collection.h"

const struct collection_methods list_records = {0};
