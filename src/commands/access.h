/* Who a client is, and what it may do: the users, logging in, and the guards. Command thread only.
 *
 * Invariants:
 *  1. Every client has a user, which is `default` until it logs in, and which outlives it.
 *  2. A client's `is_checked` is false only if it has logged in and its user is unrestricted. Such a client's
 *     requests come here only if their command is watched.
 *  3. `requirepass` is empty while the default user needs no password. */
#pragma once

#include "commands/acl_check.h"
#include "commands/audit.h"

struct client;

typedef VECTOR(struct acl_user *) acl_users; /* in the order of their names */

/* A `rename-command`. The texts are owned. */
struct renaming {
    char *from, *to;
};

struct access {
    acl_users users;
    struct acl_user *default_user;
    struct acl_user *root; /* as whom `admin-password` logs in: named default too, but not among the users */
    struct acl_user *nobody; /* of clients that are closing because theirs is gone */
    bool default_has_rules;  /* rather than only `requirepass` */
    bool is_open;            /* the default user needs no password */
    bool has_password;       /* some user has, or `admin-password` is set */
    VECTOR(struct renaming) renamings;
    struct audit audit;
};

void access_init(struct instance *instance);

/* After the clients have been freed. */
void access_free(struct access *access);

/* Whether the request may run or be queued; if not, this replies and logs why. The first is for dispatch: it
 * also logs a watched command that is about to run. */
MUST_USE enum status access_admit(struct call *call);
MUST_USE enum status access_vet(struct call *call);

/* What ACL DRYRUN says. False if there is no objection. */
bool access_explain(struct acl_user *user, const struct acl_request *request, struct buffer *text);

/* AUTH. `name` has NULL data if none was given. */
MUST_USE enum status access_log_in(struct call *call, struct bytes name, struct bytes password);

/* As when it connected. */
void access_log_out(struct instance *instance, struct client *client);

/* Gives a client the rights that another once had, without a password. False if the user is gone or off. */
MUST_USE bool access_assume(struct instance *instance, struct client *client, struct bytes name,
                            bool is_admin);

const char *client_user_name(const struct client *client);

/* Whether it has logged in, and nothing keeps it from the commands that `admin-password` guards. */
bool client_may_operate(const struct instance *instance, const struct client *client);

/* Where the user is, or would be put. */
bool acl_users_find(const acl_users *users, struct bytes name, size_t *at);

/* Returns the user of that name whose place it takes, or NULL. */
struct acl_user *acl_users_put(acl_users *users, struct acl_user *user);
void acl_users_free(acl_users *users);

/* NULL if there is none. */
struct acl_user *access_find_user(const struct access *access, struct bytes name);

/* These take the users over, and close the connections that lose their user or a channel that they listen to;
 * that of `running`, if it is among them, after its reply. The last gives the default user, unless that is
 * among them, all rights. */
void access_put_user(struct instance *instance, struct acl_user *user, struct client *running);
void access_remove_user(struct instance *instance, struct acl_user *user, struct client *running);
void access_replace_users(struct instance *instance, acl_users *users, struct client *running);

/* Call when `requirepass` has been set, and when any setting has. */
void access_apply_requirepass(struct instance *instance);
void access_apply_settings(struct instance *instance);

/* Call when another engine may have numbered or classed the commands. */
void access_forget_verdicts(struct access *access);
