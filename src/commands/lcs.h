/* The longest common subsequence of two strings. */
#pragma once

#include "commands/call.h"

/* Reads LCS's options, and replies. */
MUST_USE enum status lcs_answer(struct call *call, struct bytes a, struct bytes b);
