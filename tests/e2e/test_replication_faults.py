"""Links that break, servers that die, and primaries that come back wrong."""

import random
import shutil
import signal

import pytest

from support.folders import SMALL_SEGMENTS, fill_segments, flip, snapshots, strings
from support.replication import (ask, count, follow, info, noise, point, replicaof, wait_for_reason,
                                 wait_in_step)
from support.wait import wait_until
from workload.duel import Duel


@pytest.fixture
def relay(relay_to, server):
    return relay_to(server)


@pytest.fixture
def replica(start_server, server, relay):
    replica = start_server(*replicaof(relay))
    wait_in_step(replica, server)
    return replica


def assert_equal(replica, primary):
    wait_in_step(replica, primary)
    assert strings(replica.client()) == strings(primary.client())


def test_a_replica_resumes_after_a_gap_of_many_segments(server, client, relay, replica):
    client("CONFIG", "SET", "log-segment-size", "64kb")
    relay.block()
    fill_segments(server, 5)
    client.load([("SAVE",), *noise("gap", 500), ("SAVE",)])
    relay.unblock()
    assert_equal(replica, server)
    assert (count(server, "sync_full"), count(server, "sync_partial_ok")) == (1, 1)


def test_a_replica_resumes_after_either_side_is_killed(server, replica):
    copies = 1  # which a restart of the primary forgets
    for victim in (replica, server, server, replica):
        server.client().load(("INCR", f"views:{number}") for number in range(3000))
        victim.restart(kill=True)
        assert_equal(replica, server)
        copies = 0 if victim is server else copies
        assert count(server, "sync_full") == copies


def test_a_dead_replica_pins_no_log_and_gets_a_copy_when_it_is_back(start_server):
    primary = start_server(*SMALL_SEGMENTS, "--log-retention-size", 0)
    replica = follow(start_server(*replicaof(primary)), primary)
    ask(primary, "SET", "key", 1)
    replica.stop()
    for _ in range(2):
        fill_segments(primary, 2)
        ask(primary, "SAVE")
    wait_until(lambda: not list(primary.dir.glob("log-*01.log")), "old log is removed")
    assert_equal(replica.start(), primary)
    assert (count(primary, "sync_full"), count(primary, "sync_partial_err")) == (2, 1)
    assert not list(replica.dir.glob("diverged-*"))


def test_a_slow_replica_costs_the_primary_no_memory(start_server, server, client):
    replica = follow(start_server(), server)
    replica.process.send_signal(signal.SIGSTOP)
    client("CONFIG", "SET", "client-output-buffer-limit", "replica 1mb 0 0")
    text = random.Random(1).randbytes(100_000)
    for _ in range(40):
        client.load([("SET", "key", text), ("PUBLISH", "news", text)] * 10)
    assert count(server, "used_memory") < 20_000_000
    assert count(server, "replica_messages_dropped") > 0
    replica.process.send_signal(signal.SIGCONT)
    assert_equal(replica, server)
    assert count(server, "sync_partial_ok") == 0


def test_silence_ends_the_link_on_both_sides(server, client, relay, replica):
    for node in (server, replica):
        ask(node, "CONFIG", "SET", "repl-timeout", 2)
    relay.hold()
    wait_until(lambda: count(server, "connected_slaves") == 0, "the primary gives up")
    wait_for_reason(replica, "repl-timeout")
    relay.release()
    client("SET", "key", 1)
    assert_equal(replica, server)


@pytest.mark.parametrize("interruption", ["cut", "kill"])
def test_a_first_sync_goes_on_where_it_stopped_and_keeps_the_old_data_meanwhile(
        start_server, server, client, relay, interruption):
    client.load([*noise("new", 3000), ("SAVE",)])
    replica = start_server()
    ask(replica, "SET", "old", 1)
    relay.cut_at = 2_000_000
    point(replica, relay)
    wait_for_reason(replica, "closed")
    if interruption == "kill":
        replica.options += replicaof(relay)
        replica.restart(kill=True)
    assert strings(replica.client()) == {b"old": b"1"}

    client.load([*noise("later", 10), ("SAVE",)])
    relay.unblock()
    assert_equal(replica, server)
    assert (count(server, "sync_full"), count(server, "sync_full_resumed")) == (1, 1)
    assert relay.passed_bytes < 3_500_000
    assert not list(replica.dir.glob("incoming*"))


def test_a_promotion_in_mid_sync_keeps_the_old_data_and_drops_the_rest(start_server, server, client, relay):
    client.load(noise("new", 1000))
    replica = start_server()
    ask(replica, "SET", "old", 1)
    relay.cut_at = 500_000
    point(replica, relay)
    wait_for_reason(replica, "closed")
    ask(replica, "REPLICAOF", "NO", "ONE")
    wait_until(lambda: not (replica.dir / "incoming").exists(), "the partial copy is removed")
    assert strings(replica.restart(kill=True).client()) == {b"old": b"1"}


@pytest.mark.parametrize("name, moved",
                         [("incoming.whole", 0), ("incoming.moving", 0), ("incoming.moving", 1)])
def test_a_start_finishes_an_interrupted_switch_of_files(start_server, server, client, name, moved):
    client.load([("SET", "new", 1), ("SAVE",)])
    server.stop()
    crashed = start_server()
    ask(crashed, "SET", "old", 1)
    crashed.stop()
    if name == "incoming.moving":
        for file in list(crashed.dir.iterdir()):
            file.unlink()
    stage = shutil.copytree(server.dir, crashed.dir / name)
    for file in snapshots(stage)[:moved]:
        file.rename(crashed.dir / file.name)
    assert strings(crashed.start().client()) == {b"new": b"1"}
    assert not stage.exists()


