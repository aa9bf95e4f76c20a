/* The cluster as Redis Cluster's clients and tools expect to see it. */
#include "base/digest.h"
#include "commands/listing.h"
#include "server/info.h"
#include "server/server.h"

#include <stdio.h>

/* Stands in for a view that etcd has yet to give. */
static const struct view NO_VIEW = {0};

static enum status open_view(struct call *call, const struct view **view)
{
    *view = call->instance->routes.view ? call->instance->routes.view : &NO_VIEW;
    if (!call->instance->routes.clustered)
        return reply_error(call->reply, "ERR This instance has cluster support disabled");
    return STATUS_OK;
}

/* A shard's primary is listed even while it is dead, as in Redis, since clients refuse a map with holes. */
struct listed_node {
    char id[NODE_ID_SIZE];
    const struct endpoint *endpoint;
    bool is_primary, is_alive;
};

typedef VECTOR(struct listed_node) listed_nodes;

/* The primary first. */
static listed_nodes list_nodes(const struct view *view, const struct shard *shard)
{
    listed_nodes listed = {0};
    const struct endpoint *primary = &shard->charter.primary;
    if (shard->primary_lease || (primary->port && slot_set_count(&shard->slots) > 0))
        VECTOR_PUSH(&listed, (struct listed_node){"", primary, true, shard->primary_lease != 0});
    FOR_EACH_NODE (node, view) {
        if (listed.count > 0 && strcmp(node->shard, shard->name) == 0 &&
            !endpoint_equal(&node->endpoint, primary))
            VECTOR_PUSH(&listed, (struct listed_node){"", &node->endpoint, false, true});
    }
    for (size_t i = 0; i < listed.count; i++)
        node_make_id(listed.items[i].endpoint, listed.items[i].id);
    return listed;
}

