"""A replica as its users see it, when nothing goes wrong."""

import signal

import pytest

from support.folders import strings
from support.replication import (ask, count, follow, info, noise, point, replicaof, wait_for_reason,
                                 wait_in_step)
from support.resp import NULL_ARRAY, Error, as_dict, encode
from support.snapshots import wait_for_snapshot
from support.wait import now_ms, wait_past, wait_until

READ_ONLY = Error("READONLY You can't write against a read only replica.")
NO_REPLICAS = Error("NOREPLICAS Not enough good replicas to write.")


@pytest.fixture
def replica(start_server, server):
    return follow(start_server(), server)


def test_a_replica_gets_old_and_new_writes_and_keeps_them(start_server, server, client):
    client.load(("INCRBY", f"views:{number}", number) for number in range(3000))
    replica = start_server(*replicaof(server))
    client.load(("INCR", f"views:{number}") for number in range(0, 6000, 2))
    wait_in_step(replica, server)

    assert strings(replica.client()) == strings(client)
    assert ask(replica, "TABLE", "LIST") == [b"views:*"]
    held = strings(client)
    server.stop()
    assert strings(replica.restart(kill=True).client()) == held


def test_both_sides_describe_the_link_as_redis_does(server, client, replica):
    client("SET", "key", 1)
    wait_in_step(replica, server)
    offset = count(server, "master_repl_offset")

    assert client("ROLE") == [b"master", offset, [[b"127.0.0.1", b"%d" % replica.port, b"%d" % offset]]]
    assert ask(replica, "ROLE") == [b"slave", b"127.0.0.1", server.port, b"connected", offset]
    assert as_dict(ask(replica, "HELLO"))[b"role"] == b"replica"
    ours, theirs = info(replica), info(server)
    assert ours.items() >= {"role": "slave", "master_host": "127.0.0.1", "master_port": str(server.port),
                            "slave_repl_offset": str(offset), "slave_priority": "100", "slave_read_only": "1",
                            "master_replid": theirs["master_replid"]}.items()
    assert (theirs["connected_slaves"], theirs["sync_full"], theirs["sync_partial_ok"]) == ("1", "1", "0")
    assert b"flags=S" in client("CLIENT", "LIST", "TYPE", "replica")
    assert b"flags=M" in ask(replica, "CLIENT", "LIST", "TYPE", "master")
    assert replica.client().config("replicaof") == f"127.0.0.1 {server.port}"
    assert ask(replica, "REPLICAOF", server.host, server.port) == "OK Already connected to specified master"


def test_a_replica_has_every_field_that_a_redis_replica_has(server, replica, oracle):
    oracle.client()("REPLICAOF", server.host, server.port)
    wait_until(lambda: "cannot be a replica of Suanpan" in oracle.output, "Redis is refused")
    server.stop()
    wait_until(lambda: info(replica)["master_link_status"] == "down", "the link is down")
    ours, theirs = replica.client().info("replication"), oracle.client().info("replication")
    assert {name for name in theirs if name.startswith(("master_", "slave_", "repl_"))} - set(ours) <= {
        "master_current_sync_attempts", "master_total_sync_attempts"}


def test_a_replica_refuses_writes_until_it_is_promoted(replica):
    client = replica.client()
    assert client.pipeline([("SET", "a", 1), ("FLUSHALL",), ("BLPOP", "a", 0), ("GET", "a")]) == [
        READ_ONLY, READ_ONLY, READ_ONLY, None]
    assert client.pipeline([("MULTI",), ("INCR", "a"), ("EXEC",)])[1:] == [
        READ_ONLY, Error("EXECABORT Transaction discarded because of previous errors.")]
    assert client("WAIT", 0, 0).text.startswith("ERR WAIT cannot be used with replica")
    assert "must be one of" in client("CONFIG", "SET", "replica-read-only", "no").text
    assert client.pipeline([("REPLICAOF", "NO", "ONE"), ("INCR", "a")]) == ["OK", 1]


def test_a_transaction_that_demotes_still_logs_all_its_writes(start_server, relay_to, server, client):
    relay = relay_to(start_server())
    relay.block()
    replies = client.pipeline([("MULTI",), ("SET", "a", 1), ("SLAVEOF", relay.host, relay.port),
                               ("SET", "b", 2), ("EXEC",)])
    assert replies[-1] == ["OK"] * 3
    assert client("SET", "c", 3) == READ_ONLY
    assert strings(server.restart(kill=True).client()) == {b"a": b"1", b"b": b"2"}


@pytest.mark.parametrize("arguments, error", [(("host", 0), "port"), (("host", "x"), "port"),
                                              (("a\r\nrole:master", 1), "host"), (("a b", 1), "host")])
