"""DUMP and RESTORE, with Redis on the other side."""

import random
import struct

import pytest

from support import rdb
from support.resp import Error
from support.tables import rows
from support.wait import now_ms


def carry_over(source, target):
    keys = source("KEYS", "*")
    payloads = source.load(("DUMP", key) for key in keys)
    deadlines = source.load(("PEXPIRETIME", key) for key in keys)
    target.load(("RESTORE", key, max(deadline, 0), payload, "ABSTTL")
                for key, deadline, payload in zip(keys, deadlines, payloads))


def test_values_go_from_redis_and_back(start_server, oracle):
    server, redis = start_server(*rdb.EAGER), oracle.client()
    redis.load(rdb.of_every_kind()[:-3])
    expected = rdb.contents(oracle)

    carry_over(redis, server.client())
    rdb.assert_same(rdb.contents(server), expected)
    rdb.assert_same(rdb.contents(server.restart(kill=True)), expected)

    redis("FLUSHALL")
    carry_over(server.client(), redis)
    rdb.assert_same(rdb.contents(oracle), expected)


def test_options_and_errors_are_those_of_redis(client, oracle):
    redis, value = oracle.client(), rdb.payload(b"\0" + rdb.string(b"value"))
    requests = [
        ("DUMP", "missing"), ("RESTORE", "a", 0, value), ("RESTORE", "a", 0, value),
        ("RESTORE", "a", "x", b""),
        ("RESTORE", "a", 0, value, "replace", "REPLACE"), ("TTL", "a"), ("RESTORE", "b", -1, value),
        ("RESTORE", "b", "x", value), ("RESTORE", "b", 0, b""), ("RESTORE", "b", 0, value[:-1] + b"x"),
        ("RESTORE", "b", 0, rdb.payload(b"\0\1x", version=15)), ("RESTORE", "b", 0, value, "FREQ"),
        ("RESTORE", "b", 0, value, "FREQ", 256), ("RESTORE", "b", 0, value, "IDLETIME", -1),
        ("RESTORE", "b", 0, value, "FREQ", "x"), ("RESTORE", "b", 0, value, "FREQ", 1, "IDLETIME", 1),
        ("RESTORE", "b", 0, value, "IDLETIME", 9), ("RESTORE", "c", 0, value, "FREQ", 255),
        ("RESTORE", "c", rdb.FAR_MS, value, "ABSTTL", "REPLACE"), ("PEXPIRETIME", "c"),
        ("RESTORE", "c", 1, value, "ABSTTL", "REPLACE"), ("RESTORE", "d", 1, value, "ABSTTL"), ("DBSIZE",),
    ]
    assert client.pipeline(requests) == redis.pipeline(requests)

    before = now_ms(client)
    client("RESTORE", "d", 500_000, value)
    assert before + 500_000 <= client("PEXPIRETIME", "d") <= now_ms(client) + 500_000
    assert "invalid expire time" in client("RESTORE", "e", 2 ** 63 - 1, value).text


def test_a_restored_counter_is_a_row_and_is_announced(server, client):
    client.load([("TABLE", "CREATE", "views:*"), ("SET", "views:1", 70_000),
                 ("CONFIG", "SET", "notify-keyspace-events", "Eg")])
    listener = server.client()
    listener("PSUBSCRIBE", "*")
    assert client("RESTORE", "views:2", 0, client("DUMP", "views:1")) == "OK"
    assert (client("GET", "views:2"), rows(client, "views:*")) == (b"70000", 2)
    assert listener.read()[2:] == [b"__keyevent@0__:restore", b"views:2"]


def test_idletime_and_freq_hold_under_their_policies(client):
    value = rdb.payload(b"\0\1x")
    client.load([("CONFIG", "SET", "maxmemory-policy", "allkeys-lru"),
                 ("RESTORE", "a", 0, value, "IDLETIME", 1000),
                 ("RESTORE", "old", 0, value, "IDLETIME", 2 ** 63 - 1)])
    assert 1000 <= client("OBJECT", "IDLETIME", "a") < 1100 < client("OBJECT", "IDLETIME", "old")
    client.load([("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-decay-time", 0),
                 ("RESTORE", "b", 0, value, "FREQ", 100)])
    assert client("OBJECT", "FREQ", "b") == 100


def test_a_malformed_payload_is_refused_with_its_place(client):
    client("SET", "key", "old")
    for body, words in [
        (b"\0\x05abc", "at offset 1, it is cut short"),
        (b"\0\x01ab", "at offset 3, more bytes follow"),
        (b"\x01\x00", "is empty"),
        (b"\x01\x81" + b"\xff" * 8 + b"\x01a", "at offset 12, it is cut short"),
        (b"\x02\x02\x01a\x01a", "at offset 4, the value has a member twice"),
        (b"\x05\x01\x01a" + struct.pack("<d", float("nan")), "not a number"),
        (b"\x03\x01\x01a\xfd", "not a number"),
        (b"\0\x81" + struct.pack(">Q", 2 ** 40), "over 512 MB"),
        (b"\0\xc3\x02\x80\x10\0\0\0\0a", "compressed string is malformed"),
        (b"\x0b" + rdb.string(struct.pack("<II", 3, 1) + b"abc"), "an intset is malformed"),
        (b"\x10" + rdb.string(struct.pack("<IH", 9, 1) + b"\x01\x01\xff"), "a listpack is malformed"),
        (b"\x12\x01\x03", "unknown kind"),
        (b"\x13\x01\x01a\x01b", "malformed node"),
        (b"\x64", "has the type 100"),
    ]:
        reply = client("RESTORE", "key", 0, rdb.payload(body), "REPLACE")
        assert reply.text.startswith("ERR Bad data format") and words in reply.text
    assert client("GET", "key") == b"old"


@pytest.mark.parametrize("compression", ["yes", "no"])
def test_a_spoiled_payload_is_refused_or_makes_a_sound_value(server, client, oracle, scaled, compression):
    redis, dice = oracle.client(), random.Random(compression)
    items = [*rdb.INTEGERS[::3], b"text", b"again " * 9]
    redis.load([("CONFIG", "SET", "rdbcompression", compression), ("RPUSH", "list", *items),
                ("SADD", "set", *items),
                ("SADD", "integers", 1, 70_000), ("HSET", "hash", *items, *items),
                ("SET", "string", b"again " * 30),
                ("ZADD", "zset", 1.5, "a", 2, 7, "inf", "b")])
    bodies = [redis("DUMP", key)[:-10] for key in sorted(redis("KEYS", "*"))]
    requests = []
    for number in range(scaled(1500)):
        body = bytearray(dice.choice(bodies))
        body[dice.randrange(len(body))] = dice.choice([0, 0x7f, 0x80, 0xfe, 0xff, dice.randrange(32),
                                                       dice.randrange(256)])
        requests.append(("RESTORE", f"key {number:x}.", 0, rdb.payload(bytes(body))))
    refusals = [reply for reply in client.pipeline(requests) if isinstance(reply, Error)]
    assert len(refusals) > len(requests) / 5
    assert all("Bad data format: at offset" in refusal.text for refusal in refusals)

    taken = rdb.contents(server)
    assert len(taken) == len(requests) - len(refusals)
    rdb.assert_same(rdb.contents(server.restart()), taken)
