"""suanpan verify, between Suanpan and a real Redis, and between a primary and its replica."""

import contextlib
import random
import threading

import pytest

from support.replication import info, replicaof
from support.resp import Client
from support.wait import wait_until

FAR_MS = 4_000_000_000_000


@pytest.fixture
def verify(run_tool):
    def run(a, b, *options, quiet_ms=20):
        return run_tool("verify", f"{a.host}:{a.port}", b.port, "--quiet-ms", quiet_ms, *options)
    return run


def every_type(size, seed):
    """The same data for any seed, written in another order."""
    numbers = list(range(size))
    random.Random(seed).shuffle(numbers)
    fields = [("likes", 1), ("reposts", 2)][::1 if seed else -1]
    return [
        *[("SET", f"views:{n}", n) for n in numbers],
        *[("HSET", f"post:{n}", *fields[0], *fields[1]) for n in numbers],
        *[("HSET", "hash", f"f{n}", n) for n in numbers],
        *[("SADD", "set", n, f"m{n}") for n in numbers],
        *[("ZADD", "zset", n / 7e30, f"m{n}") for n in numbers],
        ("ZADD", "scores", "-0", "a", "inf", "b", "1e23", "c"),
        ("RPUSH", "list", *range(size)),
        ("SET", "long", b"x" * 3_000_000), ("SET", "one block", b"y" * 4096), ("SET", b"\x00\xff", ""),
        ("SET", "mortal", 1, "PXAT", FAR_MS),
        ("SELECT", 9), ("SET", "elsewhere", 1), ("SELECT", 0),
    ]


def test_equal_data_passes_and_each_kind_of_difference_is_named(server, oracle, verify):
    ours, theirs = server.client(), oracle.client()
    ours.load(every_type(3000, 0))
    theirs.load(every_type(3000, 1))
    for result in verify(server, oracle), verify(oracle, server):
        assert (result.returncode, result.stdout) == (0, ""), result.stderr
        assert "Compared: 6010 keys" in result.stderr

    theirs.load([
        ("INCR", "views:7"), ("HSET", "post:8", "likes", 2, "reposts", 1), ("HSET", "hash", "f2999", "x"),
        ("SREM", "set", "m5"), ("SADD", "set", "other"), ("ZADD", "zset", 3.0001 / 7e30, "m3"),
        ("LSET", "list", 2000, 2001), ("LSET", "list", 2001, 2000), ("SETRANGE", "long", 2_999_999, "z"),
        ("APPEND", "one block", "y"), ("DEL", b"\x00\xff"), ("PEXPIREAT", "mortal", FAR_MS + 1),
        ("PEXPIREAT", "views:9", FAR_MS), ("SET", "scores", 1), ("SELECT", 3), ("SET", "new\nline", 1)])
    result = verify(server, oracle)
    assert result.returncode == 1
    assert sorted(result.stdout.splitlines()) == sorted([
        *[f'db0 "{key}": values differ'
          for key in ("views:7", "post:8", "hash", "set", "zset", "list", "long")],
        'db0 "one block": lengths differ: 4096 and 4097',
        f'db0 "\\x00\\xff": only in 127.0.0.1:{server.port}',
        f'db0 "mortal": deadlines differ: {FAR_MS} and {FAR_MS + 1}',
        f'db0 "views:9": deadlines differ: none and {FAR_MS}',
        'db0 "scores": types differ: zset and string',
        f'db3 "new\\nline": only in 127.0.0.1:{oracle.port}'])
    assert verify(server, oracle, "--match", "mortal", "--slack-ms", 1).returncode == 0
    assert len(verify(server, oracle, "--limit", 2).stdout.splitlines()) == 2


def test_a_server_with_fewer_databases_and_no_pexpiretime(server, new_process, verify):
    old = new_process("redis-server", ["--save", "", "--databases", 1, "--rename-command", "PEXPIRETIME", "",
                                       "--bind", "127.0.0.1"]).start()
    old.client().load([("SET", "a", 1, "PXAT", FAR_MS), ("SET", "b", 1, "PXAT", FAR_MS + 5000)])
    server.client().load([("SET", "a", 1, "PXAT", FAR_MS), ("SET", "b", 1, "PXAT", FAR_MS),
                          ("SELECT", 1), ("SET", "a", 1)])
    for result in verify(server, old), verify(old, server):
        assert [line.split(":")[0] for line in result.stdout.splitlines()] == ['db0 "b"', 'db1 "a"']


def test_trouble_is_status_2(server, new_server, oracle, verify, run_tool):
    for result, words in [(verify(server, new_server()), "cannot connect"),
                          (verify(server, server), "one server"),
                          (run_tool("verify", server.port), "two servers")]:
        assert result.returncode == 2 and words in result.stderr


@contextlib.contextmanager
def writing(server, commands):
    done = threading.Event()

    def write():
        with Client(server.address) as client:
            while not done.is_set():
                client.load(commands)
    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@pytest.mark.parametrize("primary", ["server", "oracle"])
def test_writes_and_lag_are_not_differences(request, primary, start_server, verify):
    server = request.getfixturevalue(primary)
    server.client()("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    replica = start_server(*replicaof(server))
    wait_until(lambda: info(replica)["master_link_status"] == "up", "the replica follows")
    churn = [command for n in range(20) for command in
             [("INCR", f"hot:{n}"), ("SET", f"brief:{n}", 1, "PX", 3),
              ("LPUSH", "queue", n), ("LTRIM", "queue", 0, 99)]]
    # A replica that is slower than the writer would fall behind without bound.
    with writing(server, [*churn, ("WAIT", 1, 0)]):
        result = verify(server, replica, "--patience", 1, "--pause-ms", 20000, quiet_ms=500)
    assert "Compared" in result.stderr
    assert "differ" not in result.stdout and "only in" not in result.stdout
    assert "hot:" not in result.stdout and "queue" not in result.stdout


def test_a_key_that_never_agrees_or_rests_is_undecided(server, oracle, verify):
    oracle.client()("SET", "hot", "text")
    server.client()("SET", "hot", 0)
    with writing(server, [("INCR", "hot")]):
        result = verify(server, oracle, "--patience", 0, quiet_ms=500)
    assert (result.returncode, result.stdout) == (2, 'db0 "hot": undecided, since it keeps changing\n')


def test_a_replica_that_is_cut_off_proves_nothing(server, start_server, relay_to, verify):
    relay = relay_to(server)
    replica = start_server("--replicaof", relay.host, relay.port)
    server.client().load([("SET", "a", 1), ("WAIT", 1, 0)])
    relay.block()
    server.client()("SET", "a", 2)
    result = verify(server, replica, "--patience", 0)
    assert (result.returncode, result.stdout) == (2, "") and "does not catch up" in result.stderr
