/* Reaches a snapshot whose log is sound, but lies behind damage in the same segment. */
#pragma once

#include "cli/archive.h"

/* If that lets a newer state be rebuilt, replaces such a segment, in the archive and not in its folder, by
 * one that starts where the snapshot does. Returns whether it did. */
bool salvage_segment(const struct archive *archive);
