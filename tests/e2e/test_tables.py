"""Packed tables: how they come and go, what they hold, and what they cost."""

import random

import pytest

from support.resp import INT64_MAX, INT64_MIN, Error, as_dict
from support.tables import (assert_holds, counters, delete_all, rows, steady_ids, table_info, table_patterns,
                            wait_for_rows, write_all)
from support.wait import wait_until

YEAR_2100_MS = 4_102_444_800_000


def create(client, pattern, *layout):
    assert client("TABLE", "CREATE", pattern, *layout) == "OK"


def table_bytes(client, *patterns):
    return sum(table_info(client, pattern)["bytes"] for pattern in patterns)


def hash_of(client, key):
    return {field.decode(): value.decode() for field, value in as_dict(client("HGETALL", key)).items()}


@pytest.mark.parametrize("key, pattern", [
    ("post:{}", "post:*"), ("{}.repost", "*.repost"), ("u:{{{}}}:fans", "u:{*}:fans"), ("{}", "*"),
    ("counter:{:012}", "counter:*"), ("v2:likes:{}", "v2:likes:*"), ("likes:{}:2024", "likes:*:2024"),
])
def test_a_family_of_counters_is_found_without_being_declared(client, key, pattern):
    keys = [key.format(id) for id in range(5000, 8000)]
    client.load(("INCRBY", key, number) for number, key in enumerate(keys))

    wait_for_rows(client, pattern, len(keys))

    assert table_patterns(client) == [pattern]
    info = table_info(client, pattern)
    assert (info["pattern"], info["type"], info["cold_rows"]) == (pattern.encode(), b"string", 0)
    assert not info["declared"]
    assert_holds(client, {key: b"%d" % number for number, key in enumerate(keys)})


def test_a_family_of_hashes_is_found_with_its_fields(client):
    client.load(("HINCRBY", f"post:{id}", field, id) for id in range(2000) for field in ["like", "view"])
    wait_for_rows(client, "post:*", 2000)
    info = table_info(client, "post:*")
    assert (info["type"], sorted(info["fields"])) == (b"hash", [b"like", b"view"])
    assert [hash_of(client, f"post:{id}") for id in (0, 1999)] == [
        {"like": "0", "view": "0"}, {"like": "1999", "view": "1999"}]


def test_families_are_found_among_many_keys_that_belong_to_none(client):
    dice = random.Random(1)
    patterns = ["*.like", "*.repost", "fans:*"]
    client.load(("INCR", key) for id in steady_ids(4000) for key in [
        *(pattern.replace("*", str(id)) for pattern in patterns), f"token:{dice.randbytes(12).hex()}"])
    for pattern in patterns:
        wait_for_rows(client, pattern, 4000)
    assert table_patterns(client) == patterns


def test_small_families_and_text_do_not_become_tables(client):
    write_all(client, counters("few:*", range(200)) | {f"text:{id}": "text" for id in range(3000)})
    client.load([("INCR", "busy:1")] * 3000)
    write_all(client, counters("many:*", range(3000)))
    wait_for_rows(client, "many:*", 3000)
    assert table_patterns(client) == ["many:*"]


def test_detection_can_be_turned_off_and_on_live(start_server):
    client = start_server("--table-threshold", 0).client()
    write_all(client, counters("c:*", range(3000)))
    assert table_patterns(client) == []

    assert client("CONFIG", "SET", "table-threshold", 10) == "OK"
    write_all(client, counters("c:*", range(3000, 3050)))
    wait_for_rows(client, "c:*", 3050)


def test_there_is_a_bound_on_tables_but_not_on_families(start_server, scaled):
    client = start_server("--table-threshold", 2).client()
    names = ["".join(chr(ord("a") + int(digit)) for digit in str(number)) for number in range(scaled(10_000))]
    values = {key: value for name in names for key, value in counters(f"{name}:*", range(4)).items()}
    write_all(client, values)
    assert 0 < len(table_patterns(client)) < 5000
    assert_holds(client, values)


