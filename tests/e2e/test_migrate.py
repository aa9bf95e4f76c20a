"""MIGRATE."""

import signal
import socket

import pytest

from support.cold import freeze
from support.resp import encode
from support.scripts import is_error
from support.server import reserve_port
from support.wait import wait_until
from support.waiting import block, blocked_count

PATIENT_MS = 60_000


def migrate(target, *keys, options=(), database=0, timeout_ms=PATIENT_MS):
    return "MIGRATE", target.host, target.port, "", database, timeout_ms, *options, "KEYS", *keys


def test_keys_go_to_redis_and_back_with_their_deadlines(server, client, oracle):
    client.load([("SET", "s", "text", "EX", 1000), ("RPUSH", "l", *range(20_000)), ("HSET", "h", "f", 1),
                 ("ZADD", "z", 1.5, "m"), ("SET", "stays", 1)])
    assert client(*migrate(oracle, "s", "l", "missing", "h", "h", database=3)) == "OK"
    assert client("MIGRATE", oracle.host, oracle.port, "z", 3, 0, "COPY") == "OK"
    assert client(*migrate(oracle, "s")) == "NOKEY"
    client = server.restart(kill=True).client()
    assert sorted(client("KEYS", "*")) == [b"stays", b"z"]

    theirs = oracle.client()
    theirs("SELECT", 3)
    assert 900 < theirs("TTL", "s") <= 1000 and theirs("DBSIZE") == 4
    assert theirs(*migrate(server, "s", "l", "h", "z", options=["REPLACE"])) == "OK"
    assert client("LRANGE", "l", 0, -1) == [b"%d" % number for number in range(20_000)]


def test_every_kind_of_value_arrives_as_it_was(client, start_server):
    target = start_server()
    client.load([("XADD", "stream", "1-1", "f", "v"), ("XGROUP", "CREATE", "stream", "g", 0),
                 ("PFADD", "visitors", *range(100)), ("HSET", "session", "a", 1, "b", 2),
                 ("HPEXPIREAT", "session", 2 ** 42, "FIELDS", 1, "a"), ("TABLE", "CREATE", "text:*", "TEXT"),
                 ("SET", "text:1", "算盘" * 20), ("SADD", "ids", *range(1000))])
    reads = [("XRANGE", "stream", "-", "+"), ("XPENDING", "stream", "g"), ("PFCOUNT", "visitors"),
             ("HPEXPIRETIME", "session", "FIELDS", 2, "a", "b"), ("GET", "text:1"), ("SCARD", "ids")]
    before = client.load(reads)
    assert client("EVAL", "return redis.call(unpack(ARGV))", 0, *migrate(target, "ids")) == "OK"
    assert client(*migrate(target, *client("KEYS", "*"))) == "OK"
    assert client("DBSIZE") == 0 and target.client().load(reads) == before


def test_only_what_the_target_took_is_deleted(client, start_server):
    target = start_server("--requirepass", "secret")
    theirs = target.client()
    theirs.load([("AUTH", "secret"), ("SET", "b", "theirs")])
    client("MSET", "a", 1, "b", 2, "c", 3)
    password = ["AUTH2", "default", "secret"]
    for options, database, words in [([], 0, "NOAUTH"), (["AUTH", "keys"], 0, "WRONGPASS"),
                                     (password, 99, "out of range")]:
        assert is_error(client(*migrate(target, "a", options=options, database=database)), words)
    assert theirs("DBSIZE") == 1
    assert is_error(client(*migrate(target, *"abc", options=password)), "replied with error: BUSYKEY")
    assert client("MGET", *"abc") == [None, b"2", None] and theirs("MGET", *"abc") == [b"1", b"theirs", b"3"]
    # Neither the password nor a connection that has closed is used again.
    assert is_error(client(*migrate(target, "b", options=["REPLACE"])), "NOAUTH")
    client(*migrate(target, "b", options=password))
    theirs("ACL", "SETUSER", "default", "resetpass", ">other")
    assert is_error(client(*migrate(target, "b", options=password)), "WRONGPASS")
    theirs("ACL", "SETUSER", "default", ">secret")
    client(*migrate(target, "b", options=password))
    theirs("CLIENT", "KILL", "TYPE", "normal")
    client.load([("MULTI",), migrate(target, "b", options=["REPLACE", *password]), ("EXISTS", "b")])
    assert client("EXEC") == ["OK", 0]


