/* Splits a line as Redis splits inline commands and config lines: at spaces, with "escapes\n" and 'quotes'.
 */
#pragma once

#include "base/vector.h"

/* Appends the words. Their text goes to `room`, which is as long as the line. False if a quote is not closed,
 * or has text right after it. */
MUST_USE bool words_split(struct bytes line, char *room, bytes_vector *words);

/* Whether a list, in which each word has a space on either side, has this word. */
bool words_hold(const char *list, const char *word);
