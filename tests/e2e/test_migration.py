"""Following a live Redis, and taking its place. ORACLE_SERVER chooses the release."""

import contextlib
import itertools
import socket

import pytest

from support import rdb
from support.cold import ALL_COLD, wait_until_cold
from support.replication import (ask, count, follow, info, noise, point, replicaof, wait_for_reason,
                                 wait_in_step)
from support.resp import Error, encode
from support.server import HOST
from support.snapshots import wait_for_snapshot
from support.tables import table_info, wait_for_rows
from support.wait import PATIENCE_SECONDS, now_ms, wait_past, wait_until
from workload.duel import FAMILIES, Duel


@pytest.fixture
def source(oracle):
    oracle.options += ["--repl-diskless-sync-delay", 0, "--repl-backlog-size", "20mb"]
    return oracle.restart()


def wait_caught_up(replica, source):
    def caught_up():
        theirs, ours = info(source), info(replica)
        return (ours["master_link_status"], ours["slave_repl_offset"]) == ("up", theirs["master_repl_offset"])
    wait_until(caught_up, "the replica has the whole stream")


def migrate(replica, source):
    point(replica, source)
    wait_caught_up(replica, source)
    return replica


@pytest.fixture
def assert_verified(run_tool, source):
    """Redis 6 sends times to live, and not deadlines."""
    def verify(replica):
        wait_caught_up(replica, source)
        result = run_tool("verify", source.port, replica.port, "--slack-ms", 60_000 if source.version < (7,)
                          else 0)
        assert result.returncode == 0, result.stdout + result.stderr
    return verify


