/* What the two halves of the allocator share. */
#pragma once

#include "base/macros.h"

_Noreturn void memory_exhausted(size_t size);
