#include "cluster/view.h"

#include "base/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    FORMAT_VERSION = 1,
    KEY_SIZE = 32 + 2 * CLUSTER_NAME_SIZE,
};

bool cluster_name_is_valid(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && length < CLUSTER_NAME_SIZE && strspn(name, NAME_LETTERS) == length;
}

void node_make_id(const struct endpoint *endpoint, char id[NODE_ID_SIZE])
{
    for (size_t i = 0; i < NODE_ID_SIZE / 8; i++)
        snprintf(id + 8 * i, 9, "%08" PRIx32,
                 (uint32_t)digest_plain(bytes_of(endpoint->host), (uint64_t)endpoint->port << 8 | i));
}

void node_set_trouble(struct node *node, const char *text)
{
    snprintf(node->trouble, sizeof node->trouble, "%.*s", NODE_TROUBLE_SIZE - 1, text);
    for (char *at = node->trouble; *at; at++)
        *at = *at >= ' ' && *at <= '~' ? *at : (char)'?';
}

static const char *key_of(char key[KEY_SIZE], const char *cluster, const char *kind, const char *name)
{
    snprintf(key, KEY_SIZE, "/suanpan/%s/%s%s", cluster, kind, name);
    return key;
}

struct shard *view_shard(const struct view *view, const char *name)
{
    FOR_EACH_SHARD (shard, view) {
        if (strcmp(shard->name, name) == 0)
            return shard;
    }
    return NULL;
}

const struct node *view_node(const struct view *view, const char *id)
{
    FOR_EACH_NODE (node, view) {
        if (strcmp(node->id, id) == 0)
            return node;
    }
    return NULL;
}

static bool read_name(const char *text, char name[CLUSTER_NAME_SIZE])
{
    return text && cluster_name_is_valid(text) && snprintf(name, CLUSTER_NAME_SIZE, "%s", text);
}

/* A shard is there if any key names it. NULL if the name is not valid. */
static struct shard *meet_shard(struct view *view, const char *name)
{
    struct shard fresh = {0};
    if (!read_name(name, fresh.name) || view->shards.count == UINT16_MAX)
        return NULL;
    if (!view_shard(view, name))
        VECTOR_PUSH(&view->shards, fresh);
    return view_shard(view, name);
}

static bool read_endpoint(const char *host, json_int_t port, struct endpoint *endpoint)
{
    endpoint->port = port;
    return host_read(bytes_of(host), endpoint->host) && port > 0 && port <= UINT16_MAX;
}

static bool read_move(json_t *value, struct view *view)
{
    struct move *move = &view->move;
    const char *from, *to, *slots;
    return json_unpack(value, "{sssssssIsI}", "from", &from, "to", &to, "slots", &slots, "attempt",
                       &move->attempt, "term", &move->term) == 0 &&
           read_name(from, move->from) && read_name(to, move->to) && meet_shard(view, from) &&
           meet_shard(view, to) && slot_set_read(bytes_of(slots), &move->slots);
}

static bool read_map(json_t *value, struct view *view)
{
    json_t *shards, *entry, *move = NULL;
    const char *name, *slots;
    int format, drained;
    if (json_unpack(value, "{sisIsIsos?o}", "format", &format, "id", &view->id, "version", &view->version,
                    "shards", &shards, "move", &move) != 0 ||
        format != FORMAT_VERSION)
        return false;
    json_object_foreach (shards, name, entry) {
        struct shard *shard = meet_shard(view, name);
        if (!shard || json_unpack(entry, "{sssb}", "slots", &slots, "drained", &drained) != 0 ||
            !slot_set_read(bytes_of(slots), &shard->slots))
            return false;
        shard->drained = drained;
    }
    return !move || read_move(move, view);
}

static json_t *slots_value(const struct slot_set *slots)
{
    struct buffer text = {0};
    slot_set_write(slots, &text);
    json_t *value = json_string(text.data);
    buffer_free(&text);
    return value;
}

static json_t *map_value(const struct view *view, const struct move *move, const struct shard shards[])
{
    json_t *entries = json_object(), *moving = NULL;
    for (const struct shard *shard = shards; shard < shards + view->shards.count; shard++) {
        if (shard->drained || slot_set_count(&shard->slots) > 0)
            json_object_set_new(
                entries, shard->name,
                json_pack("{sosb}", "slots", slots_value(&shard->slots), "drained", shard->drained));
    }
    if (move)
        moving = json_pack("{sssssosIsI}", "from", move->from, "to", move->to, "slots",
                           slots_value(&move->slots), "attempt", move->attempt, "term", move->term);
    return json_pack("{sisIsIsoso*}", "format", FORMAT_VERSION, "id", view->id, "version", view->version + 1,
                     "shards", entries, "move", moving);
}

