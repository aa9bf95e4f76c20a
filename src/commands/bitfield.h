/* BITFIELD: integers of any width, at any bit of a string. */
#pragma once

#include "commands/call.h"

/* An offset in bits, within the longest string allowed. If `width` is not zero, "#n" means n times that. */
MUST_USE enum status call_bit_offset(struct call *call, size_t index, unsigned width, uint64_t *offset);

command_handler bitfield, bitfield_read_only;
