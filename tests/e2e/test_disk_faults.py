"""A disk that is full, failing or stalled, through suanpan-server-faulty (see support/faulty_disk.c)."""

import contextlib
import itertools
import select
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.resp import Error, encode
from support.snapshots import field, text_values, wait_for_snapshot
from support.tables import assert_holds, write_all
from support.wait import wait_until


@pytest.fixture
def server(new_server, build):
    # The tests' swaps wait until the workers are idle, which a stalled one never is.
    server = new_server("--log-segment-size", "256kb", "--engine-swap-every", 0)
    server.program = build / "suanpan-server-faulty"
    return server.start()


@contextlib.contextmanager
def fault(server, name):
    switch = server.dir.parent / name
    switch.touch()
    try:
        yield
    finally:
        switch.unlink()


def is_refusal(reply, cause):
    return isinstance(reply, Error) and reply.code == "MISCONF" and cause in str(reply)


def write_until_refused(client, cause):
    """Returns what was acknowledged."""
    values = {}
    for number in itertools.count():
        key, value = b"filler %d" % number, b"x" * 20_000
        reply = client("SET", key, value)
        if reply != "OK":
            assert is_refusal(reply, cause), reply
            assert client("EXISTS", key) == 0
            return values
        values[key] = value


def wait_until_writable(client):
    wait_until(lambda: client("SET", "healed", 1) == "OK", "writes are taken again")
    wait_until(lambda: client.info()["aof_last_write_status"] == "ok", "INFO says so")


def is_waiting(client):
    return not select.select([client.socket], [], [], 0)[0]


def test_a_full_disk_refuses_writes_serves_reads_and_heals(server, client):
    assert client("INCR", "c:1") == 1
    with fault(server, "full"):
        values = write_until_refused(client, "No space left")
        assert client.info()["aof_last_write_status"] == "err"
        transaction = [("MULTI",), ("INCR", "c:1"), ("SET", "big", "x" * 50_000), ("EXEC",)]
        assert isinstance(client.pipeline(transaction)[-1], Error)
        assert_holds(client, values | {b"c:1": b"1"})
    wait_until_writable(client)
    assert_holds(server.restart(kill=True).client(), values | {b"c:1": b"1", b"healed": b"1"})


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.parametrize("name, cause", [("full", "No space left"), ("failing-writes", "Input/output")])
def test_the_server_starts_and_serves_reads_on_a_disk_that_takes_no_writes(server, client, name, cause, kill):
    values = text_values(100)
    write_all(client, values)
    server.kill() if kill else server.stop()
    with fault(server, name):
        client = server.start().client()
        assert is_refusal(client("FLUSHALL"), cause)
        assert_holds(client, values)
    wait_until_writable(client)


def test_a_limit_on_file_size_is_a_full_disk_and_no_crash(new_server):
    server = new_server()
    server.launcher = ["prlimit", "--fsize=1000000"]
    values = write_until_refused(server.start().client(), "File too large")
    assert len(values) > 40
    assert_holds(server.restart().client(), values)


@pytest.mark.parametrize("name", ["full", "failing-writes", "failing-syncs"])
def test_a_snapshot_that_fails_says_so_and_leaves_no_file(server, client, name):
    values = text_values(1000)
    write_all(client, values)
    client.load([("CONFIG", "SET", "snapshot-rate", "10kb"), ("BGSAVE",)])
    wait_until(lambda: any(server.dir.glob("*.snap.new")), "the snapshot has a file")
    with fault(server, name):
        assert client("CONFIG", "SET", "snapshot-rate", 0) == "OK"
        assert wait_for_snapshot(client)["rdb_last_bgsave_status"] == "err"
        assert not any(server.dir.glob("snapshot-*"))
        assert "not saved" in str(client("SAVE"))
        assert "SHUTDOWN" in str(client("SHUTDOWN", "SAVE"))
        assert_holds(client, values)
    wait_until(lambda: client("SAVE") == "OK", "a snapshot can be taken")
    assert_holds(server.restart(kill=True).client(), values)


