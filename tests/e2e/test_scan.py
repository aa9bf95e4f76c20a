"""SCAN's guarantee: a key that exists from the start of an iteration to its end is returned."""

import random

import pytest

from support.resp import as_dict
from support.tables import counters, delete_all, rows, steady_ids, wait_for_rows, write_all


def scan_while(client, disturb, count=40, command=("SCAN",)):
    """Everything that an iteration returns, if disturb(step) runs between its calls."""
    cursor, seen = b"0", []
    for step in range(100_000):
        cursor, items = client(*command, cursor, "COUNT", count)
        assert 0 <= int(cursor) < 2 ** 64  # Clients parse it as a number.
        seen += items
        if cursor == b"0":
            return seen
        disturb(step)
    raise AssertionError("the iteration does not end")


@pytest.fixture
def values(client):
    """Rows with ids from all over the range, their siblings, and ordinary keys."""
    dice = random.Random(1)
    ids = [*range(300), *steady_ids(900), *(dice.getrandbits(64) for _ in range(300)), 2 ** 64 - 1]
    values = counters("*.like", ids) | counters("*.repost", ids[::3])
    values |= {b"%06d.like" % id: b"1" for id in range(100)}
    values |= {b"text %d" % number: b"text" for number in range(600)}
    assert client("TABLE", "CREATE", "*.like") == client("TABLE", "CREATE", "*.repost") == "OK"
    write_all(client, values)
    return values


@pytest.mark.parametrize("count", [1, 10, 1000])
def test_an_undisturbed_iteration_returns_every_key_once(client, values, count):
    assert sorted(client.scan("COUNT", count)) == sorted(values)


def test_one_call_does_a_bounded_amount_of_work(client):
    write_all(client, counters("c:*", range(20_000)))
    wait_for_rows(client, "c:*", 20_000)
    calls = []
    assert len(scan_while(client, calls.append, count=10)) == 20_000
    assert len(calls) >= 100


def test_match_and_type_filter_rows_too(client, values):
    assert client("TABLE", "CREATE", "post:*", "HASH") == "OK"
    client.load([("HSET", "post:1", "like", 1), ("HSET", "post:2", "title", "text")])
    assert set(client.scan("TYPE", "hash")) == {b"post:1", b"post:2"}
    assert set(client.scan("TYPE", "string")) == set(values)
    assert set(client.scan("MATCH", "*.repost")) == {key for key in values if key.endswith(b".repost")}
    assert set(client.scan("MATCH", "00004[12].l*")) == {b"000041.like", b"000042.like"}


@pytest.mark.parametrize("before, after", [("text", 1), (1, "text")], ids=["into a table", "out of a table"])
@pytest.mark.parametrize("moment", [0, 0.3, 0.6, 0.9])
def test_no_key_is_missed_when_all_move_at_once(client, values, before, after, moment):
    movers = [key for key in values if key.endswith(b".like")]
    write_all(client, dict.fromkeys(movers, before))
    steps = []
    scan_while(client, steps.append)

    def move(step):
        if step == int(len(steps) * moment):
            write_all(client, dict.fromkeys(movers, after))

    assert set(scan_while(client, move)) == set(values)
    assert client("GET", movers[0]) == str(after).encode()


def test_no_key_is_missed_while_keys_move_back_and_forth(client, values):
    dice, keys = random.Random(2), list(values)

    def move_some(_):
        write_all(client, {key: dice.choice([7, "text"]) for key in dice.sample(keys, 100)})

    for _ in range(3):
        assert set(scan_while(client, move_some)) == set(values)


@pytest.mark.parametrize("changes", ["DROP", "DROP CREATE", "DROP CREATE DROP CREATE"])
@pytest.mark.parametrize("every", [2, 13])
def test_no_key_is_missed_while_tables_are_dropped_and_created(client, values, changes, every):
    pending = changes.split()

    def change(step):
        if pending and step % every == every - 1:
            assert client("TABLE", pending.pop(0), "*.like") == "OK"

    assert set(scan_while(client, change, count=20)) == set(values)


def test_no_key_is_missed_when_a_table_is_found_meanwhile(client):
    older, newer = counters("c:*", range(0, 1800, 2)), counters("c:*", range(1, 4000, 2))
    write_all(client, older)

    seen = scan_while(client, lambda step: step == 10 and write_all(client, newer), count=10)

    assert set(older) <= set(seen) <= set(older | newer)
    wait_for_rows(client, "c:*", len(older | newer))


def test_no_key_is_missed_while_the_keyspace_grows_and_shrinks(client, values):
    passing = counters("*.like", range(300, 10_000)) | {b"passing %d" % n: b"text" for n in range(10_000)}

    def come_and_go(step):
        if step in (3, 60):
            write_all(client, passing)
        elif step in (30, 90):
            assert delete_all(client, passing) == len(passing)

    assert set(values) <= set(scan_while(client, come_and_go)) <= set(values | passing)


def test_deleting_each_key_as_it_is_returned_empties_the_database(client, values):
    assert sum(client("DEL", key) for key in client.scan()) == len(values)
    assert (client("DBSIZE"), rows(client, "*.like")) == (0, 0)


def test_a_cursor_works_on_any_connection_and_a_made_up_one_is_harmless(server, client, values):
    others = [client, server.client()]
    cursor, seen = client("SCAN", 0)
    while cursor != b"0":
        others.reverse()
        cursor, keys = others[0]("SCAN", cursor, "COUNT", 200)
        seen += keys
    assert set(seen) == set(values)

    dice = random.Random(3)
    for cursor in [1, 2 ** 63, 2 ** 64 - 1, *(dice.getrandbits(dice.randint(1, 64)) for _ in range(200))]:
        assert set(client("SCAN", cursor)[1]) <= set(values)


def test_hscan_misses_no_field_while_the_hash_grows_and_shrinks(client):
    lasting = {b"field %d" % number: b"%d" % number for number in range(2000)}
    passing = [f"passing {number}" for number in range(10_000)]
    client.load(("HSET", "hash", *pair) for pair in lasting.items())

    def come_and_go(step):
        if step == 3:
            client.load(("HSET", "hash", field, 1) for field in passing)
        elif step == 40:
            assert client("HDEL", "hash", *passing) == len(passing)

    assert lasting.items() <= as_dict(scan_while(client, come_and_go, command=("HSCAN", "hash"))).items()


def test_randomkey_reaches_rows_and_ordinary_keys(client):
    keys = [b"1.like", b"1.repost", b"2.like", b"007.like", b"name", b"other"]
    assert client("TABLE", "CREATE", "*.like") == client("TABLE", "CREATE", "*.repost") == "OK"
    write_all(client, dict.fromkeys(keys, 1))
    assert set(client.pipeline([("RANDOMKEY",)] * 2000)) == set(keys)
