#include "cli/registrar.h"

#include "base/clock.h"
#include "cli/report.h"
#include "cli/shard_facts.h"

enum {
    PATIENCE_MS = 20 * 1000
};

void registrar_open(struct registrar *registrar, const struct cluster_address *address,
                    const struct address *login)
{
    const char *cluster = address->name;
    *registrar = (struct registrar){.cluster = cluster, .login = *login};
    struct failure failure;
    if (!cluster_name_is_valid(cluster))
        fail_usage("a cluster's name has up to 63 letters, digits, '.', '-' and '_'");
    if (!etcd_open(&registrar->etcd, &address->etcd, &failure))
        fail_usage("%s", failure.message);
    for (size_t left = json_array_size(registrar->etcd.urls); left > 0 && !registrar->view; left--)
        registrar->view = view_read(&registrar->etcd, cluster, &failure);
    if (!registrar->view)
        fail("%s", failure.message);
    if (registrar->view->shards.count == 0)
        fail("no node has joined a cluster named %s", cluster);
}

void registrar_close(struct registrar *registrar)
{
    view_free(registrar->view);
    etcd_close(&registrar->etcd);
}

void registrar_refresh(struct registrar *registrar)
{
    struct failure failure;
    view_free(registrar->view);
    for (int64_t end_ms = clock_steady_ms() + PATIENCE_MS;
         !(registrar->view = view_read(&registrar->etcd, registrar->cluster, &failure)); pause_briefly()) {
        if (clock_steady_ms() > end_ms)
            fail("%s; run this again once it is back", failure.message);
    }
}

bool registrar_submit(struct registrar *registrar, struct proposal *proposal)
{
    struct failure failure;
    enum proposal_outcome outcome = proposal_submit(proposal, &registrar->etcd, &failure);
    registrar->doubts = outcome == PROPOSAL_IN_DOUBT ? registrar->doubts + 1 : 0;
    if (registrar->doubts > 2 * json_array_size(registrar->etcd.urls) + 2)
        fail("%s", failure.message);
    registrar_refresh(registrar);
    return outcome == PROPOSAL_ACCEPTED;
}

struct shard *registrar_shard(const struct registrar *registrar, const char *name)
{
    struct shard *shard = view_shard(registrar->view, name);
    if (!shard)
        fail("the cluster %s has no shard %s", registrar->cluster, show(bytes_of(name)).text);
    return shard;
}

struct address registrar_address(const struct registrar *registrar, const struct endpoint *node)
{
    struct address address = registrar->login;
    address.socket_path = NULL;
    address.host = node->host;
    address.port = (int)node->port;
    return address;
}

redisContext *registrar_connect(const struct registrar *registrar, const struct endpoint *node)
{
    struct address address = registrar_address(registrar, node);
    return connection_open(&address);
}

redisContext *registrar_connect_primary(const struct registrar *registrar, const struct shard *shard)
{
    if (!shard->primary_lease)
        fail("the shard %s has no primary; see suanpan cluster status", shard->name);
    return registrar_connect(registrar, &shard->charter.primary);
}