#define CHARTER_FORMAT "{sIsIs[II]sssI}"

static bool read_charter(json_t *value, struct charter *charter)
{
    const char *host;
    json_int_t port;
    return json_unpack(value, CHARTER_FORMAT, "term", &charter->term, "history", &charter->history, "floor",
                       &charter->floor.term, &charter->floor.position, "host", &host, "port", &port) == 0 &&
           read_endpoint(host, port, &charter->primary);
}

static json_t *charter_value(const struct charter *charter)
{
    return json_pack(CHARTER_FORMAT, "term", charter->term, "history", charter->history, "floor",
                     charter->floor.term, charter->floor.position, "host", charter->primary.host, "port",
                     charter->primary.port);
}

#define NODE_FORMAT "{sssssIsbsIsIsss{sIs[II]sbsb}}"

static bool read_node(json_t *value, int64_t lease, struct view *view)
{
    struct node node = {.lease = lease};
    struct ballot *ballot = &node.ballot;
    const char *shard, *host, *trouble;
    json_int_t port;
    int wants_lead, complete, has_keys;
    if (json_unpack(value, NODE_FORMAT, "shard", &shard, "host", &host, "port", &port, "wants_lead",
                    &wants_lead, "settled_version", &node.settled_version, "taken_percent",
                    &node.taken_percent, "trouble", &trouble, "ballot", "term", &ballot->term, "rank",
                    &ballot->rank.term, &ballot->rank.position, "complete", &complete, "has_keys",
                    &has_keys) != 0 ||
        !read_endpoint(host, port, &node.endpoint) || !read_name(shard, node.shard) ||
        !meet_shard(view, shard))
        return false;
    node_make_id(&node.endpoint, node.id);
    node.wants_lead = wants_lead;
    node_set_trouble(&node, trouble);
    ballot->complete = complete;
    ballot->has_keys = has_keys;
    VECTOR_PUSH(&view->nodes, node);
    return true;
}

static json_t *node_value(const struct node *node)
{
    const struct ballot *ballot = &node->ballot;
    return json_pack(NODE_FORMAT, "shard", node->shard, "host", node->endpoint.host, "port",
                     node->endpoint.port, "wants_lead", node->wants_lead, "settled_version",
                     node->settled_version, "taken_percent", node->taken_percent, "trouble", node->trouble,
                     "ballot", "term", ballot->term, "rank", ballot->rank.term, ballot->rank.position,
                     "complete", ballot->complete, "has_keys", ballot->has_keys);
}

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* `key` is without the cluster's prefix. One that this release does not know is passed over. */
static bool read_entry(struct view *view, const char *key, json_t *value, const json_t *entry)
{
    int64_t revision = etcd_get_number(entry, "mod_revision"), lease = etcd_get_number(entry, "lease");
    const char *chartered = after(key, "shards/"), *led = after(key, "primaries/");
    struct shard *shard = chartered || led ? meet_shard(view, led ? led : chartered) : NULL;
    if (shard && chartered) {
        shard->charter_revision = revision;
        return read_charter(value, &shard->charter);
    }
    if (shard) {
        shard->primary_lease = lease;
        shard->primary_revision = revision;
    } else if (strcmp(key, "turn") == 0) {
        view->turn_lease = lease;
        view->turn_revision = revision;
    } else if (strcmp(key, "map") == 0) {
        view->map_revision = revision;
        return read_map(value, view);
    }
    return !after(key, "nodes/") || read_node(value, lease, view);
}

static int compare_shards(const void *a, const void *b)
{
    return strcmp(((const struct shard *)a)->name, ((const struct shard *)b)->name);
}

/* False if a slot has two. */
static bool find_owners(struct view *view)
{
    if (view->shards.count > 1)
        qsort(view->shards.items, view->shards.count, sizeof *view->shards.items, compare_shards);
    for (size_t i = 0; i < view->shards.count; i++) {
        for (struct slot_run run = {0}; slot_set_next_run(&view->shards.items[i].slots, &run);) {
            for (unsigned slot = run.first; slot < run.end; slot++) {
                if (view->owners[slot])
                    return false;
                view->owners[slot] = (uint16_t)(i + 1);
            }
        }
    }
    return true;
}

struct view *view_read(struct etcd *etcd, const char *cluster, struct failure *failure)
{
    char prefix[KEY_SIZE];
    json_t *response =
        etcd_call(etcd, "kv/range", etcd_prefix_request(key_of(prefix, cluster, "", "")), failure);
    if (!response)
        return NULL;
    struct view *view = memory_allocate_zeroed(sizeof *view);
    snprintf(view->cluster, sizeof view->cluster, "%s", cluster);
    view->revision = etcd_get_number(json_object_get(response, "header"), "revision");