def reads_history(arguments):
    """That raises delivery counts, which Redis does not send to its replicas."""
    if arguments[0] != b"XREADGROUP" or b"STREAMS" not in arguments:
        return False
    keys_and_ids = arguments[arguments.index(b"STREAMS") + 1:]
    return any(id != b">" for id in keys_and_ids[len(keys_and_ids) // 2:])


def write_at_random(client, dice, batches):
    makers, weights = zip(*[(maker, weight) for family in FAMILIES for maker, weight, _ in family.makers])
    for _ in range(batches):
        made = [maker(dice) for maker in dice.choices(makers, weights, k=dice.choice([3, 60]))]
        commands = [command.arguments for command in itertools.chain.from_iterable(
            some if isinstance(some, list) else [some] for some in made)
            if not reads_history(command.arguments)]
        commands.insert(0, ("SELECT", dice.database()))
        client.pipeline([("MULTI",), *commands, ("EXEC",)] if dice.chance(0.3) else commands)


@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_a_migration_under_writes_ends_with_the_same_data(source, start_server, assert_verified, diskless):
    redis = source.client()
    redis.load([("CONFIG", "SET", "repl-diskless-sync", diskless), ("CONFIG", "SET", "requirepass", "secret"),
                ("AUTH", "secret"), *rdb.of_every_kind()])
    server = start_server("--masterauth", "secret", *rdb.EAGER)
    client = server.client()
    client.load([("SET", "old", 1), ("TABLE", "CREATE", "post:*", "HASH", "reposts", "likes"),
                 ("TABLE", "CREATE", "string *.", "TEXT"), ("TABLE", "INDEX", "post:*", "ADD", "likes")])
    point(server, source)
    wait_until(lambda: redis.load([("INCR", "counted"), ("RPUSH", "list many", "more")]) and
               info(server)["master_link_status"] == "up", "the link is up")
    redis("CONFIG", "SET", "requirepass", "")
    assert_verified(server)
    wait_for_rows(client, "views:*", rdb.ROWS)
    assert table_info(client, "post:*")["fields"] == [b"reposts", b"likes"]
    assert table_info(client, "post:*")["indexes"][0] == b"likes"
    assert table_info(client, "string *.")["rows"] > 20
    assert client("SET", "key", 1).code == "READONLY"
    assert client("ROLE")[3] == b"connected" and count(source, "sync_full") == 1

    expected = rdb.contents(server)
    assert client.pipeline([("REPLICAOF", "NO", "ONE"), ("SET", "mine", 1)]) == ["OK", "OK"]
    rdb.assert_same(rdb.contents(server.restart(kill=True)), expected | {(0, b"mine"): ("string", b"1", -1)})


def test_cuts_kills_and_snapshots_cost_no_second_copy(source, start_server, relay_to, assert_verified,
                                                      scaled):
    relay, redis = relay_to(source), source.client()
    server = start_server(*replicaof(relay), "--table-threshold", 2, "--log-segment-size", "64kb")
    wait_caught_up(server, source)
    downstream = follow(start_server(), server)
    duel = Duel(server, source, "migration", wide=False)
    dice = duel.dice
    for trouble in ["cut", "kill", "snapshot", "stop", "kill", "cut", "snapshot", "client kill"]:
        relay.cut_at = relay.passed_bytes + dice.randint(1, 3000) if trouble == "cut" else None
        write_at_random(redis, dice, max(scaled(60), 20))
        if trouble == "cut":
            wait_until(lambda: relay.cut_at is None, "the link is cut")
        elif trouble == "client kill":
            ask(server, "CLIENT", "KILL", "TYPE", "master")
        else:
            if trouble == "snapshot":
                wait_caught_up(server, source)
                wait_for_snapshot(server.client())
                assert ask(server, "SAVE") == "OK"
            server.restart(kill=trouble != "stop")
        wait_until(lambda: relay.unblock() or info(server)["master_link_status"] == "up", "the link is up")
        wait_caught_up(server, source)
        duel.compare_with(server)
    wait_in_step(downstream, server)
    duel.compare_with(downstream)
    assert (count(source, "sync_full"), count(downstream, "sync_rewinds")) == (1, 0)

    # Its log has the source's offsets too, so it can take over the migration.
    migrate(downstream, source)
    write_at_random(redis, dice, 20)
    wait_caught_up(downstream, source)
    duel.compare_with(downstream)
    assert count(source, "sync_full") == 1


def test_rows_go_cold_while_it_follows(source, start_server, assert_verified):
    redis = source.client()
    redis.load(rdb.of_every_kind())
    server = start_server(*replicaof(source), *ALL_COLD, *rdb.EAGER)
    for _ in range(2):
        assert_verified(server)
        wait_until_cold(server.client())
        redis.load(("HINCRBY", key, "likes", 1) for key in redis("KEYS", "post:*1"))
        assert_verified(server.restart(kill=True))
    assert count(source, "sync_full") == 1


def test_only_the_source_expires_keys(source, server, client, assert_verified):
    redis = source.client()
    migrate(server, source)
    deadline = now_ms(redis) + 1000
    relayed = [("SET", "kept", 5), ("PEXPIREAT", "kept", deadline), ("INCR", "kept"), ("PERSIST", "kept"),
               ("RESTORE", "restored", deadline, rdb.payload(b"\0\1x"), "ABSTTL"), ("PERSIST", "restored"),
               ("SET", "gone", 1), ("PEXPIREAT", "gone", deadline)]
    with server.client() as sleeper:
        sleeper.send(b"DEBUG SLEEP 1.1\r\n")
        redis.load(relayed)
        wait_past(redis, deadline)
        assert sleeper.read() == "OK"
    assert redis("GET", "gone") is None
    assert_verified(server)
    assert client.pipeline([("MGET", "kept", "restored", "gone"), ("DBSIZE",)]) == [[b"6", b"x", None], 2]
    assert client.info()["expired_keys"] == "0"


def test_functions_and_their_effects_follow(source, server, client, assert_verified):
    code = "#!lua name=%s\nredis.register_function('%s', function(k) return redis.call('INCR', k[1]) end)"
    redis = source.client()
    redis.load([("FUNCTION", "LOAD", code % (name, name)) for name in ("first", "doomed")])
    migrate(server, source)
    redis.load([("FUNCTION", "LOAD", code % ("second", "second")), ("FUNCTION", "DELETE", "doomed"),
                ("FCALL", "first", 1, "calls")])
    assert_verified(server)
    client("REPLICAOF", "NO", "ONE")
    assert client.pipeline([("FCALL", name, 1, "calls") for name in ("first", "second")]) == [2, 3]
    assert isinstance(client("FCALL", "doomed", 1, "calls"), Error)


def test_wait_and_publish_reach_it_and_its_replicas(source, server, start_server):
    redis = source.client()
    downstream = follow(start_server(), migrate(server, source))
    listeners = [server.client(), downstream.client()]
    for listener in listeners:
        listener("SUBSCRIBE", "news")
    assert redis.pipeline([("EVAL", "redis.call('SET', 'key', 7)", 0), ("SCRIPT", "FLUSH"),
                           ("WAIT", 1, 0)])[2] == 1
    assert server.restart(kill=True).client()("GET", "key") == b"7"

    wait_in_step(downstream, migrate(server, source))
    listeners[0] = server.client()
    listeners[0]("SUBSCRIBE", "news")
    redis("PUBLISH", "news", "hello")
    assert [listener.read() for listener in listeners] == [[b"message", b"news", b"hello"]] * 2


@contextlib.contextmanager
def canned_source(server):
    """Plays a Redis up to the PSYNC that `server` sends, and yields the connection."""
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        assert ask(server, "REPLICAOF", *listener.getsockname()) == "OK"
        with listener.accept()[0] as link:
            link.settimeout(PATIENCE_SECONDS)
            while b"PSYNC" not in (request := link.recv(1000)):
                link.sendall(b"-ERR unknown command\r\n" if b"REPLICATE" in request else b"+OK\r\n")
            yield link


def full_sync(file):
    return b"\n\n+FULLRESYNC %b 1000\r\n\n$%d\r\n%b" % (b"a" * 40, len(file), file)


def test_a_type_that_it_lacks_stops_it_and_the_old_data_stays(server, client):
    client("SET", "old", 1)
    filler = b"\0\1a" + rdb.string(bytes(600_000))
    with canned_source(server) as link:
        link.sendall(full_sync(b"REDIS0014" + filler + b"\xfe\1\x1c\x06sparse"))
        wait_for_reason(server, 'the key "sparse" in database 1 is an array')
    assert client("KEYS", "*") == [b"old"]
    wait_until(lambda: not (server.dir / "incoming").exists(), "the stage is removed")


@pytest.mark.parametrize("answer", [b"+CONTINUE\r\n", b"+FULLRESYNC short 1\r\n", b"-LOADING wait\r\n",
                                    b"+FULLRESYNC %b 1\r\n$EOF:short\r\n" % (b"a" * 40)])
def test_an_answer_that_makes_no_sense_changes_nothing(server, client, answer):
    client("SET", "old", 1)
    with canned_source(server) as link:
        link.sendall(answer)
        wait_until(lambda: "it answers PSYNC with" in server.output, "it gives up")
    assert client("KEYS", "*") == [b"old"]


def test_a_transaction_is_applied_only_once_it_is_whole(server, client):
    first = encode("SET", "a", 1)
    rest = encode("MULTI") + encode("INCR", "a") + encode("SELECT", 1) + encode("SET", "b", "x" * 50_000)
    with canned_source(server) as link:
        link.sendall(full_sync(rdb.file(b"")) + first + rest + encode("EXEC")[:-1])
        wait_until(lambda: info(server).get("slave_repl_offset") == str(1000 + len(first)),
                   "it has the first")
        assert client("GET", "a") == b"1"
        link.sendall(b"\n" + encode("REPLCONF", "GETACK", "*"))
        end = 1000 + len(first + rest + encode("EXEC") + encode("REPLCONF", "GETACK", "*"))
        while encode("REPLCONF", "ACK", end)[4:] not in link.recv(1000):
            pass
        assert client.pipeline([("GET", "a"), ("SELECT", 1), ("STRLEN", "b")]) == [b"2", "OK", 50_000]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_command_that_it_lacks_stops_it_until_an_order(source, server, client, assert_verified,
                                                         in_transaction):
    source.options += ["--rename-command", "APPEND", "NOVELTY"]
    redis, lacking = source.restart().client(), ("NOVELTY", "events", "x")
    migrate(server, source)
    commands = [("MULTI",), ("SET", "with", 1), lacking, ("EXEC",)] if in_transaction else [lacking]
    redis.load([("SET", "before", 1), *commands, ("SET", "after", 1)])
    wait_for_reason(server, '"NOVELTY" "events"')
    assert client("KEYS", "*") == [b"before"]
    assert_verified(migrate(server, source))


def test_guards_renames_and_maxmemory_do_not_hold_the_source_back(source, start_server):
    server = start_server(*replicaof(source), "--requirepass", "secret", "--rename-command", "SWAPDB", "",
                          "--maxmemory", 1, "--maxmemory-policy", "allkeys-random")
    client, redis = server.client(), source.client()
    client("AUTH", "secret")
    wait_until(lambda: client.info().get("master_link_status") == "up", "the link is up")
    redis.load([("SET", "old", 1), ("FLUSHALL",), ("SELECT", 1), ("SET", "new", 1), ("SWAPDB", 0, 1)])
    wait_until(lambda: client("KEYS", "*") == [b"new"], "it has run them all")
    assert list(client.info("keyspace")) == ["db0"]


def test_a_transaction_over_the_limit_waits_for_a_higher_one(source, start_server, assert_verified):
    server = migrate(start_server("--client-query-buffer-limit", "1mb"), source)
    source.client().load([("MULTI",), *noise("key", 60, 100_000), ("EXEC",)])
    wait_for_reason(server, "over client-query-buffer-limit")
    assert server.client().load([("DBSIZE",), ("CONFIG", "SET", "client-query-buffer-limit", "1gb")])[0] == 0
    assert_verified(migrate(server, source))
    assert count(source, "sync_full") == 1


def test_a_command_that_fails_here_stops_it(source, start_server):
    server = migrate(start_server("--databases", 2), source)
    source.client().load([("SELECT", 5), ("SET", "key", 1)])
    wait_for_reason(server, "DB index is out of range")
    assert ask(server, "DBSIZE") == 0


def test_a_source_that_comes_back_without_its_data_wipes_nothing(source, start_server, assert_verified):
    source.client()("SET", "precious", 1)
    server = start_server(*replicaof(source))
    assert_verified(server)
    source.kill()
    (source.dir / "dump.rdb").unlink(missing_ok=True)
    source.start()
    for _ in range(2):
        wait_for_reason(server, "another replication id")
        assert ask(server, "GET", "precious") == b"1"
        server.restart()
    assert ask(migrate(server, source), "DBSIZE") == 0


def test_after_a_long_gap_the_source_is_copied_again_unless_it_is_empty(source, start_server,
                                                                        assert_verified):
    redis = source.client()
    redis.load([("SET", "first", 1), ("CONFIG", "SET", "repl-backlog-size", 16384)])
    server = start_server(*replicaof(source))
    assert_verified(server)
    server.stop()
    redis.load(noise("gap", 200))
    assert_verified(server.start())
    assert count(source, "sync_full") == 2

    server.stop()
    redis.load([*noise("gap", 200), ("FLUSHALL",)])
    wait_for_reason(server.start(), "it is empty")
    assert ask(server, "DBSIZE") == 201


def test_it_follows_a_redis_replica_and_goes_on_after_a_failover_there(source, new_process, server, client):
    middle = new_process(source.program, [*source.options[4:], *replicaof(source)]).start()
    redis = source.client()
    wait_caught_up(middle, source)
    redis.load([("SELECT", 3), ("SET", "key", 1), ("WAIT", 1, 0)])
    migrate(server, middle)
    # The stream does not say again which database it is in.
    redis.load([("INCR", "key"), ("WAIT", 1, 0)])
    middle.client().load([("REPLICAOF", "NO", "ONE"), ("SELECT", 3), ("INCR", "key")])
    wait_caught_up(server, middle)
    assert client.pipeline([("DBSIZE",), ("SELECT", 3), ("GET", "key")]) == [0, "OK", b"3"]
    assert count(middle, "sync_full") == 1


def test_writes_of_its_own_are_not_mistaken_for_the_sources(source, server, assert_verified):
    source.client()("SET", "shared", 1)
    migrate(server, source).restart()
    assert_verified(migrate(server, source))
    assert count(source, "sync_full") == 1

    server.client().load([("REPLICAOF", "NO", "ONE"), ("INCR", "shared")])
    server.options += replicaof(source)
    wait_for_reason(server.restart(), "not a copy of its own")
    assert_verified(migrate(server, source))
    assert count(source, "sync_full") == 2


def test_the_dump_of_a_redis_replica_goes_on_where_that_stopped(source, new_server, assert_verified,
                                                                run_tool):
    redis, server = source.client(), new_server(*replicaof(source))
    redis.load([("SELECT", 3), ("SET", "first", 1)])
    assert run_tool("export", "--rdb", server.dir / "dump.rdb", "-p", source.port).returncode == 0
    redis("INCR", "first")
    assert_verified(server.start())
    assert count(source, "sync_full") == 1


@pytest.mark.parametrize("fault", ["cut", "spoil"])
def test_a_file_that_does_not_arrive_whole_leaves_the_old_data(source, server, relay_to, assert_verified,
                                                               fault):
    relay = relay_to(source)
    source.client().load(noise("key", 600))
    ask(server, "SET", "old", 1)
    setattr(relay, f"{fault}_at", 400_000)
    point(server, relay)
    wait_for_reason(server, "at offset" if fault == "spoil" else "closed")
    assert ask(server, "KEYS", "*") == [b"old"]
    relay.unblock()
    if fault == "spoil":
        point(server, relay)
    assert_verified(server)


def test_a_damaged_stream_is_asked_for_again(source, server, relay_to, assert_verified):
    relay, redis = relay_to(source), source.client()
    point(server, relay)
    assert redis.pipeline([("SET", "key", 1), ("WAIT", 1, 0)])[1] == 1
    wait_caught_up(server, source)
    relay.spoil_at = relay.passed_bytes
    assert not isinstance(redis("INCR", "key"), Error)
    assert_verified(server)
    assert "its stream is damaged at offset" in server.output and count(source, "sync_full") == 1
