/* A user of Redis's ACL: its passwords and rights, as rules give them and as text shows them. Command thread
 * only. */
#pragma once

#include "base/buffer.h"
#include "commands/registry.h"

struct acl_hash {
    unsigned char bytes[32]; /* SHA-256 */
};

struct acl_pattern {
    struct bytes text; /* owned, with a NUL after it */
    enum key_right rights;
};

typedef VECTOR(struct acl_pattern) acl_patterns;

/* Rights that hold together: one selector has to allow a command with all its keys and channels. */
struct acl_selector {
    bool all_commands, all_keys, all_channels;
    acl_patterns rules; /* such as "-@dangerous", which amend `all_commands` in order */
    acl_patterns keys, channels;
    uint8_t verdicts[REGISTRY_MAX_COMMANDS]; /* what acl_check has made of the rules; zeroes to forget it */
};

struct acl_user {
    char *name;
    bool is_on, needs_no_password, skips_sanitizing;
    bool is_as_declared; /* in a file, or on the command line; a copy is not */
    VECTOR(struct acl_hash) passwords;
    VECTOR(struct acl_selector) selectors; /* at least one */
};

/* What rules are read against. */
struct acl_context {
    const struct registry *registry;
    bool all_channels; /* `acl-pubsub-default` */
};

struct acl_hash acl_hash_of(struct bytes password);

/* In a time that does not depend on them. */
bool acl_hashes_equal(const struct acl_hash *a, const struct acl_hash *b);

/* Whether it has no space or NUL, as names and patterns must not. */
bool acl_is_word(struct bytes text);

/* One that is off, and may do nothing. */
struct acl_user *acl_user_create(struct bytes name, bool all_channels);
struct acl_user *acl_user_copy(const struct acl_user *user);
void acl_user_free(struct acl_user *user);

/* A selector may be spread over several rules. If one fails, those before it have been applied. The failure
 * never shows a password. */
MUST_USE bool acl_user_apply(struct acl_user *user, const struct bytes rules[], size_t count,
                             struct acl_context context, struct failure *failure);

/* Makes this its only password; an empty one, none needed. */
void acl_user_set_password(struct acl_user *user, struct bytes password);
bool acl_user_has_password(const struct acl_user *user, const struct acl_hash *hash);

bool acl_user_is_unrestricted(const struct acl_user *user);

/* These append rules, with spaces between them. The first gives its line of an ACL file, without the end. */
void acl_user_describe(const struct acl_user *user, struct buffer *text);
void acl_describe_commands(const struct acl_selector *selector, struct buffer *text);
void acl_describe_keys(const struct acl_selector *selector, struct buffer *text);
void acl_describe_channels(const struct acl_selector *selector, struct buffer *text);
void acl_describe_hash(const struct acl_hash *hash, struct buffer *text);

/* Appends the runs of text between spaces. ACL rules know no quotes. */
void acl_split(struct bytes text, bytes_vector *words);
