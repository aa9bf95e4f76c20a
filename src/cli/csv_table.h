/* Gathers values in any order, and writes them as CSV with a row for each id, in order of id. The header can
 * be known only at the end, since any key may bring a new field. */
#pragma once

#include "base/buffer.h"

/* Quoted if need be, and after the mark if `marked`: see cell.h. */
void csv_append_cell(struct buffer *text, struct bytes value, bool marked);

struct csv_table;

struct csv_table *csv_table_create(void);
void csv_table_free(struct csv_table *table);

/* Adds values to a row: some calls of csv_table_put, then csv_table_end_row. The same id may come again, and
 * then the later of two values for one column wins. */
void csv_table_put(struct csv_table *table, struct bytes column_name, struct bytes value);
void csv_table_end_row(struct csv_table *table, struct bytes id);

/* Writes to the output (see output.h), shows progress, and returns the number of rows. */
uint64_t csv_table_write(struct csv_table *table);
