"""HyperLogLog: Redis's bytes, damaged values, the log, snapshots and replicas."""

import random

import pytest

from support.events import events_of
from support.replication import follow, wait_in_step
from support.resp import Error
from support.snapshots import field, text_values, wait_for_snapshot


@pytest.mark.parametrize("max_sparse", [0, 3000, 30_000])
def test_bytes_and_counts_are_those_of_redis(client, oracle, max_sparse):
    script = [("CONFIG", "SET", "hll-sparse-max-bytes", max_sparse)]
    for start in range(0, 30_000, 500):
        elements = [f"{'user' * (number % 7)}{number}" for number in range(start, start + 500)]
        script += [("PFADD", "a", *elements), ("GET", "a"), ("PFADD", start, *elements[:start // 60]),
                   ("PFCOUNT", "a"), ("PFCOUNT", "b", start), ("PFMERGE", "b", start), ("PFCOUNT", "b")]
    assert client.load(script) == oracle.client().load(script)
    for key in ("b", 500):
        oracle.client()("SET", "ours", client("GET", key))
        assert oracle.client()("PFCOUNT", "ours", key) == client("PFCOUNT", key)


def test_a_damaged_value_is_an_error_where_redis_finds_one(client, oracle, scaled):
    dice, script = random.Random(1), []
    client.load([("PFADD", "sparse", *range(300)), ("PFADD", "dense", *range(9000))])
    samples = client("MGET", "sparse", "dense")
    for _ in range(scaled(1500)):
        value = bytearray(dice.choices(samples, [9, 1])[0])
        start = dice.choice([dice.randrange(20), dice.randrange(len(value))])
        value[start:start + dice.choice([0, 1, 1, 9999])] = dice.randbytes(dice.choice([0, 1, 1, 3])) + b"\0"
        script += [("SET", "h", bytes(value)), ("PFADD", "h", dice.random()), ("PFCOUNT", "h", "h"),
                   ("GET", "h")]
    replies = client.pipeline(script)
    assert replies == oracle.client().pipeline(script)
    assert {reply.code for reply in replies if isinstance(reply, Error)} == {"WRONGTYPE", "INVALIDOBJ"}

    endless, full = samples[0][:16] + b"\x7f\xff" * 300_000, samples[1][:16] + b"\xff" * 12_288
    client("MSET", "endless", endless, "full", full, "cut", samples[0][:16] + b"\x7f")
    commands = ["PFADD endless x", "PFCOUNT endless", "PFMERGE m endless", "PFCOUNT full", "PFADD cut x"]
    assert {reply.code for reply in client.pipeline(map(str.split, commands))} == {"INVALIDOBJ"}


@pytest.mark.parametrize("size", [1200, 9000])
def test_only_what_changed_is_logged(client, size):
    client("PFADD", "h", *range(size))
    before = field(client, "master_repl_offset")
    assert client("PFADD", "h", *range(size)) == 0 and field(client, "master_repl_offset") == before
    changes = sum(client.load(("PFADD", "h", -number) for number in range(100)))
    assert changes > 30 and field(client, "master_repl_offset") - before < 30 * changes


def test_changes_in_the_middle_of_a_snapshot_are_replayed_once(server, client):
    client.load(("SET", *pair) for pair in text_values(3000).items())
    dice, keys = random.Random(1), [f"h{number}." for number in range(60)]
    client.load([*(("PFADD", key, *range(50)) for key in keys), ("CONFIG", "SET", "snapshot-rate", "2mb")])
    client("BGSAVE")
    while field(client, "rdb_bgsave_in_progress"):
        for key in dice.sample(keys, 5):
            client.pipeline([("PFADD", key, dice.random()), ("PFCOUNT", key), ("SETBIT", key, 200, 1),
                             ("SETBIT", key, 200, 0), ("PFADD", key, dice.random())][:dice.randint(1, 5)])
    assert wait_for_snapshot(client)["rdb_saves"] == "1"
    before = client("MGET", *keys)
    assert server.restart(kill=True).client()("MGET", *keys) == before


def test_a_replica_counts_without_writing(start_server, server, client):
    replica = follow(start_server(), server)
    for size in (100, 9000):
        client("PFADD", "h", *range(size))
        wait_in_step(replica, server)
        count = replica.client()("PFCOUNT", "h")
        assert replica.client()("GET", "h") == client("GET", "h")
        assert client("PFCOUNT", "h") == count == pytest.approx(size, rel=0.03)
    wait_in_step(replica, server)
    assert replica.client()("GET", "h") == client("GET", "h")


def test_a_sketch_may_have_the_name_of_a_row(client):
    client.load([("TABLE", "CREATE", "text:*", "TEXT"), ("TABLE", "CREATE", "count:*"), ("SET", "count:1", 5),
                 ("SET", "text:1", "words"), ("PFADD", "text:2", "a"), ("PFADD", "count:2", "a"),
                 ("COPY", "text:2", "text:3"), ("PFADD", "text:3", "b"), ("PFMERGE", "text:4", "text:3")])
    assert [client("PFCOUNT", key) for key in ("count:2", "text:2", "text:3", "text:4")] == [1, 1, 2, 2]
    assert {client("PFADD", key, "a").code for key in ("count:1", "text:1")} == {"WRONGTYPE"}


def test_events_are_those_of_redis(server, oracle):
    script = "PFADD a; PFADD a x y; PFADD a x; PFCOUNT a; PFMERGE b a; PFMERGE b"
    ours, theirs = ([event for event in events_of(each, script) if not event[0].endswith(b"keymiss")]
                    for each in (server, oracle))
    assert ours == theirs
