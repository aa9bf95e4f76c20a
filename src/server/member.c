#include "server/member.h"

#include "commands/blocking.h"
#include "server/clients.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    ROUND_MS = 250,
    HURRIED_ROUND_MS = 20,
    ETCD_TIMEOUT_MS = 900,
    /* For which a request to lead stands. */
    REQUEST_MS = 5000,
};

/* The address that it listens at, unless that is all of them. */
static void choose_host(const struct settings *settings, char host[HOST_TEXT_SIZE])
{
    const char *first = settings->bind + (settings->bind[0] == '-');
    struct in6_addr address = {0};
    if (host_read((struct bytes){first, strcspn(first, " ")}, host) &&
        (inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1) &&
        !IN6_IS_ADDR_UNSPECIFIED(&address))
        return;
    host[0] = '\0';
}

static bool check_settings(const struct settings *settings, struct failure *failure)
{
    if (!settings->cluster_etcd[0] || !settings->cluster_shard[0])
        return failure_set(failure, "cluster-etcd and cluster-shard are needed together");
    if (!cluster_name_is_valid(settings->cluster_shard) || !cluster_name_is_valid(settings->cluster_name))
        return failure_set(failure,
                           "cluster-shard and cluster-name take up to 63 letters, digits, '.', '-' and '_'");
    if (settings->replicaof[0] || settings->shard_modulo[0])
        return failure_set(failure,
                           "a node of a cluster takes neither replicaof nor shard-modulo: etcd decides");
    return true;
}

bool member_open(struct server *server, struct failure *failure)
{
    const struct settings *settings = &server->instance.settings;
    struct member *member = &server->member;
    struct endpoint *endpoint = &member->self.endpoint;
    if (!settings->cluster_etcd[0] && !settings->cluster_shard[0])
        return true;
    if (!check_settings(settings, failure))
        return false;
    endpoint->port =
        settings->cluster_announce_port ? settings->cluster_announce_port : replication_own_port(settings);
    if (!endpoint->port)
        return failure_set(failure, "a node of a cluster needs a TCP port");
    if (!settings->cluster_announce_ip[0])
        choose_host(settings, endpoint->host);
    else if (!host_read(bytes_of(settings->cluster_announce_ip), endpoint->host))
        return failure_set(failure, "cluster-announce-ip is not a host name or an address");

    snprintf(member->self.shard, sizeof member->self.shard, "%s", settings->cluster_shard);
    snprintf(member->round.cluster, sizeof member->round.cluster, "%s", settings->cluster_name);
    member->round.lease_seconds = settings->cluster_lease;
    node_make_id(endpoint, member->self.id);
    server->instance.routes.clustered = true;
    server->instance.routes.node_id = member->self.id;
    server->keeper.replicates = true;
    store_follow(server->instance.store, true);
    struct etcd_options options = {settings->cluster_etcd,
                                   settings->cluster_etcd_user,
                                   settings->cluster_etcd_password,
                                   settings->cluster_etcd_ca_file,
                                   settings->cluster_etcd_cert_file,
                                   settings->cluster_etcd_key_file,
                                   ETCD_TIMEOUT_MS};
    return etcd_open(&member->round.etcd, &options, failure);
}

void member_close(struct server *server)
{
    if (!server->instance.routes.clustered)
        return;
    worker_await(WORKER_ETCD);
    worker_collect(WORKER_ETCD);
    round_close(&server->member.round);
    peers_close(server);
    view_free(server->member.view);
    server->instance.routes.view = NULL;
    buffer_free(&server->instance.routes.outbox.buffer);
}

static void write_share_name(const struct member *member, char name[SHARE_NAME_SIZE])
{
    snprintf(name, SHARE_NAME_SIZE, "%s/%s", member->round.cluster, member->self.shard);
}

