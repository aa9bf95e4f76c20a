/* What a replica and its primary say to each other before the stream starts, one request at a time. */
#include "server/replication.h"
#include "server/server.h"

#include <inttypes.h>

enum {
    MAX_REQUEST_NUMBERS = 4
};

static void ask(struct server *server, const char *subcommand, const uint64_t numbers[], size_t count)
{
    char room[MAX_REQUEST_NUMBERS][INTEGER_TEXT_SIZE];
    struct bytes arguments[2 + MAX_REQUEST_NUMBERS] = {BYTES("REPLICATE"), bytes_of(subcommand)};
    for (size_t i = 0; i < count; i++)
        arguments[2 + i] = (struct bytes){room[i], (size_t)(format_u64(room[i], numbers[i]) - room[i])};
    follower_send(server, arguments, 2 + count);
}

static void send_password(struct server *server, const struct settings *settings)
{
    struct bytes login[3];
    follower_send(server, login, replication_login(settings, login));
}

/* A node of a cluster is known by one address. */
static void send_address(struct server *server, const struct settings *settings)
{
    const struct endpoint *node = server->instance.routes.clustered ? &server->member.self.endpoint : NULL;
    const char *host = node ? node->host : settings->replica_announce_ip;
    int64_t port = node ? node->port : settings->replica_announce_port;
    char room[INTEGER_TEXT_SIZE];
    struct bytes arguments[] = {BYTES("REPLCONF"), BYTES("listening-port"),
                                i64_to_bytes(room, port ? port : replication_own_port(settings)),
                                BYTES("ip-address"), bytes_of(host)};
    follower_send(server, arguments, host[0] ? 5 : 3);
}

/* Sends that request, or the first after it that applies. */
static void go_on(struct server *server, enum greeting greeting)
{
    struct follower *follower = &server->follower;
    const struct settings *settings = &server->instance.settings;
    greeting += greeting == GREETING_AUTH && !settings->masterauth[0];
    greeting += greeting == GREETING_TAKEOVER && follower->takeover == TAKEOVER_NONE;
    follower->greeting = greeting;
    if (greeting == GREETING_AUTH) {
        send_password(server, settings);
    } else if (greeting == GREETING_ADDRESS) {
        send_address(server, settings);
    } else if (greeting == GREETING_TAKEOVER) {
        follower->takeover = TAKEOVER_IN_DOUBT;
        ask(server, "TAKEOVER", &server->keeper.log.history, 1);
    } else {
        ask(server, "OFFER", &(uint64_t){WIRE_VERSION}, 1);
    }
}

void greeting_begin(struct server *server)
{
    server->follower.phase = FOLLOWER_GREETS;
    server->follower.migration.active = false;
    go_on(server, GREETING_AUTH);
}

static void ask_for_copy(struct server *server, const struct offer *other)
{
    struct follower *follower = &server->follower;
    struct copy *copy = &follower->job.copy;
    uint64_t epoch = lineage_epoch_before(&other->lineage, UINT64_MAX);
    struct partial_copy has = copy_progress(copy, epoch == follower->copy_epoch);
    follower->copy_epoch = epoch;
    copy->announced = false;
    if (has.log_end == 0)
        copy->sequence = server->keeper.log.current.name.number + 2;
    ask(server, "COPY", (uint64_t[]){has.position, has.salt, has.offset, has.log_end}, 4);
}

static void take_offer(struct server *server, struct bytes text)
{
    struct follower *follower = &server->follower;
    /* The log has led if a Redis was at this address. */
    if (!server->keeper.log.follows)
        log_follow(&server->keeper.log);
    struct offer own = replication_offer(server), other;
    if (!offer_read(text, &other)) {
        follower_lose(server, "its answer is not that of a Suanpan primary");
        return;
    }
    struct circumstances known = follower->known;
    /* A copy of an unrelated history is only ever begun on an order. */
    known.ordered |= own.history != other.history && follower->job.copy.facts.history == other.history;
    follower->primary_end = other.log_end;
    follower->decision = offer_decide(&own, &other, known);
    follower->greeting = GREETING_START;

    switch (follower->decision.course) {
    case COURSE_RESUME:
        ask(server, "FROM",
            (uint64_t[]){own.history, lineage_epoch_before(&own.lineage, own.log_end), own.log_end}, 3);
        break;
    case COURSE_COPY:
        ask_for_copy(server, &other);
        break;
    case COURSE_REWIND:
        notice(NOTICE_WARNING,
               "This log parts from the primary's at position %" PRIu64 ", %" PRIu64
               " bytes before its end. Going back to there.",
               follower->decision.fork, own.log_end - follower->decision.fork);
        follower_begin_rewind(server, follower->decision.fork);
        break;
    case COURSE_WAIT:
        follower_lose(server, "it is a replica that has yet to catch up with this one");
        break;
    default:
        follower_lose(server, "it %s, so this replica keeps its data. To give that up, send REPLICAOF again",
                      follower->decision.course == COURSE_REFUSE_EMPTY ? "is empty"
                                                                       : "has an unrelated history");
    }
}

static void take_error(struct server *server, struct bytes text)
{
    struct follower *follower = &server->follower;
    bool unknown = text.length >= 19 && bytes_is(bytes_head(text, 19), "ERR unknown command");
    if (follower->greeting == GREETING_TAKEOVER && !bytes_is(bytes_head(text, 7), "LOADING"))
        follower->takeover = TAKEOVER_FAILED;
    if (follower->greeting == GREETING_OFFER && unknown)
        migration_begin(server);
    else if (follower->greeting == GREETING_AUTH && unknown) /* The answer repeats the password. */
        follower_lose(server, "it has no command AUTH");
    else
        follower_lose(server, "it answers: %.*s", BYTES_ARGS(bytes_head(text, 256)));
}

static void take_reply(struct server *server, struct bytes line)
{
    struct follower *follower = &server->follower;
    if (follower->migration.active) {
        migration_take_line(server, line);
        return;
    }
    if (line.length == 0 || (line.data[0] != '+' && line.data[0] != '-')) {
        follower_lose(server, "it does not speak the Redis protocol");
        return;
    }
    struct bytes text = bytes_slice(line, 1, line.length);
    if (line.data[0] == '-') {
        take_error(server, text);
    } else if (follower->greeting == GREETING_OFFER) {
        take_offer(server, text);
    } else if (follower->greeting < GREETING_OFFER) {
        follower->takeover = follower->greeting == GREETING_TAKEOVER ? TAKEOVER_NONE : follower->takeover;
        go_on(server, follower->greeting + 1);
    } else if (follower->decision.course == COURSE_RESUME) {
        follower_begin_stream(server);
    } else {
        notice(NOTICE_NORMAL, "Copying the data of the primary");
        follower->phase = FOLLOWER_COPIES;
    }
}

void greeting_advance(struct server *server)
{
    struct wire_reader *wire = &server->follower.job.wire;
    while (server->follower.phase == FOLLOWER_GREETS) {
        struct bytes line;
        if (wire_take_line(wire, &line))
            take_reply(server, line);
        else if (!follower_receive(server))
            return;
    }
}
