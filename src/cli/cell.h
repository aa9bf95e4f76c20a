/* What the text of a cell means. Import and export share these rules, so that each undoes the other.
 *
 * A column holds either counts or text. As in a spreadsheet, a leading apostrophe, the mark, says that the
 * rest of a cell is to be taken as it is. Export marks a value that a spreadsheet would run or that import
 * would misread; import removes only marks that export could have made, so "'Tis" keeps its apostrophe. */
#pragma once

#include "base/bytes.h"

#define CELL_MARK '\''
#define ID_COLUMN "id"

enum {
    COLUMNS_MAX = 16384
};

enum cell_kind {
    CELL_EMPTY,   /* or only white space */
    CELL_COUNT,   /* a 64-bit integer, perhaps padded with spaces or written 12.0 */
    CELL_INEXACT, /* some other number: 2.2万, 1,234, 1.2E+18, 007 */
    CELL_MARKED,
    CELL_TEXT,
};

/* One digit or more, and nothing else. */
bool all_digits(struct bytes text);

struct bytes cell_trim(struct bytes cell);
enum cell_kind cell_classify(struct bytes cell);

/* The value for which a cell that is not CELL_EMPTY stands. */
struct bytes cell_value(struct bytes cell, bool in_counts);
bool value_needs_mark(struct bytes value, bool in_counts);

/* The field that a header cell names: "Likes" and "LIKES" name likes, "viewCount" itself. Caller frees. */
struct bytes header_to_field(struct bytes cell);
bool field_needs_mark(struct bytes field);

/* Whether two header cells are the same but for ASCII case and surrounding space. */
bool header_matches(struct bytes a, struct bytes b);
