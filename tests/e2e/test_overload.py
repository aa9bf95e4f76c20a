"""Failing fast: max-queue-delay, the spare places beyond maxclients, and maxmemory-clients."""

import contextlib

import pytest

from support.resp import Error, encode
from support.wait import now_ms, wait_past, wait_until
from support.waiting import block

STALL = ("DEBUG", "SLEEP", 0.02)
FULL = b"-ERR max number of clients reached\r\n"


def codes(replies):
    return [reply.code if isinstance(reply, Error) else reply for reply in replies]


def test_late_requests_are_refused_in_order_and_not_run(client):
    client.load([("SET", "n", 1), ("CONFIG", "SET", "max-queue-delay", 5)])
    assert codes(client.pipeline([
        STALL, ("INCR", "n"), ("PING",), ("GET", "n"), ("SELECT", 1), ("PUBLISH", "a", "b"),
        ("CONFIG", "SET", "max-queue-delay", 0), ("SET", "n", 7), ("SELECT", 0), ("GET", "n"),
    ])) == ["OK", "OVERLOADED", "PONG", "OVERLOADED", "OK", "OVERLOADED", "OK", "OK", "OK", b"1"]
    info = client.info("everything")
    assert (info["total_shed_requests"], info["errorstat_OVERLOADED"]) == ("3", "count=3")


def test_a_late_transaction_is_refused_whole_unless_it_is_an_operators(client):
    client("CONFIG", "SET", "max-queue-delay", 5)
    replies = client.pipeline([STALL, ("WATCH", "n"), ("MULTI",), ("EVAL", "", 0), ("PING",), ("EXEC",),
                               ("MULTI",), ("INCR", "n"), ("CONFIG", "SET", "timeout", 0), ("EXEC",)])
    assert codes(replies[:6]) == ["OK", "OK", "OK", "QUEUED", "QUEUED", "EXECABORT"]
    assert "OVERLOADED" in replies[5].text and replies[-1] == [1, "OK"]


def test_time_in_the_socket_counts_but_not_for_an_admin(start_server):
    server = start_server("--admin-password", "root", "--max-queue-delay", 50)
    staller, client, admin = server.client(), server.client(), server.client()
    assert staller("AUTH", "root") == admin("AUTH", "root") == "OK"

    def is_shed():
        staller.send(encode("DEBUG", "SLEEP", 0.2))
        client.send(encode("EXISTS", "n") + b"exists n\r\n"
                    + encode("GET") + encode("PING") + encode("GET", "n"))
        admin.send(encode("EXISTS", "n"))
        assert (staller.read(), admin.read()) == ("OK", 0)
        replies = codes([client.read() for _ in range(5)])
        assert replies[2:4] == ["ERR", "PONG"]
        return replies[:2] + replies[4:] == ["OVERLOADED"] * 3
    wait_until(is_shed, "a request comes during the stall")


def test_idling_blocking_and_slow_sending_are_not_waiting(server, client):
    waiter = block(server, "BLPOP", "queue", 0)
    client("CONFIG", "SET", "max-queue-delay", 700)
    idle, slow = server.client(), server.client()
    waiter.send(encode("INCR", "a"))
    slow.send(encode("INCR", "b")[:-3])
    assert idle("INCR", "c") == 1
    wait_past(client, now_ms(client) + 800)
    slow.send(encode("INCR", "b")[-3:])
    assert (client("RPUSH", "queue", 1), idle("INCR", "c"), slow.read()) == (1, 2, 1)
    assert (waiter.read(), waiter.read()) == ([b"queue", b"1"], 1)


@pytest.mark.parametrize("password", ["", "root"])
def test_an_operator_can_connect_at_maxclients(start_server, password):
    server = start_server("--admin-password", password)
    first = server.client()
    first.load([("AUTH", password)] * bool(password) + [("CONFIG", "SET", "maxclients", 1)])
    wait_until(lambda: first.info()["connected_clients"] == "1", "only one client is left")
    idlers = [server.client() for _ in range(12)]
    assert idlers[0].read_to_end() == FULL
    idlers[-1].send(encode("RESET") + encode("GET", "key"))
    assert idlers[-1].read_to_end() == b"+RESET\r\n" + FULL

    operator = server.client()
    operator.load([("AUTH", password)] * bool(password) + [("PING",), ("INFO",), ("CLIENT", "LIST")])
    later = [server.client() for _ in range(10)]
    assert later[0].read_to_end() == FULL
    assert operator("CONFIG", "SET", "maxclients", 100) == "OK"
    assert operator("INCR", "n") == 1 and server.client()("INCR", "n") == 2


def test_the_clients_that_hold_the_most_are_closed_at_the_total_limit(server, client):
    for wrong in "101%", "lots", "-1", "":
        assert "percentage" in client("CONFIG", "SET", "maxmemory-clients", wrong).text
    client.load([("SET", "big", b"x" * 1_000_000),
                 ("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-clients", "2%")])
    assert client.info()["large_clients_limit_bytes"] == str(2 ** 30 // 100 * 2)
    spared, modest, reader, writer = (server.client() for _ in range(4))
    spared("CLIENT", "NO-EVICT", "ON")
    spared.send(encode("GET", "big") * 40)
    modest.send(encode("GET", "big") * 8)
    reader.send(encode("GET", "big") * 50)
    with contextlib.suppress(ConnectionError):
        writer.send(encode("SET", "key", b"x" * 30_000_000)[:-1])
    wait_until(lambda: client.info()["evicted_clients"] == "2", "two clients are closed")
    assert len(reader.read_to_end()) < 50_000_000 and writer.read_to_end() == b""
    assert {len(survivor.read()) for survivor in [modest] * 8 + [spared] * 40} == {1_000_000}
    wait_until(lambda: client.info()["large_clients_bytes"] == "0", "the buffers are given back")
