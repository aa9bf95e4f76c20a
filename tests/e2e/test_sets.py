"""Sets at sizes that the oracle test does not reach: packing, scans, chance, and snapshots under writes."""

import random
from collections import Counter

import pytest

from support.events import events_of
from support.resp import INT64_MAX, INT64_MIN, to_bytes
from support.wait import wait_until

STEADY = 4_912_345_678_901_234
SHAPES = {
    "dense": lambda number: number - 500,
    "steady": lambda number: STEADY + 1000 * number + number * number % 997,
    "dense and far": lambda number: 2 ** 60 + 1001 + number,
    "extreme": lambda number: INT64_MAX - number // 2 if number % 2 else INT64_MIN + number // 2,
    "text": lambda number: f"user{number}",
    "mixed": lambda number: number if number % 3 else f"user{number}",
}


def members_of(shape, numbers):
    return [to_bytes(SHAPES[shape](number)) for number in numbers]


def add(client, key, members):
    client.load(("SADD", key, *members[at:at + 1000]) for at in range(0, len(members), 1000))


@pytest.mark.parametrize("size", [3, 128, 129, 5000])
def test_integers_come_in_numeric_order(client, size):
    dice = random.Random(size)
    integers = [INT64_MIN, INT64_MAX, *(dice.getrandbits(64) + INT64_MIN for _ in range(size - 2))]
    add(client, "ids", integers)
    assert list(map(int, client("SMEMBERS", "ids"))) == sorted(integers)
    assert client("OBJECT", "ENCODING", "ids") == b"intset"


@pytest.mark.parametrize("order", ["shuffled", "rising", "falling", "nearly rising", "from both ends"])
def test_a_thousand_ids_take_about_four_bytes_each(client, order):
    dice, total = random.Random(1), 0
    for key in range(10):
        ids = [STEADY + offset for offset in dice.sample(range(10 ** 10), 1000)]
        if order != "shuffled":
            ids.sort(reverse=order == "falling")
        if order == "nearly rising":
            ids.sort(key=lambda id: id + dice.randrange(2 * 10 ** 8))
        if order == "from both ends":
            ids = [id for pair in zip(ids[:500], reversed(ids)) for id in pair]
        add(client, key, ids)
        total += client("MEMORY", "USAGE", key)
    assert total <= 4.2 * 10 * 1000


def test_a_text_member_leaves_the_ids_packed(client):
    add(client, "fans", members_of("steady", range(20_000)))
    before = client("MEMORY", "USAGE", "fans")
    assert client("SADD", "fans", "somebody") == 1
    assert client("MEMORY", "USAGE", "fans") < before + 200
    assert client("SMISMEMBER", "fans", "somebody", STEADY, f"0{STEADY}") == [1, 1, 0]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_returns_what_stays_once_with_cursors_that_a_double_holds(client, shape):
    staying, passing = members_of(shape, range(0, 18_000, 2)), members_of(shape, range(1, 18_000, 2))
    add(client, "set", staying)
    dice, seen, cursor = random.Random(1), Counter(), None
    while cursor != b"0":
        cursor, found = client("SSCAN", "set", cursor or 0, "COUNT", 101)
        assert int(cursor) < 2 ** 53
        assert len(found) <= 101 + (4096 if shape in ("dense and far", "extreme") else 20)
        seen.update(found)
        client(dice.choice(["SADD", "SREM"]), "set", "visitor", *dice.sample(passing, 200))
    assert {seen[member] for member in staying} == {1}


@pytest.mark.parametrize("shape, size", [("dense", 20), ("text", 20), ("steady", 200), ("mixed", 200)])
def test_every_member_is_as_likely_as_any_other(client, shape, size):
    members = members_of(shape, range(size))
    add(client, "set", members)
    drawn = client("SRANDMEMBER", "set", -100 * size)
    sampled = client.load([("SRANDMEMBER", "set", 10)] * 4 * size)
    popped = client.load([("COPY", "set", "copy", "REPLACE"), ("SPOP", "copy", 10)] * 4 * size)[1::2]
    for picks in drawn, sum(sampled, []), sum(popped, []):
        counts, expected = Counter(picks), len(picks) / size
        chi_square = sum((counts[member] - expected) ** 2 / expected for member in members)
        # A fair draw exceeds this less than once in a billion times.
        assert chi_square < size + 14 * size ** 0.5 + 10


