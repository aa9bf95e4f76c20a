"""Short requests that ask for vast replies, memory or time. Each is refused, and the server goes on."""

import contextlib

import pytest

from support.capped import is_refusal, peak_bytes, start_capped  # noqa: F401
from support.memory import MB
from support.resp import encode
from support.wait import wait_until

MEMORY = 96 * MB
BIG = b"x" * MB
MANY = 5000
TOO_LONG, NO_ROOM = "The reply is over", "too little memory left"
VALUES = [("SET", "string", BIG), ("HSET", "hash", "f", BIG), ("SADD", "set", BIG), ("ZADD", "zset", 1, BIG),
          ("RPUSH", "list", BIG), ("RPUSH", "numbers", *range(20_000)), ("XADD", "stream", 1, "f", BIG),
          ("XGROUP", "CREATE", "stream", "group", 0), ("SET", "kept", 7)]

VAST_REPLIES = [
    ("SRANDMEMBER", "set", -10 ** 5), ("HRANDFIELD", "hash", -10 ** 5, "WITHVALUES"),
    ("ZRANDMEMBER", "zset", -10 ** 5, "WITHSCORES"), ("MGET", *["string"] * MANY),
    ("HMGET", "hash", *["f"] * MANY), ("XREAD", "STREAMS", *["stream"] * MANY, *[0] * MANY),
    ("SORT", "numbers", *["GET", "#"] * 300), ("SORT", "list", "ALPHA", *["GET", "#"] * MANY),
]


def transaction(client, commands):
    return client.pipeline([("MULTI",), *commands, ("EXEC",)])[-1]


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_reply_over_maxmemory_clients_is_an_error_in_its_place(start_server, protocol):
    client = start_server("--maxmemory-clients", "9mb").client(protocol)
    client.load(VALUES)
    for command in VAST_REPLIES[3:]:
        before, reply, after = client.pipeline([("INCR", "n"), command, ("DECR", "n")])
        assert (before, after) == (1, 0) and is_refusal(reply, TOO_LONG), command[0]
    assert is_refusal(client("EVAL", "return redis.call('SRANDMEMBER', 'set', -99)", 0), TOO_LONG)
    assert client("MGET", *["string"] * 8) == [BIG] * 8


def test_a_transaction_whose_reply_is_too_long_runs_whole(start_server):
    client = start_server("--maxmemory-clients", "9mb").client()
    client.load(VALUES)
    steps = [("GET", "string"), ("INCR", "n"), ("INCR", "set"),
             ("EVAL", "return {{big_number = '1'}, redis.call('GET', 'string')}", 0), ("KEYS", "*"),
             ("XRANGE", "stream", "-", "+"), ("SCAN", 0)]
    assert is_refusal(transaction(client, steps * 20), TOO_LONG)
    assert client.pipeline([("GET", "n"), ("LRANGE", "list", 0, -1)]) == [b"20", [BIG]]


@pytest.fixture
def capped(start_capped):  # noqa: F811
    """At the end it must have stayed within its memory, and have the data that it began with."""
    server = start_capped(MEMORY)
    server.client().load(VALUES)
    yield server
    assert peak_bytes(server) < MEMORY
    assert server.restart(kill=True).client().pipeline([("GET", "kept"), ("GET", "string")]) == [b"7", BIG]


def test_replies_stop_at_the_memory_that_is_left(capped):
    client = capped.client()
    assert int(client.config("maxmemory")) == MEMORY // 5 * 4
    for command in VAST_REPLIES:
        assert is_refusal(client(*command), TOO_LONG), command[0]
    assert is_refusal(transaction(client, [("GETEX", "string")] * MANY), TOO_LONG)


def test_scripts_stop_at_the_memory_that_is_left(capped):
    client = capped.client()
    for source, words in [("return string.rep('x', 2e8)", "than is left"),
                          ("local t = {} while true do t = {t} end", "than is left"),
                          ("local t = {'x'} for i = 1, 60 do t = {t, t} end return t", "than is left"),
                          ("for i = 1, 1e6 do redis.call('COPY', 'string', i) end", NO_ROOM)]:
        assert is_refusal(client("EVAL", source, 0), words), source


@pytest.mark.parametrize("step", [[("COPY", "string", "copy {}")], [("SETRANGE", "copy {}", 7 * MB, "x")],
                                  [("RENAME", "hash", "other"), ("RENAME", "other", "hash")]])
def test_a_transaction_stops_writing_at_the_memory_that_is_left(capped, step):
    commands = [[str(word).format(number) for word in command] for number in range(MANY) for command in step]
    replies = transaction(capped.client(), [*commands, ("GET", "kept")])
    assert not is_refusal(replies[0], "") and is_refusal(replies[-2], NO_ROOM) and replies[-1] == b"7"


def test_a_request_that_memory_cannot_hold_is_refused(capped):
    for size in [30, 100]:
        with capped.client() as client, contextlib.suppress(ConnectionError):
            reply = client("SET", "new", BIG * size)
            assert is_refusal(reply, NO_ROOM), size
    assert "its input is over the memory that is left" in capped.output


def test_many_clients_cannot_take_more_than_is_left_together(capped):
    client = capped.client()
    readers, listeners = ([capped.client() for _ in range(60)] for _ in range(2))
    for listener in listeners:
        listener("SUBSCRIBE", "news")
    client("PUBLISH", "news", BIG * 7)
    for reader in readers:
        reader.send(encode("MGET", *["string"] * 7) * 20)
    assert int(client.info()["evicted_clients"]) > 40
    wait_until(lambda: int(client.info()["total_error_replies"]) > 500, "most replies are refused")
