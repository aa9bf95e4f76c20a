"""Changing primaries: by hand, by FAILOVER, and after a death."""

import collections
import contextlib
import signal
import threading

import pytest

from support.folders import SMALL_SEGMENTS, fill_segments, strings
from support.replication import ask, count, follow, info, point, wait_in_step
from support.resp import Client, Error, encode
from support.wait import wait_until


@pytest.fixture
def replica(start_server, server, client):
    client.load(("SET", f"views:{number}", number) for number in range(2000))
    return follow(start_server(), server)


def promote(server):
    assert ask(server, "REPLICAOF", "NO", "ONE") == "OK"


class Writer(threading.Thread):
    """Increments a key in pipelines until the first error, and counts what was sent and acknowledged."""

    def __init__(self, server, key):
        super().__init__()
        self.client, self.key = Client(server.address), key
        self.acknowledged = self.sent = 0
        self.error = None
        self.start()

    def run(self):
        with self.client, contextlib.suppress(OSError):
            while not self.error:
                self.sent += 8
                self.client.send(encode("INCR", self.key) * 8)
                for _ in range(8):
                    reply = self.client.read()
                    self.error = reply if isinstance(reply, Error) else self.error
                    self.acknowledged += not isinstance(reply, Error)


def test_siblings_and_an_idle_old_primary_follow_a_promoted_replica_from_where_they_are(
        start_server, server, client, replica):
    sibling = follow(start_server(), server)
    sibling.stop()
    client.load(("INCR", f"views:{number}") for number in range(500))
    wait_in_step(replica, server)
    server.kill()
    promote(replica)
    replica.client().load(("INCR", f"views:{number}") for number in range(1000))

    # Neither a start nor a snapshot is a write.
    for node in (server, sibling):
        assert ask(node.start(), "SAVE") == "OK"
        assert strings(follow(node, replica).client()) == strings(replica.client())
        assert count(node, "sync_rewinds") == 0
        assert strings(node.restart(kill=True).client()) == strings(replica.client())
    assert (count(replica, "sync_full"), count(replica, "sync_partial_ok")) == (0, 2)


def test_an_old_primary_that_took_writes_sets_them_aside_without_a_copy(server, client, replica, operator):
    promote(replica)
    ask(replica, "SET", "views:1", "new")
    client.load([("SET", "views:1", "stray"), ("SET", "stray", 1), ("SAVE",)])
    follow(server, replica)
    assert strings(client) == strings(replica.client())
    assert (count(replica, "sync_full"), count(server, "sync_rewinds")) == (0, 1)
    (aside,) = server.dir.glob("diverged-*")
    assert [line.rest for line in operator.log(aside) if "stray" in line.rest]
    operator.succeed("check", server.dir)


def test_one_that_cannot_go_back_that_far_gets_a_copy_and_still_keeps_its_writes(start_server):
    old = start_server(*SMALL_SEGMENTS, "--log-retention-size", 0)
    ask(old, "SET", "shared", 1)
    new = follow(start_server(), old)
    promote(new)
    for _ in range(2):
        fill_segments(old, 2)
        ask(old, "SAVE")
    wait_until(lambda: not list(old.dir.glob("log-*01.log")), "old log is removed")
    assert strings(follow(old, new).client()) == {b"shared": b"1"}
    assert count(new, "sync_full") == len(list(old.dir.glob("diverged-*"))) == 1


def test_a_node_that_restarted_behind_goes_on_in_mid_epoch(start_server, server, client, replica):
    ahead = follow(start_server(), server)
    client("INCR", "views:1")
    wait_in_step(replica, server)
    replica.restart()
    client.load(("INCR", f"views:{number}") for number in range(100))
    wait_in_step(ahead, server)
    promote(ahead)
    assert strings(follow(replica, ahead).client()) == strings(client)
    assert count(ahead, "sync_full") == count(replica, "sync_rewinds") == 0


def test_demotion_ends_the_waits_of_blocked_clients(server, client, replica):
    client.send(encode("BLPOP", "queue", 0))
    wait_until(lambda: count(server, "blocked_clients") == 1, "it waits")
    promote(replica)
    point(server, replica)
    assert client.read().code == "UNBLOCKED"


def test_failover_under_writes_loses_nothing_and_copies_nothing(start_server, server, replica):
    bystander = follow(start_server(), server)
    old, new, total = server, replica, 0
    for _ in range(4):
        writer = Writer(old, "total")
        wait_until(lambda: writer.acknowledged > 100, "writes flow")
        assert ask(old, "FAILOVER", "TO", new.host, new.port) == "OK"
        writer.join()
        assert writer.error.code == "READONLY"
        total += writer.acknowledged
        assert (ask(new, "ROLE")[0], ask(new, "GET", "total")) == (b"master", b"%d" % total)
        wait_in_step(old, new)
        old, new = new, old
    wait_in_step(bystander, server)
    assert ask(bystander, "GET", "total") == b"%d" % total
    assert (count(server, "sync_full"), count(replica, "sync_full")) == (2, 0)
    assert count(server, "sync_rewinds") == count(replica, "sync_rewinds") == 0