def test_a_bad_address_is_refused(client, arguments, error):
    assert client("REPLICAOF", *arguments) == Error(f"ERR Invalid master {error}")
    assert client("ROLE")[0] == b"master"


def test_a_bad_replicaof_stops_the_start(new_server):
    output = new_server("--replicaof", "localhost", 70000).fail_to_start()
    assert "replicaof takes a host and a port" in output


def test_a_replica_hides_an_expired_key_and_leaves_its_removal_to_the_primary(server, client, replica):
    client("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    deadline = now_ms(client) + 200
    client("SET", "brief", 1, "PXAT", deadline)
    wait_in_step(replica, server)
    wait_past(client, deadline)
    assert (ask(replica, "GET", "brief"), ask(replica, "DBSIZE")) == (None, 1)
    client("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: ask(replica, "DBSIZE") == 0, "the removal arrives")


def test_a_reader_of_a_replica_never_sees_part_of_a_transaction(server, client, replica, scaled):
    transaction = [("MULTI",), *[("INCR", f"part:{number}") for number in range(scaled(20_000))], ("EXEC",)]
    reader = replica.client()
    client.send(b"".join(encode(*command) for command in transaction) * 5)

    def is_done():
        first, last = reader("MGET", "part:0", f"part:{scaled(20_000) - 1}")
        assert first == last
        return last == b"5"
    wait_until(is_done, "all transactions have arrived")


def test_a_chain_passes_on_writes_and_messages_in_order(start_server, server, client, replica):
    last = follow(start_server(), replica)
    listener, reader = last.client(), last.client()
    listener.pipeline([("SUBSCRIBE", "news"), ("SSUBSCRIBE", "shard")])
    for number in range(20):
        client.load([("SET", "latest", number), ("PUBLISH", "news", number)])
        assert listener.read() == [b"message", b"news", b"%d" % number]
        assert reader("GET", "latest") == b"%d" % number
    client("SPUBLISH", "shard", "x" * 600_000)
    assert listener.read() == [b"smessage", b"shard", b"x" * 600_000]


def test_a_replica_tells_watchers_and_subscribers_of_changes(server, client, replica):
    watcher, listener = replica.client(), replica.client()
    watcher.load([("CONFIG", "SET", "notify-keyspace-events", "KA"), ("WATCH", "key")])
    listener("SUBSCRIBE", "__keyspace@0__:key")
    client.load([("SET", "key", "a"), ("DEL", "key"), ("HSET", "key", "a", 1)])
    assert [listener.read()[2] for _ in range(3)] == [b"set", b"del", b"hset"]
    assert watcher.pipeline([("MULTI",), ("EXEC",)])[1] == NULL_ARRAY


def test_wait_counts_the_replicas_that_hold_this_clients_writes(start_server, server, client, replica):
    second = follow(start_server("--appendfsync", "no"), server)
    assert client.pipeline([("SET", "a", 1), ("WAIT", 2, 0), ("WAITAOF", 1, 2, 0)]) == ["OK", 2, [1, 2]]
    assert ask(second, "GET", "a") == b"1"
    second.process.send_signal(signal.SIGSTOP)
    assert client.pipeline([("SET", "a", 2), ("WAIT", 1, 0), ("WAIT", 2, 50)]) == ["OK", 1, 1]
    client.send(encode("WAIT", 2, 0))
    second.process.send_signal(signal.SIGCONT)
    assert client.read() == 2


def test_min_replicas_to_write_counts_only_replicas_that_answer(start_server, server, client):
    client.load([("CONFIG", "SET", "min-replicas-to-write", 1, "min-replicas-max-lag", 1)])
    assert client.pipeline([("SET", "a", 1), ("GET", "a")]) == [NO_REPLICAS, None]
    replica = follow(start_server(), server)
    assert client("SET", "a", 1) == "OK"
    replica.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: client("SET", "a", 2) == NO_REPLICAS, "writes are refused")
    assert info(server)["min_slaves_good_slaves"] == "0"
    replica.process.send_signal(signal.SIGCONT)
    wait_until(lambda: client("SET", "a", 3) == "OK", "writes are taken again")


def test_masterauth_is_needed_and_never_shown(start_server):
    primary, replica = start_server("--requirepass", "sesame"), start_server()
    point(replica, primary)
    wait_for_reason(replica, "NOAUTH")
    ask(replica, "CONFIG", "SET", "masterauth", "guess")
    wait_for_reason(replica, "WRONGPASS")
    ask(replica, "CONFIG", "SET", "masterauth", "sesame")
    wait_until(lambda: info(replica)["master_link_status"] == "up", "the link is up")
    assert "sesame" not in replica.output + primary.output + str(info(replica))


def test_a_replica_can_refuse_to_serve_while_its_link_is_down(server, client, replica):
    ask(replica, "CONFIG", "SET", "replica-serve-stale-data", "no")
    assert ask(replica, "GET", "a") is None
    server.stop()
    wait_until(lambda: info(replica)["master_link_status"] == "down", "the link is down")
    assert ask(replica, "GET", "a").code == "MASTERDOWN"


def test_a_replica_announces_the_address_that_it_is_given(start_server, server):
    start_server(*replicaof(server), "--replica-announce-ip", "replica.example", "--replica-announce-port", 7)
    wait_until(lambda: info(server).get("slave0", "").startswith("ip=replica.example,port=7,state=online"),
               "it is listed")


def test_a_first_sync_reuses_the_latest_snapshot(start_server, server, client):
    client.load([*noise("old", 100), ("SAVE",), *noise("new", 100)])
    replica = follow(start_server(), server)
    assert count(server, "rdb_saves") == 1
    assert strings(replica.client()) == strings(client)


def test_the_stream_is_compressed(server, client, replica):
    before = count(server, "total_net_repl_output_bytes")
    client.load(("SET", f"text:{number}", "all work and no play " * 100) for number in range(500))
    wait_in_step(replica, server)
    assert count(server, "total_net_repl_output_bytes") - before < 500 * 2100 / 10


def test_values_larger_than_any_buffer_arrive_whole(start_server, server, client, replica):
    client.load([*noise("live", 2, 3_000_000), ("SAVE",)])
    wait_in_step(replica, server)
    assert strings(replica.client()) == strings(follow(start_server(), server).client()) == strings(client)


def test_servers_without_a_log_keep_one_while_they_replicate(start_server):
    primary, replica = start_server("--appendonly", "no"), start_server("--appendonly", "no")
    ask(primary, "SET", "unlogged", 1)
    follow(replica, primary)
    ask(primary, "SET", "logged", 2)
    wait_in_step(replica, primary)
    assert strings(replica.client()) == {b"unlogged": b"1", b"logged": b"2"}

    # The position stays the same, and the data does not.
    ask(replica, "CONFIG", "SET", "masterauth", "keeps it away")
    ask(primary.restart(), "SET", "unlogged", 3)
    ask(replica, "CONFIG", "SET", "masterauth", "")
    wait_until(lambda: ask(replica, "GET", "unlogged") == b"3", "the replica has a new copy")


def test_a_replica_takes_snapshots_and_backups_of_its_own(start_server, server, client, operator):
    replica = follow(start_server("--log-segment-size", "64kb"), server)
    client("CONFIG", "SET", "log-segment-size", "64kb")
    for lap in range(4):
        client.load(("INCRBY", f"views:{number * 7919 % 5000}", lap) for number in range(12_000))
        wait_in_step(replica, server)
        assert ask(replica, "SAVE") == ask(replica, "SAVE") == "OK"
    assert count(replica, "master_repl_offset") == count(server, "master_repl_offset")
    assert len(list(replica.dir.glob("log-*"))) > 1

    operator.succeed("check", replica.dir)
    backup = operator.new_path()
    operator.succeed("backup", replica.dir, backup)
    assert operator.restored(backup) == strings(client)
    # Its snapshot starts between two records that share a context.
    assert strings(follow(start_server(), replica).client()) == strings(client)
    replica.options += replicaof(server)
    replica.restart()
    client.load(("INCR", f"views:{number}") for number in range(100))
    wait_in_step(replica, server)
    assert strings(replica.client()) == strings(client)
    assert count(server, "sync_full") == 1


def test_a_stopping_primary_waits_until_its_replicas_have_everything(relay_to, start_server, server, client):
    relay, replica = relay_to(server), start_server()
    point(replica, relay)
    wait_in_step(replica, server)
    wait_for_snapshot(client)
    relay.hold()
    client.load(noise("last", 3000))
    server.process.terminate()
    wait_until(lambda: "shutting down" in server.output, "it has the signal")
    relay.release()
    assert server.wait() == 0
    assert ask(replica, "DBSIZE") == 3000


def test_a_connection_that_was_silent_through_a_copy_is_served(server, client, start_server):
    replica = start_server("--io-threads", 2, "--io-threads-always-active", "yes")
    client.load([("SET", "k", 1), ("SAVE",)])
    silent = replica.client()
    follow(replica, server)
    assert silent("GET", "k") == b"1"