@pytest.mark.parametrize("name, appendfsync", [("failing-writes", "everysec"), ("failing-syncs", "always")])
def test_a_write_that_meets_a_failure_is_said_to_be_in_doubt(server, client, name, appendfsync):
    client.load([("CONFIG", "SET", "appendfsync", appendfsync), ("MSET", "settled", 1, "c:1", 1)])
    with fault(server, name):
        assert is_refusal(server.client()("INCR", "c:1"), "may or may not take effect")
        assert is_refusal(client("INCR", "settled"), "Input/output")
        assert client("GET", "settled") == b"1"
    wait_until_writable(client)
    assert server.restart(kill=True).client()("MGET", "settled", "c:1") == [b"1", b"2"]


def test_a_sync_that_fails_in_the_background_stops_writes_until_one_works(server, client):
    with fault(server, "failing-syncs"):
        assert client("INCR", "c:1") == 1
        wait_until(lambda: client.info()["log_last_error"], "the failure is noticed")
        assert is_refusal(client("INCR", "c:1"), "Input/output")
        assert client("GET", "c:1") == b"1"
    wait_until_writable(client)
    assert server.restart(kill=True).client()("GET", "c:1") == b"1"


def test_with_appendfsync_always_a_stall_holds_back_only_what_is_unsettled(server, client):
    client.load([("CONFIG", "SET", "appendfsync", "always"), ("MSET", "settled", 1, "c:1", 1)])
    position = field(client, "log_position")
    writer, readers = server.client(), [server.client() for _ in range(4)]
    with fault(server, "stalled-syncs"):
        writer.send(encode("MSET", "c:1", 2, "c:2", 2))
        wait_until(lambda: field(client, "log_written_position") > position, "the write has run")
        for reader, read in zip(readers, [("GET", "c:1"), ("EXISTS", "c:2"), ("DBSIZE",), ("KEYS", "c:2")]):
            reader.send(encode(*read))
        for _ in range(100):
            assert (client("PING"), client("GET", "settled")) == ("PONG", b"1")
        assert all(map(is_waiting, [writer, *readers]))
    assert [waiter.read() for waiter in [writer, *readers]] == ["OK", b"2", 1, 3, [b"c:2"]]


@pytest.mark.parametrize("appendfsync", ["always", "everysec", "no"])
def test_memory_stays_bounded_while_syncs_are_stalled(server, client, appendfsync):
    client.load([("CONFIG", "SET", "appendfsync", appendfsync), ("SET", "settled", 1)])
    memory, position = field(client, "used_memory"), field(client, "log_position")
    writer, size, count = server.client(), 100_000, 100 if appendfsync == "always" else 800
    with ThreadPoolExecutor() as pool, fault(server, "stalled-syncs"):
        pool.submit(writer.send, encode("SET", "busy", "x" * size) * count)
        # A client whose writes wait for a sync is not read from.
        goal = position + size * (1 if appendfsync == "always" else count)
        wait_until(lambda: field(client, "log_written_position") > goal, "the writes have run")
        for _ in range(100):
            assert (client("PING"), client("GET", "settled")) == ("PONG", b"1")
        assert field(client, "log_synced_position") <= position
        assert field(client, "used_memory") - memory < count * size * 2 / 3
        assert is_waiting(writer) == (appendfsync == "always")
    assert [writer.read() for _ in range(count)] == ["OK"] * count


def test_clients_get_loading_and_its_progress(server, client):
    values = text_values(20_000)
    write_all(client, values)
    assert client("SAVE") == "OK"
    server.stop()

    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return server.client()

    with fault(server, "slow-reads"):
        server.spawn()
        client = wait_until(connect, "the server listens")
        info, refusal = client.info(), client("GET", "key")
        assert (info["loading"], refusal.code) == ("1", "LOADING")
        assert 0 <= float(info["loading_loaded_perc"]) < 100
        assert int(info["loading_loaded_bytes"]) < field(client, "loading_loaded_bytes")
    wait_until(lambda: field(client, "loading") == 0, "it has loaded")
    assert_holds(client, values)