    const json_t *entries = json_object_get(response, "kvs");
    struct buffer key = {0}, text = {0};
    bool valid = view->revision > 0 || failure_set(failure, "what answers there is not etcd");
    for (size_t i = 0; valid && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        etcd_get_bytes(entry, "key", &key);
        etcd_get_bytes(entry, "value", &text);
        json_t *value = json_loadb(text.data, text.length, 0, NULL);
        const char *own = after(key.data, prefix);
        valid = (own && read_entry(view, own, value, entry)) ||
                failure_set(failure, "etcd's key %s is not as this release writes it", key.data);
        json_decref(value);
    }
    valid = valid && (find_owners(view) ||
                      failure_set(failure, "etcd's key %smap gives a slot to two shards", prefix));
    buffer_free(&key);
    buffer_free(&text);
    json_decref(response);
    if (!valid)
        view_free(view);
    return valid ? view : NULL;
}

void view_free(struct view *view)
{
    if (!view)
        return;
    VECTOR_FREE(&view->shards);
    VECTOR_FREE(&view->nodes);
    memory_free(view);
}

static void append(json_t **list, json_t *item)
{
    if (!*list)
        *list = json_array();
    json_array_append_new(*list, item);
}

/* Removes the key if the value is NULL. */
static void propose(struct proposal *proposal, const char *key, int64_t revision, json_t *value,
                    int64_t lease)
{
    append(&proposal->conditions, etcd_is_unchanged(key, revision));
    append(&proposal->changes, value ? etcd_put(key, value, lease) : etcd_delete(key));
}

void propose_map(struct proposal *proposal, const struct view *view, const struct move *move,
                 const struct shard shards[])
{
    char key[KEY_SIZE];
    json_t *value = map_value(view, move, shards);
    ASSERT(value);
    propose(proposal, key_of(key, view->cluster, "map", ""), view->map_revision, value, 0);
}

void propose_charter(struct proposal *proposal, const struct view *view, const struct shard *shard,
                     const struct charter *charter)
{
    char key[KEY_SIZE];
    propose(proposal, key_of(key, view->cluster, "shards/", shard->name), shard->charter_revision,
            charter ? charter_value(charter) : NULL, 0);
}

void propose_primary(struct proposal *proposal, const struct view *view, const struct shard *shard,
                     const struct node *node)
{
    char key[KEY_SIZE];
    propose(proposal, key_of(key, view->cluster, "primaries/", shard->name), shard->primary_revision,
            json_string(node->id), node->lease);
}

void propose_turn(struct proposal *proposal, const struct view *view, const struct node *node)
{
    char key[KEY_SIZE];
    propose(proposal, key_of(key, view->cluster, "turn", ""), view->turn_revision,
            node ? json_string(node->id) : NULL, node ? node->lease : 0);
}

void propose_if_led(struct proposal *proposal, const struct view *view, const struct shard *shard)
{
    char key[KEY_SIZE];
    append(&proposal->conditions,
           etcd_is_unchanged(key_of(key, view->cluster, "primaries/", shard->name), shard->primary_revision));
}

void propose_node(struct proposal *proposal, const struct view *view, const struct node *node)
{
    char key[KEY_SIZE];
    const struct node *known = view_node(view, node->id);
    json_t *value = node_value(node), *old = known && known->lease == node->lease ? node_value(known) : NULL;
    if (!json_equal(value, old))
        append(&proposal->regardless,
               etcd_put(key_of(key, view->cluster, "nodes/", node->id), json_incref(value), node->lease));
    json_decref(value);
    json_decref(old);
}

enum proposal_outcome proposal_submit(struct proposal *proposal, struct etcd *etcd, struct failure *failure)
{
    json_t *all = json_array();
    json_array_extend(all, proposal->changes);
    json_array_extend(all, proposal->regardless);
    json_t *response = etcd_call(etcd, "kv/txn",
                                 json_pack("{sO*sosO*}", "compare", proposal->conditions, "success", all,
                                           "failure", proposal->regardless),
                                 failure);
    enum proposal_outcome outcome = !response ? PROPOSAL_IN_DOUBT
                                    : json_is_true(json_object_get(response, "succeeded"))
                                        ? PROPOSAL_ACCEPTED
                                        : PROPOSAL_OUTDATED;
    json_decref(response);
    proposal_clear(proposal);
    return outcome;
}

void proposal_clear(struct proposal *proposal)
{
    json_decref(proposal->conditions);
    json_decref(proposal->changes);
    json_decref(proposal->regardless);
    *proposal = (struct proposal){0};
}