def test_combinations_of_sets_of_very_different_sizes_and_ranges(client):
    dice = random.Random(1)
    model = {
        "large": members_of("dense", dice.sample(range(40_000), 12_000)),
        "alike": members_of("mixed", dice.sample(range(40_000), 9000)),
        "sparse": members_of("dense", dice.sample(range(40_000), 200)),
        "islands": members_of("dense", [*range(700), *range(39_000, 41_000)]),
        "few": members_of("dense", dice.sample(range(600), 100)),
        "words": members_of("mixed", range(100)),
        "missing": [],
    }
    for key, members in model.items():
        add(client, key, members)
    picks = [dice.sample(list(model), dice.choice([2, 3])) for _ in range(25)]
    for keys in [["large", "few", "words", "missing"], *picks]:
        sets = [set(model[key]) for key in keys]
        assert client("SINTERCARD", len(keys), *keys) == len(set.intersection(*sets))
        for name, operation in ("SINTER", set.intersection), ("SUNION", set.union), ("SDIFF", set.difference):
            expected = operation(*sets)
            assert client(f"{name}STORE", "result", *keys) == len(expected), (name, keys)
            assert client("SINTERCARD", 2, "result", keys[0]) == len(expected & sets[0]), (name, keys)
            if len(expected) < 3000:
                assert sorted(client(name, *keys)) == sorted(expected), (name, keys)


def change_at_random(client, model, dice):
    key, other = dice.sample(list(SHAPES), 2)
    start = dice.randrange(12_000)
    members = members_of(key, range(start, start + dice.choice([1, 5, 300])))
    name, = dice.choices(["SADD", "SREM", "SPOP", "SMOVE", "SDIFFSTORE", "SET"], [40, 40, 10, 10, 1, 0.3])
    if name == "SADD":
        client(name, key, *members)
        model[key].update(members)
    elif name == "SREM":
        client(name, key, *members)
        model[key].difference_update(members)
    elif name == "SPOP":
        model[key].difference_update(client(name, key, 20))
    elif name == "SMOVE":
        if client(name, key, other, members[0]):
            model[key].remove(members[0])
            model[other].add(members[0])
    elif name == "SDIFFSTORE":
        client(name, key, key, other)
        model[key] -= model[other]
    else:
        client.load([("SET", key, "text"), ("SUNIONSTORE", key, other)])
        model[key] = set(model[other])


@pytest.mark.parametrize("seed", range(2))
def test_a_slow_snapshot_under_writes_survives_a_crash(start_server, seed):
    server = start_server("--snapshot-rate", "256kb")
    client, dice = server.client(), random.Random(seed)
    model = {shape: set(members_of(shape, range(10_000))) for shape in SHAPES}
    for key, members in model.items():
        add(client, key, sorted(members))
    client.load([("SADD", "small", 1, 2, 3), ("PEXPIREAT", "small", 2 ** 42)])

    client("BGSAVE")
    changes = 0
    while client.info("persistence")["rdb_saves"] == "0" or changes < 200:
        change_at_random(client, model, dice)
        changes += 1
    client = server.restart(kill=True).client()

    assert {key: set(client("SMEMBERS", key)) for key in model} == model
    assert client.pipeline([("SMEMBERS", "small"), ("PEXPIRETIME", "small")]) == [[b"1", b"2", b"3"], 2 ** 42]


def test_a_snapshot_holds_ids_in_their_packed_form(server, client):
    members = members_of("steady", range(30_000))
    add(client, "fans", members)
    client("PEXPIREAT", "fans", 2 ** 42)
    client("BGSAVE")
    wait_until(lambda: client.info("persistence")["rdb_saves"] == "1", "the snapshot is done")
    assert int(client.info("persistence")["snapshot_files_bytes"]) < 2.5 * len(members)

    client = server.restart(kill=True).client()
    assert client("SMEMBERS", "fans") == members
    assert client("PEXPIRETIME", "fans") == 2 ** 42
    assert client("MEMORY", "USAGE", "fans") < 2.5 * len(members)


def test_a_scan_goes_on_when_a_set_of_ids_gets_text(client):
    members = members_of("steady", range(300))
    add(client, "set", members)
    cursor, seen = client("SSCAN", "set", 0)
    assert cursor != b"0"
    add(client, "set", members_of("text", range(300)))
    while cursor != b"0":
        cursor, found = client("SSCAN", "set", cursor)
        seen += found
    assert set(seen) >= set(members)


def test_events_come_as_in_redis(server, oracle):
    script = """SADD a 1 2 3 x; SADD a 1; SREM a 9; SREM a 3; SMOVE a b 1; SADD a 1; SMOVE a b 1; SMOVE a a 2;
        SMOVE b c 1; SINTERSTORE d a a; SUNIONSTORE d a c; SDIFFSTORE e d none; SINTERSTORE e a c;
        SINTERSTORE e a c; SPOP d 0; SPOP d; SPOP d 1; SPOP d; SPOP a 5; SREM c 1; SCARD none; SPOP none"""

    assert events_of(server, script) == events_of(oracle, script)