def test_replication_rate_holds_back_only_those_that_catch_up(start_server, server, client, replica):
    client.load([*noise("bulk", 500), ("SAVE",), ("CONFIG", "SET", "replication-rate", "1kb")])
    late = start_server(*replicaof(server))
    wait_until(lambda: count(server, "sync_full") == 2, "the copy has begun")
    client.load(noise("live", 500))
    wait_in_step(replica, server)
    assert info(late)["master_sync_in_progress"] == "1"
    assert count(late, "total_net_repl_input_bytes") < 100_000
    client("CONFIG", "SET", "replication-rate", 0)
    assert_equal(late, server)


def wipe(server):
    server.stop()
    shutil.rmtree(server.dir)
    server.dir.mkdir()
    return server.start()


@pytest.mark.parametrize("writes, reason", [([], "is empty"), ([("SET", "other", 2)], "unrelated history")])
def test_a_primary_that_comes_back_wrong_wipes_nothing_until_an_operator_says_so(
        server, client, relay, replica, writes, reason):
    client("SET", "precious", 1)
    wait_in_step(replica, server)
    relay.block()
    wipe(server).client().load(writes)
    relay.unblock()
    for _ in range(2):
        wait_for_reason(replica, reason)
        assert reason in replica.output and strings(replica.client()) == {b"precious": b"1"}
        replica.restart()

    point(replica, relay)
    assert_equal(replica, server)

    # The order held for that once.
    ask(server, "SET", "precious", 2)
    wait_in_step(replica, server)
    wipe(server)
    wait_for_reason(replica, "is empty")


def test_a_primary_that_lost_its_tail_has_its_replica_set_that_aside(
        start_server, server, client, relay, replica, tmp_path):
    client("SET", "early", 1)
    server.stop()
    earlier = shutil.copytree(server.dir, tmp_path / "earlier")
    ask(server.start(), "SET", "lost", 2)
    wait_in_step(replica, server)
    server.stop()
    shutil.rmtree(server.dir)
    earlier.rename(server.dir)
    ask(server.start(), "SET", "later", 3)

    wait_until(lambda: count(replica, "sync_rewinds") == 1, "the replica has gone back")
    assert_equal(replica, server)
    assert count(server, "sync_full") == 0
    (aside,) = replica.dir.glob("diverged-*")
    assert ask(start_server("--dir", aside), "MGET", "early", "lost") == [b"1", b"2"]


@pytest.mark.parametrize("stage", ["copy", "log"])
def test_a_damaged_stream_is_refused_with_its_place_and_asked_for_again(
        start_server, server, client, relay, stage):
    client.load(noise("first", 300))
    relay.spoil_at = 150_000 if stage == "copy" else 450_000
    replica = start_server(*replicaof(relay))
    wait_in_step(replica, server)
    client.load(noise("second", 300))
    assert_equal(replica, server)
    assert "the stream is damaged at its byte" in replica.output


def test_a_damaged_snapshot_is_never_passed_on(start_server, server, client):
    client.load([*noise("key", 300), ("SAVE",)])
    flip(snapshots(server.dir)[-1], 200_000)
    replica = start_server(*replicaof(server))
    assert_equal(replica, server)
    assert ".snap is damaged at offset" in replica.output


@pytest.mark.parametrize("stage", ["copy", "log"])
def test_what_cannot_be_applied_stops_the_link_and_leaves_the_data(start_server, server, client, stage):
    replica = start_server("--databases", 2)
    for node in (server, replica):
        ask(node, "SET", "key", 1)
    if stage == "log":
        follow(replica, server)
    client.load([("MULTI",), *[("INCR", "key")] * 100, ("SELECT", 5), ("SET", "far", 1), ("EXEC",)])
    if stage == "copy":
        point(replica, server)
    wait_for_reason(replica, "a record is for database 5")
    wait_until(lambda: info(replica)["loading"] == "0", "it has loaded its own files")
    assert strings(replica.client()) == {b"key": b"1"}


def test_random_cuts_delays_and_kills_end_with_equal_data(
        start_server, relay_to, oracle, pytestconfig, scaled):
    for seed in range(pytestconfig.getoption("seeds")):
        dice = random.Random(seed)
        options = ("--table-threshold", 2, "--log-segment-size", "64kb")
        primary = start_server(*options)
        relay = relay_to(primary)
        middle = start_server(*options, *replicaof(relay))
        last = start_server(*options, *replicaof(middle))
        ask(oracle, "FLUSHALL")
        duel = Duel(primary, oracle, f"replicas {seed}", wide=seed % 2 == 1)
        for _ in range(max(scaled(16), 6)):
            replica = dice.choice([middle, last])
            ask(replica, "CONFIG", "SET", "snapshot-rate", dice.choice(["20kb", "200kb", 0]))
            ask(replica, "BGSAVE")
            relay.delay_seconds = dice.choice([0, 0, 0.01])
            duel.run(500, restarts=int(dice.random() < 0.2))
            ask(primary, "CONFIG", "SET", "snapshot-rate", 0)
            dice.choice([relay.cut, lambda: replica.restart(kill=True), lambda: None])()

        relay.delay_seconds = 0
        wait_in_step(middle, primary)
        wait_in_step(last, middle)
        for replica in (middle, last):
            duel.compare_with(replica)
            duel.compare_with(replica.restart(kill=True))
        for node in (last, middle, primary):
            node.stop()