bool member_check_data(const struct server *server, struct failure *failure)
{
    const struct store *store = server->instance.store;
    const struct share *share = &store->share;
    const struct view *view = server->member.view;
    char name[SHARE_NAME_SIZE];
    write_share_name(&server->member, name);
    if (share->modulus != BY_CHECKSUM)
        return failure_set(failure, "this data is a part by shard-modulo, which cannot join a cluster");
    if (share->is_set && strcmp(share->name, name) != 0)
        return failure_set(failure, "this data belongs to the shard %s, and not to %s", share->name, name);
    for (unsigned i = 1; i < store->database_count; i++) {
        if (database_size(store->databases[i]) > 0)
            return failure_set(failure, "database %u has keys, and a cluster has only database 0", i);
    }
    if (!view || !view->id)
        return true;
    if (share->cluster_id && share->cluster_id != view->id)
        return failure_set(failure, "this data belongs to another cluster of the name %s", view->cluster);
    if (!share->is_set && database_size(store->databases[0]) > 0)
        return failure_set(failure,
                           "this data is from outside the cluster, whose slots are given out already");
    return true;
}

struct shard *member_shard(const struct member *member)
{
    return member->view ? view_shard(member->view, member->self.shard) : NULL;
}

static void set_leads(struct server *server, bool leads)
{
    struct instance *instance = &server->instance;
    if (instance->routes.leads == leads)
        return;
    instance->routes.leads = leads;
    if (!leads) {
        clients_abandon_after(instance, server->member.released,
                              "CLUSTERDOWN This node is no longer the primary", "its lease may have lapsed");
        store_follow(instance->store, true);
        taker_abandon(server);
        replicas_end_slices(&server->replicas);
    }
    sharding_reroute(server);
    replication_apply_settings(server);
}

void member_check_lease(struct server *server)
{
    struct member *member = &server->member;
    if (!server->instance.routes.leads)
        return;
    if (round_clock_ms() < member->held_until_ms) {
        member->released = server->keeper.log.settled;
        return;
    }
    notice(NOTICE_WARNING,
           "The lease has not been renewed in time, so this node stops serving as the primary.");
    set_leads(server, false);
}

/* Brings the share in line with the map. False if that cannot be done, or not yet. */
static bool take_share(struct server *server, const struct shard *shard)
{
    struct store *store = server->instance.store;
    const struct view *view = server->member.view;
    struct share share = store->share;
    if (view->id && share.version > view->version) {
        failure_set(&server->member.trouble, "etcd's map is older than the one that this data has followed");
        return false;
    }
    write_share_name(&server->member, share.name);
    share.is_set = true;
    share.term = shard->charter.term;
    /* Without a map, as after the loss of etcd, the shares are all that tells where the keys are. */
    if (view->id) {
        share.cluster_id = view->id;
        share.version = view->version;
        share_assign(&share, &shard->slots);
    }
    if (share_equal(&share, &store->share))
        return true;
    bool changes_slots = !slot_set_equal(&share.owned, &store->share.owned);
    /* The purge that follows must not reach whoever has taken the keys, nor theirs this server. */
    if (changes_slots) {
        replicas_end_slices(&server->replicas);
        taker_stop(server);
        server->taker.trouble.message[0] = '\0';
    }
    store_follow(store, false);
    if (server->keeper.log.mode != LOG_ON || store_set_share(store, &share) != STATUS_OK)
        return false;
    log_request_sync(store->log);
    if (changes_slots)
        notice(NOTICE_NORMAL, "This shard now has %u slots", slot_set_count(&share.owned));
    return true;
}

static void lead(struct server *server, const struct shard *shard)
{
    struct member *member = &server->member;
    struct routes *routes = &server->instance.routes;
    if (!routes->is_primary) {
        replication_lead(server);
        notice(NOTICE_NORMAL, "This node is the primary of the shard %s, in term %" PRIu64, shard->name,
               shard->charter.term);
        member->sample = (struct rank){0};
        member->wants_lead_until_ms = member->forced_until_ms = 0;
    }
    routes->is_primary = true;
    if (!routes->leads)
        member->released = log_end(&server->keeper.log);
    set_leads(server, round_clock_ms() < member->held_until_ms && take_share(server, shard));
    store_follow(server->instance.store, !routes->leads || member->pledge.kind == PLEDGE_LEAD);
}