def test_errors_are_those_of_redis(client, oracle):
    theirs = oracle.client()
    for line in ["k 0 x", "k x 1", "k 0 1 ODD", "k 0 1 AUTH", "k 0 1 KEYS a", "k 0 1"]:
        command = ("MIGRATE", oracle.host, oracle.port, *line.split())
        assert client(*command) == theirs(*command)
    request = ("COMMAND", "GETKEYS", *migrate(oracle, "a", "b", options=["AUTH", "keys"]))
    assert client(*request) == theirs(*request)


def test_others_go_on_but_nobody_touches_a_key_on_its_way(server, client, start_server):
    target = start_server()
    client.load([("SET", "n", 5), ("RPUSH", "list", "old")])
    mover = server.client()
    waiter = block(server, "BLMOVE", "feed", "list", "LEFT", "RIGHT", 0)
    target.process.send_signal(signal.SIGSTOP)
    mover.send(encode(*migrate(target, "n", "list")))
    wait_until(lambda: client.info()["migrate_cached_sockets"] == "1", "the keys are on their way")
    held = [block(server, *command) for command in [
        ("INCR", "n"), ("EVAL", "return redis.call('get', 'n')", 0), ("SORT", "none", "BY", "*"),
        migrate(target, "other")]]
    assert client.pipeline([("SET", "other", 1), ("RPUSH", "feed", "new")]) == ["OK", 1]
    assert blocked_count(client) == 5
    target.process.send_signal(signal.SIGCONT)
    assert [each.read() for each in (mover, waiter, *held)] == ["OK", b"new", 1, b"1", [], "OK"]
    assert client("LRANGE", "list", 0, -1) == [b"new"]
    assert target.client().pipeline([("GET", "n"), ("LRANGE", "list", 0, -1)]) == [b"5", [b"old"]]


@pytest.mark.parametrize("answer", [None, b"", b"HTTP/1.1 400 Bad Request\r\n", b"+" + b"x" * 9000],
                         ids=["silent", "closes", "http", "long"])
def test_a_target_that_misbehaves_costs_no_key(client, answer):
    client("SET", "k", 1)
    with reserve_port() as listener:
        command = "MIGRATE", *listener.getsockname(), "k", 0, 50
        assert client(*command).code == "IOERR"
        listener.listen()
        client.send(encode(*command))
        with listener.accept()[0] as connection:
            if answer:
                connection.sendall(answer)
            elif answer is not None:
                connection.shutdown(socket.SHUT_WR)
            assert client.read().code == "IOERR"
    assert client("GET", "k") == b"1"


def test_a_caller_that_is_killed_or_a_shutdown_leaves_the_key(server, client):
    client("SET", "k", 1)
    for ending in "kill", "stop":
        with reserve_port() as listener:
            listener.listen()
            server.client().send(encode("MIGRATE", *listener.getsockname(), "k", 0, 10 ** 9))
            with listener.accept()[0]:
                client("CLIENT", "KILL", "TYPE", "normal") if ending == "kill" else server.restart()
        assert server.client()("GET", "k") == b"1"


def test_cold_rows_are_moved(client, start_server):
    target = start_server()
    client.load([("TABLE", "CREATE", "n:*"), *(("SET", f"n:{n}", n) for n in range(2000))])
    freeze(client)
    keys = [f"n:{n}" for n in range(0, 2000, 7)]
    assert client(*migrate(target, *keys)) == "OK"
    assert client("DBSIZE") == 2000 - len(keys) and client("EXISTS", *keys) == 0
    assert target.client()("MGET", *keys) == [key[2:].encode() for key in keys]