def test_create_adopts_the_keys_that_fit_and_leaves_the_rest(client):
    last_id = 2 ** 64 - 2 ** 58 - 1  # The ids above stand for zero-padded ones.
    fitting = {"c:0": b"0", "c:7": b"-1", "c:007": b"2", f"c:{last_id}": b"%d" % INT64_MIN}
    others = {f"c:{last_id + 1}": b"1", f"c:{2 ** 64 - 1}": b"1",
              "c:-0": b"1", "c:-7": b"1", "c:": b"1", "c:7x": b"1", f"c:{2 ** 64}": b"1", "cc:1": b"1",
              "c:1": b"text", "c:2": b"007", "c:3": b"-0", "c:4": b"%d" % (INT64_MAX + 1), "c:5": b""}
    write_all(client, fitting | others)
    client.load([("HSET", "c:6", "field", 1), ("PEXPIREAT", "c:7", YEAR_2100_MS)])

    create(client, "c:*")

    assert rows(client, "c:*") == len(fitting)
    assert table_info(client, "c:*")["declared"]
    assert_holds(client, fitting | others)
    assert (hash_of(client, "c:6"), client("PEXPIRETIME", "c:7")) == ({"field": "1"}, YEAR_2100_MS)


def test_a_row_that_gets_text_leaves_its_table_and_can_return(client):
    create(client, "c:*")
    client.load([("SET", "c:1", 41, "PXAT", YEAR_2100_MS), ("SET", "c:2", 2)])

    assert client("APPEND", "c:1", " likes") == 8
    assert (rows(client, "c:*"), client("DBSIZE")) == (1, 2)
    assert client.pipeline([("GET", "c:1"), ("PEXPIRETIME", "c:1")]) == [b"41 likes", YEAR_2100_MS]

    client.load([("DEL", "c:1"), ("INCR", "c:1")])
    assert (rows(client, "c:*"), client("DBSIZE")) == (2, 2)


def test_overflow_at_either_end_is_refused_and_changes_nothing(client):
    create(client, "c:*")
    create(client, "post:*", "HASH")
    client.load([("MSET", "c:1", INT64_MAX, "c:2", INT64_MIN), ("HSET", "post:1", "like", INT64_MAX)])
    refused = [("INCR", "c:1"), ("DECR", "c:2"), ("INCRBY", "c:2", INT64_MIN),
               ("HINCRBY", "post:1", "like", 1)]
    assert client.pipeline(refused) == [Error("ERR increment or decrement would overflow")] * 4
    assert client.pipeline([("INCRBY", "c:1", INT64_MIN), ("INCRBY", "c:2", INT64_MAX),
                            ("HINCRBY", "post:1", "like", 0)]) == [-1, -1, INT64_MAX]
    assert (rows(client, "c:*"), rows(client, "post:*")) == (2, 1)


def test_a_missing_row_sibling_or_field_is_not_zero(client):
    create(client, "*.like")
    create(client, "*.repost")
    create(client, "post:*", "HASH", "like", "view")
    client.load([("SET", "44.like", 0), ("HSET", "post:44", "view", 0)])

    assert client("MGET", "44.like", "44.repost", "45.like", "044.like") == [b"0", None, None, None]
    assert client("HMGET", "post:44", "like", "view") == [None, b"0"]
    assert (client("HLEN", "post:44"), client("DBSIZE")) == (1, 2)

    assert client("HDEL", "post:44", "view") == 1
    assert (client("EXISTS", "post:44"), rows(client, "post:*")) == (0, 0)


def test_siblings_have_their_own_lives(client):
    create(client, "*.like")
    create(client, "*.repost")
    client.load([("MSET", "1.like", 1, "1.repost", 2, "2.like", 3, "2.repost", 4),
                 ("PEXPIRE", "1.like", 1), ("PEXPIREAT", "2.like", YEAR_2100_MS)])
    wait_until(lambda: client("DBSIZE") == 3, "1.like expires")
    assert client.pipeline([("TTL", "1.repost"), ("TTL", "2.repost"), ("DEL", "2.repost")]) == [-1, -1, 1]

    assert client("TABLE", "DROP", "*.like") == "OK"

    assert client("MGET", "1.like", "1.repost", "2.like", "2.repost") == [None, b"2", b"3", None]
    assert (table_patterns(client), rows(client, "*.repost")) == (["*.repost"], 1)