@pytest.mark.parametrize("ending", ["abort", "timeout"])
def test_a_failover_that_ends_early_lets_the_waiting_writes_through(server, client, replica, ending):
    replica.process.send_signal(signal.SIGSTOP)
    client("SET", "key", 1)
    assert client("FAILOVER", *(["TIMEOUT", 100] if ending == "timeout" else [])) == "OK"
    client.send(encode("INCR", "key"))
    if ending == "abort":
        assert info(server)["master_failover_state"] == "waiting-for-sync"
        assert ask(server, "GET", "key") == b"1"
        assert "failing over" in ask(server, "REPLICAOF", "NO", "ONE").text
        assert ask(server, "FAILOVER", "ABORT") == "OK"
    assert client.read() == 2
    replica.process.send_signal(signal.SIGCONT)
    wait_in_step(replica, server)
    assert ask(replica, "GET", "key") == b"2"


def test_a_failover_that_its_target_refuses_is_undone(server, client, replica):
    operator = replica.client()
    operator("CONFIG", "SET", "requirepass", "sesame")
    assert client.pipeline([("FAILOVER",), ("SET", "key", 1), ("WAIT", 1, 0)]) == ["OK", "OK", 1]
    assert "The failover is aborted: it answers: NOAUTH" in server.output
    assert (client("ROLE")[0], operator("ROLE")[0], operator("GET", "key")) == (b"master", b"slave", b"1")


def test_failover_refuses_what_redis_refuses(server, client, oracle):
    theirs = oracle.client()
    for arguments in ([], ["ABORT"], ["TIMEOUT", 0], ["TIMEOUT", "x"], ["TO", "a"], ["FORCE", "FORCE"]):
        assert client("FAILOVER", *arguments) == theirs("FAILOVER", *arguments)


def test_sync_replicas_holds_a_write_and_its_readers_until_a_replica_has_it(server, client, replica):
    client("CONFIG", "SET", "sync-replicas", 1)
    replica.process.send_signal(signal.SIGSTOP)
    reader = server.client()
    client.send(encode("INCR", "key") * 100)
    wait_until(lambda: count(server, "clients_awaiting_log") == 1, "the writer is held")
    reader.send(encode("GET", "key"))
    wait_until(lambda: count(server, "clients_awaiting_log") == 2, "the reader is held")
    assert ask(server, "GET", "views:7") == b"7"
    replica.process.send_signal(signal.SIGCONT)
    assert [client.read() for _ in range(100)] == list(range(1, 101))
    assert reader.read() == ask(replica, "GET", "key") == b"100"


@pytest.mark.parametrize("trouble", ["silence", "death", "demotion", "shutdown"])
def test_sync_replicas_never_acknowledges_what_no_replica_has(start_server, server, client, replica, trouble):
    timeout_ms = 200 if trouble == "silence" else 60_000
    client("CONFIG", "SET", "sync-replicas", 1, "sync-replicas-timeout", timeout_ms)
    replica.process.send_signal(signal.SIGSTOP)
    client.send(encode("SET", "key", 1))
    wait_until(lambda: ask(server, "ROLE")[1] > int(ask(server, "ROLE")[2][0][2]), "it has run")
    if trouble == "death":
        replica.kill()
    elif trouble == "demotion":
        point(server, start_server())
    elif trouble == "shutdown":
        server.client().send(encode("SHUTDOWN", "NOW"))
    answer = client.read_to_end()
    assert answer == b"" if trouble == "shutdown" else b"may or may not take effect" in answer

    if trouble in ("silence", "death"):
        assert (ask(server, "SET", "other", 1).code, ask(server, "DBSIZE")) == ("NOREPLICAS", 2001)
    if trouble == "shutdown":
        assert server.wait() == 0
    (replica.start() if trouble == "death" else replica).process.send_signal(signal.SIGCONT)
    if trouble in ("silence", "death"):
        follow(replica, server)
        assert ask(server, "SET", "other", 1) == "OK"


def test_no_acknowledged_write_is_lost_in_failovers_with_sync_replicas(start_server, pytestconfig):
    primary, replica = (start_server("--sync-replicas", 1, *SMALL_SEGMENTS) for _ in range(2))
    follow(replica, primary)
    least, most = collections.Counter(), collections.Counter()
    for lap in range(pytestconfig.getoption("failovers")):
        writers = [Writer(primary, f"total:{number}") for number in range(3)]
        wait_until(lambda: all(writer.acknowledged > 30 + lap % 7 * 40 for writer in writers), "writes flow")
        primary.kill()
        promote(replica)
        primary, replica = replica, primary
        for writer in writers:
            writer.join()
            least[writer.key] += writer.acknowledged
            most[writer.key] += writer.sent
            held = int(ask(primary, "GET", writer.key))
            assert least[writer.key] <= held <= most[writer.key]
            least[writer.key] = most[writer.key] = held
        follow(replica.start(), primary)
        assert count(primary, "sync_full") == 0
        assert strings(replica.client()) == strings(primary.client())
        assert len(list(replica.dir.glob("diverged-*"))) <= 2
