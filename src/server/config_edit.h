/* Changes the text of a config or ACL file so that it gives certain settings and users, and leaves all else
 * as it is. Any thread. */
#pragma once

#include "server/config_file.h"

/* The texts are owned. */
struct saved_user {
    char *name;
    char *line;          /* NULL if it needs none */
    bool is_as_declared; /* so whatever line it has can stay */
};

typedef VECTOR(struct saved_user) saved_users; /* all, in the order of their names */

/* `names` are of the settings to see to, as for words_hold; "user" among them stands for the users. Returns
 * whether a secret was put into the text. */
bool config_edit(const struct config_source *source, struct buffer *text, const struct settings *wanted,
                 const saved_users *users, const char *names);

void config_edit_aclfile(struct buffer *text, const saved_users *users);
