/* Where users and renamed commands come from, and where users are saved: `user` and `rename-command`
 * directives, and the `aclfile`. Command thread only. */
#pragma once

#include "server/server.h"

/* At the start, once the working folder is the data folder. A failure names its line. */
MUST_USE bool users_open(struct server *server, const config_directives *directives, struct failure *failure);

/* Changes nothing if it fails. */
MUST_USE bool users_load(struct instance *instance, const struct registry *registry, struct client *running,
                         struct failure *failure);

/* Call when CONFIG SET has set `requirepass`. */
void users_apply_requirepass(struct server *server);

static inline struct acl_context users_context(const struct instance *instance,
                                               const struct registry *registry)
{
    return (struct acl_context){registry, instance->settings.acl_pubsub_default == PUBSUB_ALL_CHANNELS};
}
