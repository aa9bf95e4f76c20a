"""SORT on large collections, over table rows, and where Redis leaves the order to chance."""

import random

import pytest

from support.events import events_of
from support.resp import Error
from support.tables import counters, rows, steady_ids, write_all
from support.wait import now_ms, wait_past


def fill(client, type, elements):
    """A sorted set gets them in the order given."""
    if type == "zset":
        client.load([("ZADD", "source", *[word for pair in enumerate(elements) for word in pair])])
    else:
        client.load([("RPUSH" if type == "list" else "SADD", "source", *elements)])


@pytest.mark.parametrize("type", ["list", "set", "zset"])
def test_every_page_is_part_of_the_whole_order(client, type):
    ids = [b"%d" % id for id in steady_ids(3000)]
    random.Random(1).shuffle(ids)
    likes = counters("likes:*", map(int, ids))
    client.load([("TABLE", "CREATE", "likes:*"), ("TABLE", "CREATE", "post:*", "HASH")])
    write_all(client, likes)
    client.load(("HSET", b"post:" + id, "views", id[-3:].lstrip(b"0") or 0) for id in ids)
    assert rows(client, "likes:*") == rows(client, "post:*") == len(ids)
    fill(client, type, ids)
    ranked = sorted(ids, key=lambda id: (int(likes[b"likes:" + id]), id), reverse=True)

    for offset, count in (0, 1), (0, 10), (1490, 70), (2999, 5), (3000, 1), (7, 0), (0, 3000):
        page = client("SORT", "source", "BY", "likes:*", "DESC", "LIMIT", offset, count,
                      "GET", "#", "GET", "post:*->views", "GET", "post:*->missing")
        assert page == [value for id in ranked[offset:offset + count]
                        for value in (id, b"%d" % (int(id) % 1000), None)]


@pytest.mark.parametrize("type", ["list", "zset"])
def test_a_page_in_the_collections_own_order(client, type):
    elements = [b"%d" % number for number in random.Random(2).sample(range(10 ** 6), 2000)]
    fill(client, type, elements)

    assert client("SORT", "source", "BY", "nosort", "LIMIT", 700, 300) == elements[700:1000]
    assert client("SORT", "source", "BY", "nosort", "LIMIT", 700, 300, "DESC") == elements[::-1][700:1000]


def test_pages_of_an_unsorted_set_make_up_the_set(client):
    members = [b"member%d" % number for number in range(1000)]
    fill(client, "set", members)

    pages = client.load(("SORT", "source", "BY", "nosort", "LIMIT", at, 300) for at in range(0, 1000, 300))

    assert sorted(sum(pages, [])) == sorted(members)


@pytest.mark.parametrize("numbers", [[7] * 20_000, range(20_000), range(20_000, 0, -1), [0, 1] * 10_000],
                         ids=["equal", "rising", "falling", "alternating"])
def test_orders_that_trouble_a_plain_quicksort(client, numbers):
    fill(client, "list", numbers)
    assert client("SORT", "source") == [b"%d" % number for number in sorted(numbers)]


def test_alpha_compares_every_byte(client):
    dice = random.Random(3)
    words = [bytes(dice.choices(b"\0a\xff", [5, 1, 1], k=dice.randrange(14))) for _ in range(1000)]
    fill(client, "list", words)
    assert client("SORT", "source", "ALPHA") == sorted(words)


def test_a_missing_text_comes_first_and_ties_go_by_the_element(client):
    fill(client, "list", "abcdef")
    client("MSET", "name:a", "same start 2", "name:b", "same start 1", "name:c", "same start 1", "name:d", "")
    assert client("SORT", "source", "ALPHA", "BY", "name:*") == [b"e", b"f", b"d", b"b", b"c", b"a"]


def test_rows_that_expire_during_the_lookups_are_missing(client):
    ids = range(500)
    deadline_ms = now_ms(client) + 20
    client("TABLE", "CREATE", "likes:*")
    client.load(("SET", f"likes:{id}", 1, *(["PXAT", deadline_ms] if id % 9 else [])) for id in ids)
    fill(client, "list", ids)
    wait_past(client, deadline_ms)

    assert client("SORT_RO", "source", "GET", "likes:*") == [None if id % 9 else b"1" for id in ids]


def test_a_stored_result_outlasts_a_crash_and_a_failed_sort_changes_nothing(server, client):
    fill(client, "set", range(5000))
    client("EXPIRE", "source", 10_000)

    assert client("SORT", "source", "DESC", "GET", "#", "GET", "missing:*", "STORE", "source") == 10_000
    client("SET", "weight:4000", "heavy")
    assert client("SORT", "source", "BY", "weight:*", "STORE", "source") == Error(
        "ERR One or more scores can't be converted into double")

    client = server.restart(kill=True).client()
    stored = client("LRANGE", "source", 0, -1)
    assert (stored[::2], stored[1::2]) == ([b"%d" % id for id in reversed(range(5000))], [b""] * 5000)
    assert client("TTL", "source") == -1


def test_getkeys_finds_the_last_destination(client):
    request = ["SORT", "source", "STORE", "first", "GET", "store", "STORE", "last", "BY", "store", "DESC"]
    assert client("COMMAND", "GETKEYS", *request) == [b"source", b"last"]
    assert client("COMMAND", "GETKEYS", "SORT", "source") == [b"source"]


def test_events_come_as_in_redis(server, oracle):
    script = """RPUSH a 2 1; SORT a STORE b; SORT a BY w:* GET v:*->f STORE b; SORT a LIMIT 0 0 STORE b;
        SORT none STORE b"""
    assert events_of(server, script) == events_of(oracle, script)