static void follow(const struct call *outer, const struct shard *shard)
{
    struct server *server = server_of(outer);
    const struct follower *follower = &server->follower;
    if (server->instance.routes.is_primary)
        moves_abandon(server);
    server->instance.routes.is_primary = false;
    set_leads(server, false);
    /* It may be this node's last process, whose lease has yet to lapse. */
    const struct endpoint *primary = shard && shard->primary_lease ? &shard->charter.primary : NULL;
    if (primary && !endpoint_equal(primary, &server->member.self.endpoint) &&
        (follower->phase == FOLLOWER_OFF || !endpoint_equal(primary, &follower->primary))) {
        blocking_reroute(outer);
        replication_follow(outer, primary, false);
    }
}

/* Returns whether there is a new view. */
static bool take_round(struct server *server)
{
    struct member *member = &server->member;
    struct round *round = &member->round;
    struct routes *routes = &server->instance.routes;
    routes->rounds_ended = routes->rounds_begun;
    if (!round->succeeded) {
        if (!member->trouble.message[0])
            notice(NOTICE_WARNING, "%s", round->failure.message);
        member->trouble = round->failure;
        return false;
    }
    if (member->trouble.message[0] && round_clock_ms() >= member->held_until_ms)
        notice(NOTICE_NORMAL, "etcd answers again.");
    member->trouble.message[0] = '\0';
    member->held_until_ms = round->held_until_ms;
    if (member->self.lease != round->lease)
        member->lease_granted_ms = round_clock_ms();
    member->self.lease = round->lease;
    if (!member->self.endpoint.host[0] && host_read(bytes_of(round->local_host), member->self.endpoint.host))
        node_make_id(&member->self.endpoint, member->self.id);
    if (!round->view)
        return false;
    view_free(member->view);
    routes->view = member->view = round->view;
    round->view = NULL;
    return true;
}

static void act_on_view(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct member *member = &server->member;
    const struct shard *shard = member_shard(member);
    member->is_refused = !member_check_data(server, &member->trouble);
    if (member->is_refused)
        notice_fatal(member->trouble.message);
    else if (node_is_primary(&member->self, shard))
        lead(server, shard);
    else
        follow(outer, shard);
}

/* The floor trails by one to two periods, which is how far a replica may lag and still be elected. */
static void propose_floor(struct server *server, struct proposal *proposal)
{
    struct member *member = &server->member;
    const struct shard *shard = member_shard(member);
    int64_t now_ms = round_clock_ms();
    if (now_ms - member->sampled_ms < server->instance.settings.cluster_max_lag * 1000)
        return;
    struct charter charter = shard->charter;
    charter.floor = member->sample;
    if (rank_is_below(shard->charter.floor, charter.floor)) {
        propose_charter(proposal, member->view, shard, &charter);
        propose_if_led(proposal, member->view, shard);
    }
    member->sample = (struct rank){shard->charter.term, server->keeper.log.synced};
    member->sampled_ms = now_ms;
}

static void propose_turn_change(const struct member *member, struct proposal *proposal)
{
    const struct view *view = member->view;
    if (member->wants_turn && !view->turn_revision)
        propose_turn(proposal, view, &member->self);
    else if (!member->wants_turn && view->turn_lease == member->self.lease)
        propose_turn(proposal, view, NULL);
}

static void describe_self(struct server *server)
{
    struct member *member = &server->member;
    const struct taker *taker = &server->taker;
    const struct view *view = member->view;
    bool is_primary = server->instance.routes.is_primary, takes = taker->phase != TAKER_IDLE;
    /* Once all has come, the giver hanging up most likely means that the move is done. */
    const char *trouble = takes && !taker->latest.theirs ? taker->trouble.message : "";
    node_set_trouble(&member->self, is_primary ? trouble : server->follower.trouble.message);
    member->self.taken_percent = takes ? taker->permille / 50 * 5 : 0;
    const struct share *share = &server->instance.store->share;
    if (!view->move.from[0] && (!is_primary || (share->version >= view->version && !share->has_strays)))
        member->self.settled_version = view->version;
}

