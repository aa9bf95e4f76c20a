/* Whether a user's rules allow a request. Command thread only. */
#pragma once

#include "commands/acl_user.h"

/* Of those that several selectors give, the last here is told. */
enum acl_objection {
    ACL_ALLOWED,
    ACL_NO_COMMAND,
    ACL_NO_KEY,
    ACL_NO_CHANNEL,
    ACL_NO_UNNAMED_KEYS,
};

struct acl_verdict {
    enum acl_objection objection;
    size_t at; /* the argument that it is about */
};

struct acl_request {
    const struct registry *registry;
    const struct known_command *known;
    const struct bytes *args;
    size_t count;
};

struct acl_verdict acl_check(struct acl_user *user, const struct acl_request *request);

/* A pattern is allowed only by the very same pattern. */
bool acl_allows_channel(const struct acl_user *user, struct bytes channel, bool is_pattern);
