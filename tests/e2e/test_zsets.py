"""What the oracle test cannot show of sorted sets: memory, waiting, events, and walks under writes."""

import random

import pytest

from support.events import events_of
from support.resp import NULL_ARRAY, as_dict
from support.waiting import block

FIRST_ID = 4_912_345_678_901_234
FIRST_TIME = 1_700_000_000
YEAR = 365 * 86400
SHAPES = {
    "dense": lambda number: number,
    "steady": lambda number: FIRST_ID + 997 * number,
    "snowflake": lambda number: (2 ** 40 + number // 5) << 22 | number % 5,
    "text": lambda number: f"user:{number}",
    "mixed": lambda number: [number, f"u{number}", f"{number:080}"][number % 3],
}


def member(shape, number):
    return str(SHAPES[shape](number)).encode()


def add(client, key, scores):
    client.load([("ZADD", key, *(word for name, score in scores.items() for word in (score, name)))])


def in_order(scores):
    return sorted(scores.items(), key=lambda item: item[::-1])


def read(client, key):
    scores = as_dict(client("ZRANGE", key, 0, -1, "WITHSCORES"))
    return [(name, float(score)) for name, score in scores.items()]


def timeline(count):
    dice = random.Random(count)
    return {FIRST_ID + dice.randrange(10 ** 10): FIRST_TIME + dice.randrange(YEAR) for _ in range(count)}


@pytest.mark.parametrize("count, most_bytes", [(100, 10), (1000, 8.5), (50_000, 16)])
def test_ids_stay_packed_beside_text_and_fractions(client, count, most_bytes):
    add(client, "feed", timeline(count))
    packed = client("MEMORY", "USAGE", "feed")
    assert packed < most_bytes * count

    assert client("ZADD", "feed", 0.1, "pinned") == 1
    assert client("MEMORY", "USAGE", "feed") < 1.05 * packed + 4000
    assert client("ZRANGE", "feed", 0, 0, "WITHSCORES") == [b"pinned", b"0.1"]


def change_at_random(client, model, dice):
    key, other = dice.choices(list(model), k=2)
    scores, name = model[key], member(key, dice.randrange(6000))
    kind = dice.choices(["ZINCRBY", "ZREM", "ZPOPMAX", "ZREMRANGEBYRANK", "ZUNIONSTORE", "ZRANGESTORE"],
                        [100, 30, 4, 4, 0.3, 0.3])[0]
    if kind == "ZINCRBY":
        step = dice.choice([1, -700, 0.25])
        scores[name] = scores.get(name, 0) + step
        assert float(client(kind, key, step, name)) == scores[name]
    elif kind == "ZREM":
        assert client(kind, key, name) == (scores.pop(name, None) is not None)
    elif kind == "ZPOPMAX":
        for popped, score in as_dict(client(kind, key, 3)).items():
            assert scores.pop(popped) == float(score)
    elif kind == "ZREMRANGEBYRANK":
        first = dice.randrange(3000)
        client(kind, key, first, first + 19)
        for removed, _ in in_order(scores)[first:first + 20]:
            del scores[removed]
    elif kind == "ZUNIONSTORE":
        client(kind, key, 1, key, "WEIGHTS", -1)
        model[key] = {name: -score for name, score in scores.items()}
    elif key != other:
        client.load([("SET", key, "text"), (kind, key, other, 0, -1)])
        model[key] = dict(model[other])


@pytest.mark.parametrize("seed", range(2))
def test_a_slow_snapshot_under_writes_survives_a_crash(start_server, seed):
    server = start_server("--snapshot-rate", "256kb")
    client, dice = server.client(), random.Random(seed)
    # Some start just short of having an index, and gain it while they are being written.
    model = {shape: {member(shape, number): dice.randrange(1000) for number in range(size)}
             for shape, size in zip(SHAPES, dice.choices([2040, 5000], k=len(SHAPES)))}
    for key, scores in model.items():
        add(client, key, scores)
    client.load([("ZADD", "small", 1, 7, "-inf", "x"), ("PEXPIREAT", "small", 2 ** 42)])

    client("BGSAVE")
    changes = 0
    while client.info("persistence")["rdb_saves"] == "0" or changes < 500:
        change_at_random(client, model, dice)
        changes += 1
    client = server.restart(kill=True).client()

    for key, scores in model.items():
        assert read(client, key) == in_order(scores), key
    assert read(client, "small") == [(b"x", float("-inf")), (b"7", 1)]
    assert client("PEXPIRETIME", "small") == 2 ** 42


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_finds_every_member_that_stays_while_scores_change(client, shape):
    stayers = [member(shape, number) for number in range(0, 6000, 2)]
    add(client, "board", dict.fromkeys(stayers, 0))
    dice, cursors, seen = random.Random(1), [b"0"], set()
    while len(cursors) == 1 or cursors[-1] != b"0":
        cursor, found = client("ZSCAN", "board", cursors[-1], "COUNT", 50)
        cursors.append(cursor)
        seen.update(found[::2])
        add(client, "board", {member(shape, dice.randrange(6000)): dice.randint(-9, 9) for _ in range(30)})
        client("ZREM", "board", *(member(shape, dice.randrange(1, 6000, 2)) for _ in range(30)))
    assert seen >= set(stayers)
    assert len(cursors) > 20 and max(map(int, cursors)) < 2 ** 53


def test_those_who_wait_are_served_in_order_and_the_log_holds_their_pops(server, client):
    waiters = [block(server, "BZPOPMIN", "other", "jobs", 0), block(server, "BZPOPMAX", "jobs", 0),
               block(server, "BZMPOP", 0, 1, "jobs", "MIN", "COUNT", 2)]
    assert client("ZADD", "jobs", 1, "a", 2, "b", 3, "c", 4, "d", 5, "e") == 5
    assert [waiter.read() for waiter in waiters] == [
        [b"jobs", b"a", b"1"], [b"jobs", b"e", b"5"], [b"jobs", [[b"b", b"2"], [b"c", b"3"]]]]
    assert client("BZPOPMIN", "other", 0.001) == NULL_ARRAY
    assert read(server.restart(kill=True).client(), "jobs") == [(b"d", 4)]


def test_a_difference_of_many_small_sets(client):
    add(client, "all", {number: number for number in range(100)})
    client.load(("SADD", key, key) if key % 2 else ("ZADD", key, 0, key) for key in range(98))
    assert client("ZDIFF", 99, "all", *range(98), "WITHSCORES") == [b"98", b"98", b"99", b"99"]


def test_events_come_as_in_redis(server, oracle):
    script = """ZADD a 1 x 2 y 3 z 4 w; ZADD a 1 x; ZADD b XX 1 x; ZINCRBY a 0 x; ZINCRBY a 1 x;
        ZADD b INCR 1 x; ZREM a q; ZREM b x; ZUNIONSTORE b 2 a none; ZINTERSTORE c 2 a b; ZDIFFSTORE d 1 a;
        ZRANGESTORE e a 0 1; ZDIFFSTORE d 2 a a; ZDIFFSTORE d 2 a a; ZRANGESTORE e none 0 1; ZPOPMIN a 0;
        ZPOPMIN a; BZPOPMAX a 0; ZMPOP 2 none a MIN COUNT 9; ZREMRANGEBYRANK b 0 0;
        ZREMRANGEBYSCORE b 99 99; ZREMRANGEBYSCORE b 0 99; ZREMRANGEBYLEX c - +; ZCARD none;
        ZPOPMAX none"""

    assert events_of(server, script) == events_of(oracle, script)
