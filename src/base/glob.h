/* Redis's glob patterns: `*`, `?`, `[a-z]`, `[^abc]`, and `\` to escape. Any thread. */
#pragma once

#include "base/bytes.h"

/* Takes time proportional to the product of the lengths at worst, and no stack. */
bool glob_matches(struct bytes pattern, struct bytes text, bool ignore_case);

/* The bytes before the first special one, with which every match starts. */
struct bytes glob_literal_prefix(struct bytes pattern);
