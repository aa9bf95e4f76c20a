"""Short requests that ask for vast replies, memory or time. Each is refused, and the server goes on."""

import contextlib
import itertools

import pytest

from support.capped import is_refusal, peak_bytes, start_capped  # noqa: F401
from support.memory import MB
from support.resp import INT64_MAX, INT64_MIN, encode
from support.wait import wait_until
from workload.dice import Dice
from workload.duel import FAMILIES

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
    steps = [("GET", "string"), ("LMOVE", "list", "list", "LEFT", "RIGHT"), ("INCR", "n"), ("INCR", "set"),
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
    assert peak_bytes(server) < MEMORY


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
                          ("local s, t = ('x'):rep(2^20), {} for i = 1, 7000 do t[i] = s end "
                           "redis.call('RPUSH', 'new', unpack(t))", "than is left"),
                          ("for i = 1, 1e6 do redis.call('COPY', 'string', i) end", NO_ROOM)]:
        assert is_refusal(client("EVAL", source, 0), words), source


@pytest.mark.parametrize("step", [[("COPY", "string", "copy {}")], [("SETRANGE", "copy {}", 7 * MB, "x")],
                                  [("RENAME", "numbers", "other"), ("RENAME", "other", "numbers")]])
def test_a_transaction_stops_writing_at_the_memory_that_is_left(capped, step):
    commands = [[str(word).format(number) for word in command] for number in range(MANY) for command in step]
    replies = transaction(capped.client(), [*commands, ("GET", "kept")])
    assert not is_refusal(replies[0], "") and is_refusal(replies[-2], NO_ROOM) and replies[-1] == b"7"


def test_one_write_cannot_take_more_than_is_left(capped):
    client = capped.client()
    assert client("SETRANGE", "large", 40 * MB, "x") == 40 * MB + 1
    for command in [("SETRANGE", "new", 500 * MB, "x"), ("SETBIT", "new", 2 ** 32 - 1, 1),
                    ("BITFIELD", "new", "SET", "u8", 0, 1, "SET", "u8", 2 ** 32 - 8, 1),
                    ("COPY", "large", "new"), ("RENAME", "large", "new"), ("MOVE", "large", 1),
                    ("DUMP", "large"), ("BITOP", "NOT", "new", "large"),
                    ("SORT", "list", "ALPHA", *["GET", "#"] * MANY, "STORE", "new")]:
        assert is_refusal(client(*command), NO_ROOM), command[0]
        assert client.pipeline([("EXISTS", "new"), ("STRLEN", "large")]) == [0, 40 * MB + 1]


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


def test_any_number_in_any_command_can_be_huge(start_capped, pytestconfig):  # noqa: F811
    huge = [2 ** 31 - 1, 2 ** 32 - 1, 2 ** 40, 2 ** 62, INT64_MAX]
    huge += [-2 ** 31, -2 ** 40, -INT64_MAX, INT64_MIN]
    client = start_capped(MEMORY).client()
    dice = Dice(pytestconfig.getoption("first_seed"), FAMILIES, False, (8, 0))
    makers = [maker for family in FAMILIES for maker, _, _ in family.makers]
    for maker in itertools.chain.from_iterable([makers] * (pytestconfig.getoption("steps") or 5)):
        made = maker(dice)
        for command in (made if isinstance(made, list) else [made])[:5]:
            words = command.arguments
            if words[0] in (b"MULTI", b"EXEC"):
                continue
            places = [at for at, word in enumerate(words) if word.lstrip(b"-#").isdigit()][:6]
            for variant in [words, *([*words[:at], dice.choice(huge), *words[at + 1:]] for at in places)]:
                transaction(client, [variant])  # in which nothing blocks
            if int(client.info("memory")["used_memory"]) > 5 * MB:
                client("FLUSHALL")


def test_the_weights_of_a_sort_stop_at_the_memory_that_is_left(capped):
    client = capped.client()
    client("RPUSH", "same", *["ring"] * MANY)
    assert is_refusal(client("SORT", "same", "BY", "st*", "ALPHA", "LIMIT", 0, 1), NO_ROOM)