def test_siblings_share_one_stored_id(client, scaled):
    dice = random.Random(2)
    ids = [dice.getrandbits(63) for _ in range(scaled(30_000))]
    patterns = ["*.like", "*.repost", "*.comment", "*.view"]
    client.load(("INCR", pattern.replace("*", str(id))) for id in ids for pattern in patterns)
    for pattern in patterns:
        wait_for_rows(client, pattern, len(ids))
    # One of these ids cannot be stored in less than 6 bytes, so four copies would take 24.
    assert table_bytes(client, *patterns) / len(ids) < 20


def test_new_fields_become_columns_live(client):
    create(client, "post:*", "HASH", "view", "like")
    client.load(("HSET", f"post:{id}", "like", id, "view", 2) for id in range(1000))

    assert client("HINCRBY", "post:500", "share", 3) == 3

    info = table_info(client, "post:*")
    assert (info["fields"], info["rows"]) == ([b"view", b"like", b"share"], 1000)
    assert client("HGETALL", "post:500") == [b"view", b"2", b"like", b"500", b"share", b"3"]
    assert client("HKEYS", "post:501") == [b"view", b"like"]
    assert client("HVALS", "post:501") == [b"2", b"501"]


def test_a_hash_with_text_or_a_field_too_many_becomes_an_ordinary_key(client):
    create(client, "post:*", "HASH")
    full = {f"f{number}": str(number) for number in range(63)}
    client.load(("HSET", f"post:{id}", *pair) for id in range(3) for pair in full.items())
    assert rows(client, "post:*") == 3

    client.load([("HSET", "post:1", "f63", 63), ("HSET", "post:2", "f0", "text")])

    assert rows(client, "post:*") == 1
    assert [hash_of(client, f"post:{id}") for id in range(3)] == [
        full, full | {"f63": "63"}, full | {"f0": "text"}]


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_ids_may_arrive_in_any_order_and_still_pack(client, scaled, order):
    ids = steady_ids(scaled(200_000))
    arrival = {"rising": ids, "falling": ids[::-1], "shuffled": random.Random(3).sample(ids, len(ids))}
    values = counters("c:*", arrival[order])
    write_all(client, values)
    wait_for_rows(client, "c:*", len(ids))
    assert_holds(client, values)
    assert 1 < table_bytes(client, "c:*") / len(ids) <= 4


def test_values_can_grow_through_every_width_and_shrink_again(client):
    create(client, "c:*")
    values = counters("c:*", range(300))
    write_all(client, values)
    dice = random.Random(4)
    for bits in [*range(64), *range(62, -1, -1)]:
        edges = [b"%d" % (2 ** bits - 1), b"%d" % -2 ** bits]
        changes = {key: dice.choice(edges) for key in dice.sample(list(values), 40)}
        write_all(client, changes)
        values |= changes
        assert_holds(client, values)
    assert rows(client, "c:*") == 300


def test_deletes_return_memory(client, scaled):
    create(client, "c:*")
    values = counters("c:*", steady_ids(scaled(200_000)))
    write_all(client, values)
    full = table_bytes(client, "c:*")
    kept = dict(list(values.items())[::10])

    assert delete_all(client, [key for key in values if key not in kept]) == len(values) - len(kept)
    wait_until(lambda: table_bytes(client, "c:*") < full * 0.3, "a tenth of the rows take under 30%")
    assert_holds(client, kept)

    assert delete_all(client, kept) == len(kept)
    wait_until(lambda: table_bytes(client, "c:*") < full * 0.05, "the empty table takes almost nothing")


def test_drop_loses_nothing_and_the_family_is_not_found_again(server, client, scaled):
    values = counters("c:*", steady_ids(scaled(50_000))) | {b"c:007": b"7", b"c:1": b"%d" % INT64_MIN}
    write_all(client, values)
    wait_for_rows(client, "c:*", len(values))
    create(client, "post:*", "HASH", "like", "view")
    client.load([("HSET", "post:1", "view", 0), ("PEXPIREAT", "c:007", YEAR_2100_MS),
                 ("PEXPIREAT", "post:1", YEAR_2100_MS)])

    assert client("TABLE", "DROP", "c:*") == client("TABLE", "DROP", "post:*") == "OK"

    for new_ids in [range(1000, 4000), range(4000, 7000)]:
        write_all(client, counters("c:*", new_ids))
        values |= counters("c:*", new_ids)
        assert table_patterns(client) == []
        assert_holds(client, values)
        assert (hash_of(client, "post:1"), client("DBSIZE")) == ({"view": "0"}, len(values) + 1)
        assert client("PEXPIRETIME", "c:007") == client("PEXPIRETIME", "post:1") == YEAR_2100_MS
        client = server.restart(kill=True).client()

    create(client, "c:*")
    assert rows(client, "c:*") == len(values)


