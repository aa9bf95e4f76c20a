/* The text of a config or ACL file: reading it, walking its lines, and replacing it atomically. Any thread.
 *
 * A file is replaced by renaming another over it. Where that cannot be done, as at a bind mount, it is
 * overwritten: first the new text is appended as one checksummed comment and synced, then it is written at
 * the start and synced, and then the file is cut to its length. A reader that finds such a comment takes the
 * text from there, so a crash at any step leaves the old text or the new. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"
#include "base/vector.h"

/* Returns 0 or an errno value. "-" is standard input. */
MUST_USE int config_text_read(const char *path, struct buffer *text);

/* Keeps the file's owner and mode, except that with `is_secret` it is closed to other users. */
bool config_text_write(const char *path, struct bytes text, bool is_secret, struct failure *failure);

/* Zeroed, it stands before the first line. */
struct config_line {
    unsigned number;
    size_t start, end, next; /* offsets; the line's ending lies between the last two */
};

bool config_text_next_line(struct bytes text, struct config_line *line);

/* The words of a line: none for a comment. */
struct config_words {
    bytes_vector list;
    char *room;
};

/* The caller frees the words, whether or not it fails. */
MUST_USE bool config_words_split(struct bytes line, struct config_words *words, struct failure *failure);
void config_words_free(struct config_words *words);

/* Appends a word, in quotes if it needs them. */
void config_text_add_word(struct buffer *text, struct bytes word);
