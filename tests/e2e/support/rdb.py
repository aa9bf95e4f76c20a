"""Data of every kind that an RDB file holds, and making and comparing such files."""

import itertools
import random
import struct

from .resp import INT64_MAX, INT64_MIN, Client, as_dict
from .tables import steady_ids
from .wait import wait_until

FAR_MS = 2 ** 42
ROWS = 150
# With these options, so few rows make a table.
EAGER = ("--table-threshold", 20)
# Each side of each width that an encoding has for integers.
INTEGERS = [0, 12, 13, INT64_MIN, INT64_MAX, *(sign * 2 ** bits + step for bits in (7, 12, 15, 23, 31)
                                               for sign in (1, -1) for step in (-1, 0))]
NEARLY_INTEGERS = [b"", b"007", b"-0", b"+1", b" 1", b"1.0", b"9223372036854775808"]
SCORES = ["-inf", "inf", 0, 1, -1.5, 1e100, 5e-324, 0.1, 2 ** 53, -2 ** 63]


def of_every_kind(rows=ROWS):
    """Commands that make each encoding of each type in Redis, and two tables in Suanpan."""
    dice = random.Random(rows)
    # Around each size at which a length, or a listpack's record of it, takes another byte.
    texts = [dice.randbytes(size) for size in (63, 64, 125, 126, 253, 254, 4095, 4096, *range(16376, 16386))]
    small, large = INTEGERS + NEARLY_INTEGERS, [*range(-300, 3000, 7), *texts, b"squeeze " * 3000]
    members = {"small": small, "integers": INTEGERS, "tiny": [1, 2], "large": small + large,
               "many": [f"member {number}" for number in range(3000)]}
    commands = [("SET", f"string {index}.", value) for index, value in enumerate(small + large[-20:])]
    commands += [("SET", key, "keyed") for key in (b"", 5, -70_000, b"\0\xff\r\n", b"long key " * 40)]
    for name, items in members.items():
        commands += [("RPUSH", f"list {name}", *items, *items), ("SADD", f"set {name}", *items)]
        commands += [("HSET", f"hash {name}", *itertools.chain(*zip(items, reversed(items)))),
                     ("ZADD", f"zset {name}", *itertools.chain(*zip(itertools.cycle(SCORES), items)))]
    commands += [("PEXPIREAT", f"{type} {name}", FAR_MS + 1) for type in ("list", "set", "hash", "zset")
                 for name in ("tiny", "many")]
    for id in steady_ids(rows):
        commands += [("SET", f"views:{id}", id % 1000 - 5),
                     ("HSET", f"post:{id}", "likes", id % 7, "reposts", id)]
        if id % 10 == 0:
            commands += [("PEXPIREAT", f"views:{id}", FAR_MS), ("PEXPIREAT", f"post:{id}", FAR_MS + id % 99)]
    return commands + [("SELECT", 15), ("SET", "elsewhere", "x", "PXAT", FAR_MS), ("SELECT", 0)]


def _scored(reply):
    return [(member, float(score)) for member, score in zip(reply[::2], reply[1::2])]


def _stream(reply):
    whole = as_dict(reply)
    entries = [(id, as_dict(fields)) for id, fields in whole[b"entries"]]
    groups = {group[b"name"]: (group[b"last-delivered-id"], {
        consumer[b"name"]: consumer[b"pending"] for consumer in map(as_dict, group[b"consumers"])})
        for group in map(as_dict, whole[b"groups"])}
    return whole[b"last-generated-id"], entries, groups


def _read(key, type):
    name, *rest = READERS[type][0]
    return (*name.split(), key, *rest)


READERS = {"string": (["GET"], bytes), "list": (["LRANGE", 0, -1], list), "set": (["SMEMBERS"], set),
           "hash": (["HGETALL"], as_dict), "zset": (["ZRANGE", 0, -1, "WITHSCORES"], _scored),
           "stream": (["XINFO STREAM", "FULL", "COUNT", 0], _stream)}


def contents(server):
    """{(database, key): (type, value, deadline)}"""
    found = {}
    with Client(server.address) as client:
        for database in (int(name[2:]) for name in client.info("keyspace")):
            client("SELECT", database)
            keys = client("KEYS", "*")
            types = client.load(("TYPE", key) for key in keys)
            values = client.load(map(_read, keys, types))
            deadlines = client.load(("PEXPIRETIME", key) for key in keys)
            found |= {(database, key): (type, READERS[type][1](value), deadline)
                      for key, type, value, deadline in zip(keys, types, values, deadlines)}
    return found


def assert_same(found, expected):
    """Takes what `contents` gives."""
    differing = [key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]
    assert not differing, (f"{len(differing)} keys differ, such as {differing[0]}:\n"
                           f"{str(found.get(differing[0]))[:500]}\n{str(expected.get(differing[0]))[:500]}")


def saved(redis):
    client = redis.client()
    wait_until(lambda: client("SAVE") == "OK", "Redis has no other save under way")
    return redis.dir / "dump.rdb"


def crc64(data):
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return crc


def string(text):
    return (bytes([len(text)]) if len(text) < 64 else b"\x80" + struct.pack(">I", len(text))) + text


def payload(body, version=9):
    body += struct.pack("<H", version)
    return body + struct.pack("<Q", crc64(body))


def file(body, header=b"REDIS0009"):
    data = header + body + b"\xff"
    return data + struct.pack("<Q", crc64(data))