static enum status cluster_slots(struct call *call)
{
    const struct view *view;
    TRY(open_view(call, &view));
    size_t start = reply_length(call->reply), count = 0;
    for (unsigned first = 0, end = 0; first < SLOT_COUNT; first = end) {
        while (end < SLOT_COUNT && view->owners[end] == view->owners[first])
            end++;
        listed_nodes nodes =
            view->owners[first] ? list_nodes(view, view_owner(view, first)) : (listed_nodes){0};
        if (nodes.count == 0)
            continue;
        reply_array(call->reply, 2 + nodes.count);
        reply_integer(call->reply, first);
        reply_integer(call->reply, end - 1);
        for (const struct listed_node *node = nodes.items; node < nodes.items + nodes.count; node++) {
            reply_array(call->reply, 4);
            reply_text(call->reply, node->endpoint->host);
            reply_integer(call->reply, node->endpoint->port);
            reply_text(call->reply, node->id);
            reply_map(call->reply, 0);
        }
        VECTOR_FREE(&nodes);
        count++;
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static void reply_shard_node(struct call *call, const struct listed_node *node)
{
    const struct server *server = server_of(call);
    struct reply *reply = call->reply;
    bool is_self = strcmp(node->id, server->member.self.id) == 0;
    reply_map(reply, 7);
    reply_named_text(reply, "id", node->id);
    reply_named_integer(reply, "port", node->endpoint->port);
    reply_named_text(reply, "ip", node->endpoint->host);
    reply_named_text(reply, "endpoint", node->endpoint->host);
    reply_named_text(reply, "role", node->is_primary ? "master" : "replica");
    reply_named_integer(reply, "replication-offset", is_self ? (int64_t)log_end(&server->keeper.log) : 0);
    reply_named_text(reply, "health", node->is_alive ? "online" : "fail");
}

static enum status cluster_shards(struct call *call)
{
    const struct view *view;
    TRY(open_view(call, &view));
    struct reply *reply = call->reply;
    size_t start = reply_length(reply), count = 0;
    FOR_EACH_SHARD (shard, view) {
        listed_nodes nodes = list_nodes(view, shard);
        if (nodes.count == 0)
            continue;
        reply_map(reply, 2);
        reply_text(reply, "slots");
        size_t slots_start = reply_length(reply), bounds = 0;
        for (struct slot_run run = {0}; slot_set_next_run(&shard->slots, &run); bounds += 2) {
            reply_integer(reply, run.first);
            reply_integer(reply, run.end - 1);
        }
        reply_heading_at(reply, slots_start, reply_array, bounds);
        reply_text(reply, "nodes");
        reply_array(reply, nodes.count);
        for (size_t i = 0; i < nodes.count; i++)
            reply_shard_node(call, &nodes.items[i]);
        VECTOR_FREE(&nodes);
        count++;
    }
    return reply_heading_at(reply, start, reply_array, count);
}

/* There is no bus, and its port is given as the one that nodes do use. */
static void describe_node(const struct call *call, const struct shard *shard, const listed_nodes *nodes,
                          size_t index, struct buffer *text)
{
    const struct listed_node *node = &nodes->items[index];
    buffer_printf(text, "%s %s:%" PRId64 "@%" PRId64 " %s%s%s %s 0 %" PRId64 " %" PRIu64 " %s", node->id,
                  node->endpoint->host, node->endpoint->port, node->endpoint->port,
                  strcmp(node->id, server_of(call)->member.self.id) == 0 ? "myself," : "",
                  node->is_primary ? "master" : "slave", node->is_alive ? "" : ",fail",
                  node->is_primary ? "-" : nodes->items[0].id, call->store->now_ms, shard->charter.term,
                  node->is_alive ? "connected" : "disconnected");
    if (node->is_primary && slot_set_count(&shard->slots) > 0) {
        buffer_append_byte(text, ' ');
        slot_set_write(&shard->slots, text);
    }
}

static enum status cluster_nodes(struct call *call)
{
    const struct view *view;
    TRY(open_view(call, &view));
    struct buffer text = {0};
    FOR_EACH_SHARD (shard, view) {
        listed_nodes nodes = list_nodes(view, shard);
        for (size_t i = 0; i < nodes.count; i++) {
            describe_node(call, shard, &nodes, i, &text);
            buffer_append_byte(&text, '\n');
        }
        VECTOR_FREE(&nodes);
    }
    return reply_report(call->reply, &text);
}

static enum status cluster_replicas(struct call *call)
{
    const struct view *view;
    TRY(open_view(call, &view));
    char *id = bytes_duplicate(call->args[2]);
    const struct node *node = view_node(view, id);
    const struct shard *shard = node ? view_shard(view, node->shard) : NULL;
    memory_free(id);
    if (!node)
        return reply_error(call->reply, "ERR Unknown node %.*s", SHOWN(call->args[2]));
    if (!node_is_primary(node, shard))
        return reply_error(call->reply, "ERR The specified node is not a master");
    listed_nodes nodes = list_nodes(view, shard);
    struct buffer text = {0};
    reply_array(call->reply, nodes.count - 1);
    for (size_t i = 1; i < nodes.count; i++, text.length = 0) {
        describe_node(call, shard, &nodes, i, &text);
        reply_bulk(call->reply, buffer_bytes(&text));
    }
    buffer_free(&text);
    VECTOR_FREE(&nodes);
    return STATUS_OK;
}

static void add_cluster_fields(const struct server *server, struct buffer *text)
{
    const struct member *member = &server->member;
    const struct view *view = member->view ? member->view : &NO_VIEW;
    const struct shard *own = member_shard(member);
    uint64_t assigned = 0, served = 0, size = 0;
    FOR_EACH_SHARD (shard, view) {
        unsigned slots = slot_set_count(&shard->slots);
        assigned += slots;
        served += shard->primary_lease ? slots : 0;
        size += slots > 0;
    }
    bool has_lease = round_clock_ms() < member->held_until_ms;
    add_text(text, "cluster_state", has_lease && assigned == SLOT_COUNT ? "ok" : "fail");
    add_count(text, "cluster_slots_assigned", assigned);
    add_count(text, "cluster_slots_ok", served);
    add_count(text, "cluster_slots_pfail", 0);
    add_count(text, "cluster_slots_fail", assigned - served);
    add_count(text, "cluster_known_nodes", view->nodes.count);
    add_count(text, "cluster_size", size);
    add_count(text, "cluster_current_epoch", view->version);
    add_count(text, "cluster_my_epoch", own ? own->charter.term : 0);
    add_text(text, "cluster_name", member->round.cluster);
    add_text(text, "cluster_shard", member->self.shard);
    add_number(text, "cluster_has_lease", has_lease);
    add_number(text, "cluster_leads", server->instance.routes.leads);
    add_text(text, "cluster_trouble", member->trouble.message);
}

void cluster_section(const struct server *server, struct buffer *text)
{
    add_number(text, "cluster_enabled", server->instance.routes.clustered);
    if (server->instance.routes.clustered)
        add_cluster_fields(server, text);
}

static enum status cluster_info(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    struct buffer text = {0};
    add_cluster_fields(server_of(call), &text);
    return reply_report(call->reply, &text);
}

static enum status cluster_myid(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    return reply_text(call->reply, server_of(call)->member.self.id);
}

static enum status cluster_myshardid(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    struct endpoint name = {0};
    char id[NODE_ID_SIZE];
    snprintf(name.host, sizeof name.host, "%s", server_of(call)->member.self.shard);
    node_make_id(&name, id);
    return reply_text(call->reply, id);
}

static enum status cluster_keyslot(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    return reply_integer(call->reply, key_slot(call->args[2], BY_CHECKSUM));
}

static enum status cluster_keys_in_slot(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    int64_t slot, most = INT64_MAX;
    TRY(call_integer(call, 2, &slot));
    if (call->count == 4)
        TRY(call_integer(call, 3, &most));
    if (slot < 0 || slot >= SLOT_COUNT || most < 0)
        return reply_error(call->reply,
                           call->count == 4 ? "ERR Invalid slot or number of keys" : "ERR Invalid slot");
    struct scan_filter filter = {.by_slot = true, .slot = (unsigned)slot};
    return listing_run_for(call, &(struct listing_request){filter, (size_t)most, call->count == 3});
}

static enum status cluster_failover(struct call *call)
{
    const struct view *view;
    TRY(open_view(call, &view));
    struct server *server = server_of(call);
    const struct shard *shard = member_shard(&server->member);
    bool forced = call->count == 3 && (call_is(call, 2, "force") || call_is(call, 2, "takeover"));
    if (call->count > 2 && !forced)
        return STATUS_SYNTAX;
    if (call->instance->routes.is_primary)
        return reply_error(call->reply, "ERR You should send CLUSTER FAILOVER to a replica");
    bool has_primary = shard && shard->primary_lease;
    if (!forced && (!has_primary || server->follower.phase != FOLLOWER_STREAMS))
        return reply_error(call->reply, "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE");
    member_ask_to_lead(server, !has_primary);
    return reply_ok(call->reply);
}

static enum status cluster_by_tool(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    return reply_error(call->reply,
                       "ERR this cluster is kept in etcd: nodes join by `cluster-etcd`, and `suanpan "
                       "cluster` moves slots");
}

static enum status set_read_mode(struct call *call)
{
    TRY(open_view(call, &(const struct view *){0}));
    if (!call_is(call, 0, "asking"))
        call->client->reads_stale = call_is(call, 0, "readonly");
    return reply_ok(call->reply);
}

#define BY_TOOL(name, arity)                                                                             \
    {                                                                                                    \
        name, cluster_by_tool, arity, COMMAND_ADMIN | COMMAND_STALE | COMMAND_NO_ASYNC_LOADING, NO_KEYS, \
            "...", "Is refused: `suanpan cluster` manages the cluster."                                  \
    }

static const struct command SUBCOMMANDS[] = {
    {"info", cluster_info, 2, COMMAND_STALE, NO_KEYS, "", "Tells the state of the cluster."},
    {"slots", cluster_slots, 2, COMMAND_ANYTIME, NO_KEYS, "",
     "Lists the runs of slots, each with its nodes."},
    {"shards", cluster_shards, 2, COMMAND_ANYTIME, NO_KEYS, "",
     "Lists the shards, each with its slots and nodes."},
    {"nodes", cluster_nodes, 2, COMMAND_STALE, NO_KEYS, "", "Describes each node in a line."},
    {"replicas", cluster_replicas, 3, COMMAND_ADMIN | COMMAND_STALE, NO_KEYS, "node-id",
     "Describes the replicas of a primary."},
    {"slaves", cluster_replicas, 3, COMMAND_ADMIN | COMMAND_STALE, NO_KEYS, "node-id",
     "The same as CLUSTER REPLICAS."},
    {"myid", cluster_myid, 2, COMMAND_STALE, NO_KEYS, "", "Tells this node's id."},
    {"myshardid", cluster_myshardid, 2, COMMAND_STALE, NO_KEYS, "", "Tells the id of this node's shard."},
    {"keyslot", cluster_keyslot, 3, COMMAND_STALE, NO_KEYS, "key", "Tells a key's slot."},
    {"countkeysinslot", cluster_keys_in_slot, 3, COMMAND_STALE, NO_KEYS, "slot",
     "Counts this node's keys in a slot, by going over all keys."},
    {"getkeysinslot", cluster_keys_in_slot, 4, COMMAND_STALE, NO_KEYS, "slot count",
     "Lists this node's keys in a slot, by going over all keys."},
    {"failover", cluster_failover, -2, COMMAND_ADMIN | COMMAND_STALE | COMMAND_NO_ASYNC_LOADING, NO_KEYS,
     "[FORCE|TAKEOVER]",
     "Has this replica change places with its primary; or, if forced, lead though it is behind."},
    BY_TOOL("addslots", -3),
    BY_TOOL("addslotsrange", -4),
    BY_TOOL("delslots", -3),
    BY_TOOL("setslot", -4),
    BY_TOOL("meet", -4),
    BY_TOOL("forget", 3),
    BY_TOOL("replicate", 3),
    {0},
};

static const struct command COMMANDS[] = {
    {"cluster", NULL, -2, 0, NO_KEYS, "subcommand ...", "Tells of the cluster.", SUBCOMMANDS},
    {"readonly", set_read_mode, 1, COMMAND_ANYTIME | COMMAND_FAST, NO_KEYS, "",
     "Lets this connection read from a replica, or from a primary that has lost its lease."},
    {"readwrite", set_read_mode, 1, COMMAND_ANYTIME | COMMAND_FAST, NO_KEYS, "", "Ends READONLY."},
    {"asking", set_read_mode, 1, COMMAND_FAST, NO_KEYS, "", "Changes nothing: no slot is ever partly moved."},
    {0},
};

const struct command_family cluster_commands = {"cluster", NULL, COMMANDS};
