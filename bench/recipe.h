/* Turns a command with placeholders, such as `INCR post:{id}`, into any number of requests. A request may
 * be several commands, with a `;` between them. */
#pragma once

#include "base/buffer.h"
#include "ids.h"

/* What each placeholder means, for --help. */
extern const char recipe_help[];

struct recipe;

/* Borrows `text` and `deck`. Ends the process with a message if the text is malformed. */
struct recipe *recipe_parse(const char *text, struct deck *deck, uint64_t seed);
void recipe_free(struct recipe *recipe);

/* How many rows one request takes from the deck. */
size_t recipe_rows_per_request(const struct recipe *recipe);

size_t recipe_commands_per_request(const struct recipe *recipe);

void recipe_render(struct recipe *recipe, struct buffer *requests);