/* A move's steps each wait for a round, and another move often follows. */
static bool is_near_move(struct member *member)
{
    const struct move *move = &member->view->move;
    if (strcmp(move->from, member->self.shard) == 0 || strcmp(move->to, member->self.shard) == 0)
        member->moved_ms = round_clock_ms();
    return member->moved_ms && round_clock_ms() - member->moved_ms < ROUND_MS;
}

/* At most one change that rests on the view, so that none fails for another's sake. Returns whether to hurry.
 */
static bool propose(struct server *server, struct proposal *proposal)
{
    struct member *member = &server->member;
    const struct shard *shard = member_shard(member);
    bool hurries = member->self.wants_lead = round_clock_ms() < member->wants_lead_until_ms;
    if (!member->view || member->self.lease != member->round.lease || server->stopping)
        return !member->trouble.message[0];
    /* One that is loading for the first time would only hold an election up. */
    if (server->instance.loading && !view_node(member->view, member->self.id))
        return false;

    if (server->instance.routes.leads) {
        moves_propose(server, proposal);
        hurries |= is_near_move(member);
    } else if (!shard || !shard->primary_lease) {
        hurries |= election_propose(server, proposal);
    }
    if (!proposal->changes && server->instance.routes.leads)
        propose_floor(server, proposal);
    if (!proposal->changes)
        propose_turn_change(member, proposal);
    describe_self(server);
    propose_node(proposal, member->view, &member->self);
    return hurries || !proposal_is_empty(proposal);
}

static void begin_round(struct server *server)
{
    struct member *member = &server->member;
    struct routes *routes = &server->instance.routes;
    bool hurries = propose(server, &member->round.proposal) && !member->trouble.message[0];
    member->next_round_ms = round_clock_ms() + (hurries ? HURRIED_ROUND_MS : ROUND_MS);
    member->round.rereads = routes->wants_round;
    routes->wants_round = false;
    routes->rounds_begun++;
    worker_start(WORKER_ETCD, &member->round);
}

int64_t member_advance(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct member *member = &server->member;
    struct routes *routes = &server->instance.routes;
    bool collected = worker_collect(WORKER_ETCD), is_new = collected && take_round(server);
    bool acts = member->view && !server->instance.loading && !server->stopping;
    if (acts && collected) {
        act_on_view(outer);
    }
    if (acts && routes->is_primary)
        moves_advance(server);
    if (collected) {
        memset(&routes->expected, member->self.wants_lead ? 0xff : 0, sizeof routes->expected);
        clients_retry(&server->instance);
    }
    if (server->taker.latest.theirs && member->view && strcmp(member->view->move.to, member->self.shard) == 0)
        routes->expected = member->view->move.slots;
    peers_advance(server, is_new);

    int64_t now_ms = round_clock_ms();
    if (!worker_is_busy(WORKER_ETCD) && !member->is_refused &&
        (now_ms >= member->next_round_ms || routes->wants_round))
        begin_round(server);
    return worker_is_busy(WORKER_ETCD) ? ROUND_MS * 1000 : MAX(member->next_round_ms - now_ms, 1) * 1000;
}

void member_ask_to_lead(struct server *server, bool forced)
{
    struct member *member = &server->member;
    *(forced ? &member->forced_until_ms : &member->wants_lead_until_ms) = round_clock_ms() + REQUEST_MS;
    member->next_round_ms = 0;
    memset(&server->instance.routes.expected, 0xff, sizeof(struct slot_set));
}

bool member_take_turn(struct server *server, bool wanted)
{
    struct member *member = &server->member;
    if (member->wants_turn != wanted)
        member->next_round_ms = 0;
    member->wants_turn = wanted;
    /* A job is not put off for want of etcd. */
    return !server->instance.routes.clustered || round_clock_ms() >= member->held_until_ms ||
           member->view->turn_lease == member->self.lease;
}
