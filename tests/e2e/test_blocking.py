"""Commands that wait: for a key, for the log, or for the end of a pause."""

import pytest

from support.resp import NULL, NULL_ARRAY, Error, encode
from support.wait import wait_until
from support.waiting import block, blocked_count, client_fields


def test_waiters_are_served_in_order_and_before_the_next_command(server, client):
    waiters = [block(server, "BLPOP", "other", "jobs", "jobs", 0) for _ in range(3)]
    assert client.info("clients")["total_blocking_keys"] == "2"
    assert client.pipeline([("RPUSH", "jobs", "a", "b"), ("LLEN", "jobs")]) == [2, 0]
    assert client.pipeline([("RPUSH", "jobs", "c", "d"), ("LLEN", "jobs")]) == [2, 1]
    assert [waiter.read() for waiter in waiters] == [[b"jobs", job] for job in [b"a", b"b", b"c"]]
    info = client.info("all")
    assert (info["blocked_clients"], info["total_blocking_keys"]) == ("0", "0")
    assert info["cmdstat_blpop"].startswith("calls=3,")
    assert server.restart(kill=True).client()("LRANGE", "jobs", 0, -1) == [b"d"]


@pytest.mark.parametrize("script", [
    "RPUSH a x; RENAME a jobs", "RPUSH a x; COPY a jobs", "RPUSH a x; SORT a ALPHA STORE jobs",
    "SELECT 1; RPUSH jobs x; MOVE jobs 0", "SELECT 1; RPUSH jobs x; SWAPDB 0 1",
    "SET jobs text; DEL jobs; HSET jobs f v; FLUSHALL; RPUSH jobs x",
    "MULTI; RPUSH jobs early; DEL jobs; EXEC; MULTI; RPUSH jobs y; LPUSH jobs x; EXEC"])
def test_a_waiter_takes_whatever_list_comes_to_its_key(server, client, script):
    waiter = block(server, "BLPOP", "jobs", 0)
    client.load(line.split() for line in script.split(";"))
    assert waiter.read() == [b"jobs", b"x"]


def test_a_chain_of_moves_runs_to_its_end_at_once(server, client):
    movers = [block(server, "BLMOVE", n, n + 1, "LEFT", "LEFT", 0) for n in reversed(range(20))]
    assert client.pipeline([("LPUSH", 0, "x"), ("KEYS", "*")]) == [1, [b"20"]]
    assert [mover.read() for mover in movers] == [b"x"] * 20


def test_what_follows_a_waiting_command_runs_after_it(server, client):
    waiter = server.client()
    waiter.send(encode("BLPOP", "jobs", 0) * 2 + encode("PING") + b"*x\r\n")
    for job in "ab":
        wait_until(lambda: blocked_count(client) == 1, "it blocks")
        assert client("RPUSH", "jobs", job) == 1
        assert waiter.read() == [b"jobs", job.encode()]
    assert waiter.read() == "PONG"
    assert waiter.read().text.startswith("ERR Protocol error")


def test_each_timeout_ends_its_own_wait(server, client):
    patient = [block(server, "BLPOP", "jobs", 1000 - n) for n in range(5)]
    hasty = [server.client(protocol=3) for _ in range(20)]
    for number, waiter in enumerate(hasty):
        waiter.send(encode("BLPOP", "jobs", (number * 7 % 20 + 1) / 1000))
    assert [waiter.read() for waiter in hasty] == [NULL] * 20
    assert client("BLMOVE", "jobs", "b", "LEFT", "LEFT", 0.001) == NULL_ARRAY
    assert client.info("clients")["clients_in_timeout_table"] == "5"
    assert client("RPUSH", "jobs", *range(5)) == 5
    assert [int(waiter.read()[1]) for waiter in patient] == list(range(5))


def test_a_waiter_that_has_gone_takes_nothing(server, client):
    block(server, "BLPOP", "jobs", 0).close()
    wait_until(lambda: blocked_count(client) == 0, "the server sees it go")
    killed = block(server, "BLPOP", "jobs", 0)
    commands = [("CLIENT", "KILL", "TYPE", "normal"), ("RPUSH", "jobs", "x"), ("LLEN", "jobs")]
    assert client.pipeline(commands)[1:] == [1, 1]
    assert killed.read_to_end() == b""


@pytest.mark.parametrize("command, reason, reply", [
    ("BLPOP jobs 0", "TIMEOUT", NULL_ARRAY), ("WAIT 1 0", "TIMEOUT", 0),
    ("BLPOP jobs 0", "ERROR", Error("UNBLOCKED client unblocked via CLIENT UNBLOCK"))])
def test_client_unblock_ends_a_wait(server, client, command, reason, reply):
    waiter = block(server, *command.split())
    [number] = [fields["id"] for fields in client_fields(client) if fields["flags"] == "b"]
    assert client.pipeline([("CLIENT", "UNBLOCK", number, reason)] * 2) == [1, 0]
    assert waiter.read() == reply
    assert waiter("PING") == "PONG"


def test_a_write_pause_holds_back_writes_and_lets_reads_through(server, client):
    transaction = server.client()
    transaction.load([("MULTI",), ("INCR", "n")])
    assert client("CLIENT", "PAUSE", 100_000, "WRITE") == "OK"
    transaction.send(encode("EXEC"))
    wait_until(lambda: blocked_count(client) == 1, "EXEC is held back")
    writer, publisher = block(server, "INCR", "n"), block(server, "PUBLISH", "news", "x")
    assert client("GET", "n") is None
    assert client("CLIENT", "UNPAUSE") == "OK"
    assert (transaction.read(), writer.read(), publisher.read()) == ([1], 2, 0)


def test_a_pause_hides_expired_keys_from_reads_but_not_from_a_running_transaction(client):
    client.load([("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("SET", "a", 5, "PXAT", 1), ("SET", "b", 5, "PXAT", 1)])
    replies = client.pipeline([("MULTI",), ("CLIENT", "PAUSE", 100_000, "WRITE"), ("INCR", "a"), ("EXEC",)])
    assert replies[-1] == ["OK", 1]
    assert client.pipeline([("GET", "a"), ("GET", "b"), ("DBSIZE",)]) == [b"1", None, 2]


def test_a_full_pause_ends_by_itself(client):
    before, _, after = client.pipeline([("TIME",), ("CLIENT", "PAUSE", 50), ("TIME",)])
    assert (int(after[0]) - int(before[0])) * 10 ** 6 + int(after[1]) - int(before[1]) >= 49_000


def test_waitaof_has_the_log_synced(start_server):
    client = start_server("--appendfsync", "no").client()
    assert client.pipeline([("SET", "a", 1), ("WAITAOF", 1, 0, 0)]) == ["OK", [1, 0]]
    info = client.info("persistence")
    assert info["log_synced_position"] == info["log_position"]
    assert client("ROLE") == [b"master", int(info["log_position"]), []]
    assert client.pipeline([("WAITAOF", 1, 1, 1), ("WAIT", 1, 1), ("WAIT", 0, 0)]) == [[1, 0], 0, 0]
    assert client("CONFIG", "SET", "appendonly", "no") == "OK"
    assert "appendonly is disabled" in client("WAITAOF", 1, 0, 0).text