@pytest.mark.parametrize("change", ["CREATE", "DROP"])
def test_other_clients_keep_writing_while_a_table_is_created_or_dropped(start_server, scaled, change):
    server = start_server("--table-threshold", 0)
    operator, user = server.client(), server.client()
    if change == "DROP":
        create(operator, "c:*")
    values = counters("c:*", steady_ids(scaled(100_000)))
    write_all(user, values)
    dice, keys = random.Random(5), list(values)

    operator.send(f"TABLE {change} c:*\r\nDBSIZE\r\n".encode())
    for _ in range(100):
        for key in dice.sample(keys, 5):
            values[key] = b"%d" % (int(values[key]) + 1)
            assert user("INCR", key) == int(values[key])
        assert user("DBSIZE") == len(values)

    assert (operator.read(), operator.read()) == ("OK", len(values))
    assert_holds(server.restart(kill=True).client(), values)


def test_a_declared_table_survives_flushall_and_restarts(server, client):
    create(client, "post:*", "HASH", "view", "like")
    client.load([("HSET", "post:1", "like", 1), ("FLUSHALL",)])
    assert rows(client, "post:*") == 0
    assert client("HSET", "post:2", "like", 2) == 1

    for kill in [True, False]:
        client = server.restart(kill).client()
        info = table_info(client, "post:*")
        assert (info["fields"], info["rows"], bool(info["declared"])) == ([b"view", b"like"], 1, True)


def test_a_found_table_is_packed_again_after_a_restart(server, client):
    values = counters("c:*", steady_ids(5000))
    write_all(client, values)
    client = server.restart(kill=True).client()
    wait_for_rows(client, "c:*", len(values))
    assert_holds(client, values)


def test_tables_belong_to_a_database(client):
    create(client, "c:*")
    client.load([("MSET", "c:1", 1, "c:2", 2), ("MOVE", "c:2", 1), ("SELECT", 1)])
    assert (table_patterns(client), client("MGET", "c:1", "c:2")) == ([], [None, b"2"])

    assert client("SWAPDB", 0, 1) == "OK"
    assert (rows(client, "c:*"), client("MGET", "c:1", "c:2")) == (1, [b"1", None])


def test_where_two_tables_fit_a_key_the_older_owns_it(client):
    create(client, "a:*:b:2")
    create(client, "a:1:b:*")
    values = {"a:1:b:2": b"12", "a:3:b:2": b"32", "a:1:b:4": b"14"}
    write_all(client, values)
    assert (rows(client, "a:*:b:2"), rows(client, "a:1:b:*"), client("DBSIZE")) == (2, 1, 3)

    assert client("TABLE", "DROP", "a:*:b:2") == "OK"
    assert_holds(client, values)
    assert client("DBSIZE") == 3


def test_table_info_is_a_map_in_resp3(server):
    client = server.client(protocol=3)
    create(client, "c:*")
    assert client("TABLE", "INFO", "c:*").keys() >= {
        b"pattern", b"type", b"declared", b"fields", b"rows", b"bytes", b"cold_rows"}


@pytest.mark.parametrize("arguments", [
    "", "CREATE", "CREATE no-star", "CREATE two:*:*", "CREATE x:* LIST", "CREATE x:* HASH twice twice",
    "CREATE x:* HASH " + " ".join(f"f{number}" for number in range(64)), "CREATE c:* HASH",
    "DROP", "DROP x:*", "DROP c:* extra", "INFO", "INFO x:*", "LIST extra",
], ids=lambda arguments: arguments[:30])
def test_a_bad_table_command_is_refused_and_changes_nothing(client, arguments):
    create(client, "c:*")
    assert client("INCR", "c:1") == 1
    before = table_info(client, "c:*")

    assert client("TABLE", *arguments.split()).code == "ERR"

    assert (table_patterns(client), table_info(client, "c:*")) == (["c:*"], before)
