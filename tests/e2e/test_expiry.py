"""Keys that run out of time, whether they are rows or ordinary keys."""

import pytest

from support.resp import Error
from support.tables import assert_holds, counters, rows, steady_ids, write_all
from support.wait import now_ms, wait_past, wait_until

# kind: the command that makes a key, given its id
KINDS = {
    "row": lambda id: ("SET", f"c:{id}", 5),
    "hash row": lambda id: ("HSET", f"post:{id}", "like", 5, "view", 6),
    "string": lambda id: ("SET", f"text:{id}", "text"),
    "hash": lambda id: ("HSET", f"user:{id}", "name", "text", "view", 6),
}


@pytest.fixture
def client(client):
    assert client("TABLE", "CREATE", "c:*") == client("TABLE", "CREATE", "post:*", "HASH") == "OK"
    return client


def make_expired(client, make):
    """Leaves a key that is past its deadline but has not been collected."""
    key = make[1]
    client.load([("DEBUG", "SET-ACTIVE-EXPIRE", 0), make, ("PEXPIRE", key, 2)])
    wait_past(client, now_ms(client) + 2)
    return key


@pytest.mark.parametrize("kind", KINDS)
def test_keys_that_nobody_reads_are_collected(client, scaled, kind):
    makes = [KINDS[kind](id) for id in steady_ids(scaled(10_000))]
    keys = [make[1] for make in makes]
    client.load(makes)
    client.load(("PEXPIRE", key, 30) for key in keys[100:])

    wait_until(lambda: client("DBSIZE") == 100, "the expired keys are gone")

    assert client("EXISTS", *keys[:100]) == 100
    assert client.info("stats")["expired_keys"] == str(len(keys) - 100)
    assert rows(client, "c:*") + rows(client, "post:*") == (100 if "row" in kind else 0)


def test_a_few_deadlines_are_found_in_a_large_table_and_in_any_database(client, scaled):
    values = counters("c:*", steady_ids(scaled(100_000)))
    write_all(client, values)
    for key in list(values)[::997]:
        assert client("PEXPIRE", key, 10) == 1
        del values[key]
    client.load([("SELECT", 15), ("SET", "far away", 1, "PX", 10), ("SELECT", 0)])

    wait_until(lambda: list(client.info("keyspace")) == ["db0"] and client("DBSIZE") == len(values),
               "the expired keys are gone")
    assert_holds(client, values)


@pytest.mark.parametrize("kind", KINDS)
def test_an_expired_key_is_missing_for_every_command_even_before_it_is_collected(client, kind):
    for template, missing in {
        "GET _": None, "MGET _": [None], "STRLEN _": 0, "GETDEL _": None, "HGETALL _": [], "HLEN _": 0,
        "HGET _ view": None, "HDEL _ view": 0, "EXISTS _": 0, "TYPE _": "none", "TTL _": -2, "PERSIST _": 0,
        "EXPIRE _ 100": 0, "DEL _": 0, "MOVE _ 1": 0, "COPY _ other": 0, "SET _ 1 XX": None, "KEYS *": [],
        "RENAME _ other": Error("ERR no such key"), "RANDOMKEY": None,
    }.items():
        key = make_expired(client, KINDS[kind](1))
        assert client("DBSIZE") == 1
        assert client(*template.replace("_", key).split()) == missing, template

    make_expired(client, KINDS[kind](1))
    assert list(client.scan()) == []


@pytest.mark.parametrize("kind", KINDS)
def test_writing_to_an_expired_key_starts_afresh_and_so_does_recovery(server, client, kind):
    counter, hash_, kept = (make_expired(client, KINDS[kind](id)) for id in [1, 2, 3])
    assert client.pipeline([("INCR", counter), ("HINCRBY", hash_, "view", 1),
                            ("SET", kept, 9, "KEEPTTL")]) == [1, 1, "OK"]

    reads = [("GET", counter), ("HGETALL", hash_), ("GET", kept)]
    reads += [("TTL", key) for _, key in reads]
    expected = [b"1", [b"view", b"1"], b"9", -1, -1, -1]
    assert client.pipeline(reads) == expected
    assert server.restart(kill=True).client().pipeline(reads) == expected


def test_a_deadline_that_was_removed_or_moved_no_longer_applies(client):
    deadline = now_ms(client) + 200
    keys = [f"c:{id}" for id in range(5)]
    assert client.load([
        ("MULTI",), *[("SET", key, 1, "PX", 200) for key in keys],
        ("PERSIST", "c:0"), ("SET", "c:1", 2), ("EXPIRE", "c:2", 1000), ("DEL", "c:3"), ("INCR", "c:3"),
        ("EXEC",)])[-1][-5:] == [1, "OK", 1, 1, 1]
    wait_past(client, deadline)
    wait_until(lambda: client("DBSIZE") == 4, "the untouched key is collected")
    assert client("MGET", *keys) == [b"1", b"2", b"1", b"1", None]


def test_a_key_still_expires_after_it_changes_encoding_name_or_database(client):
    client.load([
        ("MULTI",),
        ("SET", "c:1", 1, "PX", 50), ("APPEND", "c:1", "text"),
        ("SET", "c:2", "text", "PX", 50), ("SET", "c:2", 2, "KEEPTTL"),
        ("SET", "c:3", 3, "PX", 50), ("RENAME", "c:3", "name"), ("COPY", "name", "c:4"),
        ("SET", "c:5", 5, "PX", 50), ("MOVE", "c:5", 1), ("SWAPDB", 1, 2),
        ("HSET", "post:1", "like", 1), ("PEXPIRE", "post:1", 50), ("HSET", "post:1", "title", "text"),
        ("EXEC",)])
    wait_until(lambda: not client.info("keyspace"), "every key is collected")
    assert client.info("stats")["expired_keys"] == "6"


def test_time_stands_still_inside_a_transaction(client):
    replies = client.pipeline([("MULTI",), ("SET", "c:1", 1, "PX", 5), ("DEBUG", "SLEEP", 0.02),
                               ("INCR", "c:1"), ("EXEC",), ("GET", "c:1")])
    assert replies[-2:] == [["OK", "OK", 2], None]
