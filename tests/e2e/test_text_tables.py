"""Text tables. That every command answers as Redis does is the oracle test's part."""

import random

import pytest

from support.cold import freeze
from support.replication import follow, wait_in_step
from support.resp import Error
from support.tables import assert_holds, delete_all, rows, steady_ids, table_info, write_all
from support.texts import CHINESE, LATIN, post
from support.wait import wait_until


@pytest.fixture
def client(server):
    client = server.client()
    assert client("TABLE", "CREATE", "text:*", "TEXT") == "OK"
    return client


def posts(ids, words=LATIN):
    dice = random.Random(ids[0])
    return {b"text:%d" % id: post(dice, words) for id in ids}


def dictionaries(client):
    return table_info(client, "text:*")["dictionaries"]


def teach(client, count, words=LATIN, first_id=1):
    """Writes posts until the table has that many dictionaries, and returns them."""
    written = {}

    def has_learnt():
        more = posts(range(first_id + len(written), first_id + len(written) + 1000), words)
        if len(written) < 50_000:
            write_all(client, more)
            written.update(more)
        return dictionaries(client) >= count
    wait_until(has_learnt, f"the table has {count} dictionaries")
    return written


def cost(client, texts):
    """What the texts add to the data, over their length."""
    before = int(client.info("memory")["used_memory_dataset"])
    write_all(client, texts)
    return (int(client.info("memory")["used_memory_dataset"]) - before) / sum(map(len, texts.values()))


def test_texts_shrink_and_those_from_before_the_dictionary_too(server):
    client, texts = server.client(), posts(steady_ids(5000))
    write_all(client, texts)
    assert client("TABLE", "CREATE", "text:*", "text") == "OK"
    info = table_info(client, "text:*")
    assert (info["type"], info["rows"], info["declared"]) == (b"text", 5000, 1)

    raw_bytes = sum(map(len, texts.values()))
    wait_until(lambda: int(client.info("memory")["used_memory_dataset"]) < 0.7 * raw_bytes, "they shrink")
    assert_holds(client, texts)
    assert delete_all(client, texts) == 5000 and int(client.info("memory")["used_memory_dataset"]) < 1000


def test_any_bytes_come_back_and_long_texts_are_ordinary_keys(client):
    texts, dice = teach(client, 1), random.Random(1)
    fitting = [b"", b"0", b"-7", b"\0" * 4096, dice.randbytes(992), b"\x28\xb5\x2f\xfd" * 9, b"a" * 8]
    too_long = [b"\0" * 4097, dice.randbytes(993), dice.randbytes(4096)]
    odd = {b"text:0%d" % id: value for id, value in enumerate(fitting + too_long)}
    write_all(client, odd)
    assert_holds(client, texts | odd)
    assert rows(client, "text:*") == len(texts) + len(fitting)

    assert client("APPEND", "text:04", "x") == 993 and client("SET", "text:09", "short") == "OK"
    assert client("APPEND", "text:00", "x") == 1 and client("INCR", "text:02") == -6
    assert rows(client, "text:*") == len(texts) + len(fitting)
    assert [client("OBJECT", "ENCODING", f"text:0{id}") for id in (2, 0, 3)] == [b"int", b"embstr", b"raw"]


def test_a_command_can_hold_many_texts_at_once(client):
    texts = teach(client, 1)
    client("RPUSH", "ids", *range(1, 1001))
    expected = sorted(list(texts.values())[:1000])
    assert client("SORT", "ids", "BY", "text:*", "ALPHA", "GET", "text:*") == expected


def test_texts_expire(client):
    client.load(("SET", key, text, *(["PX", 1] if id % 2 else []))
                for id, (key, text) in enumerate(posts(range(1000)).items()))
    wait_until(lambda: rows(client, "text:*") == 500, "half have expired unread")


def test_a_pattern_has_one_kind_of_table(client):
    assert client("TABLE", "CREATE", "text:*").code == "ERR"
    assert client("TABLE", "CREATE", "other:*", "TEXT", "field") == Error("ERR syntax error")
    assert client("TABLE", "CREATE", "text:*:likes") == "OK"
    assert client("TABLE", "CREATE", "text:*:likes", "TEXT").code == "ERR"
    texts = teach(client, 1) | {b"text:1:likes": b"5"}
    write_all(client, texts)
    assert client("TABLE", "DROP", "text:*") == "OK"
    assert_holds(client, texts)
    assert client("TABLE", "CREATE", "text:*") == "OK"
    assert_holds(client, texts)


def test_a_flush_keeps_the_table_and_drops_its_dictionaries(client):
    teach(client, 1)
    write_all(client, posts(range(7000)))
    assert client("FLUSHALL") == "OK" and dictionaries(client) == 0
    assert_holds(client, teach(client, 1, CHINESE))


def test_a_new_dictionary_follows_a_change_of_language_and_all_outlast_a_restart(server, client):
    texts = teach(client, 2)
    # They are being coded anew, which would pass for a saving.
    delete_all(client, texts)
    poor = cost(client, first := posts(range(10 ** 6, 10 ** 6 + 1000), CHINESE))
    write_all(client, texts)
    texts |= first | teach(client, 3, CHINESE, first_id=2 * 10 ** 6)
    assert client("SAVE") == "OK"

    client = server.restart(kill=True).client()

    assert dictionaries(client) == 3
    assert cost(client, posts(range(10 ** 7, 10 ** 7 + 1000), CHINESE)) < poor / 2
    assert_holds(client, texts)


def test_a_dictionary_that_is_trained_during_a_snapshot_waits_for_its_end(server, client):
    texts = teach(client, 1)
    client.load([("CONFIG", "SET", "snapshot-rate", 1), ("BGSAVE",)])
    texts |= posts(range(10 ** 6, 10 ** 6 + 10_000))
    write_all(client, texts)
    assert_holds(client, texts)
    assert dictionaries(client) == 1
    client("CONFIG", "SET", "snapshot-rate", 0)
    wait_until(lambda: dictionaries(client) == 2, "the dictionary is taken")

    assert_holds(server.restart(kill=True).client(), texts)


def test_cold_texts_keep_their_dictionary_through_changes_and_a_restart(server, client):
    texts = teach(client, 1)
    assert client("EXPIRE", "text:3", 1000) == 1
    freeze(client)
    assert_holds(client, texts)
    assert client("APPEND", "text:1", "!") == len(texts[b"text:1"]) + 1 and client("DEL", "text:2") == 1
    texts |= {b"text:1": texts[b"text:1"] + b"!", b"text:2": None}
    freeze(client)
    assert client("SAVE") == "OK"

    client = server.restart(kill=True).client()

    assert table_info(client, "text:*")["cold_rows"] == len(texts) - 1 and client("TTL", "text:3") > 0
    assert_holds(client, texts)
    assert client("TABLE", "DROP", "text:*") == "OK"
    assert_holds(client, texts)


def test_a_replica_gets_the_texts_and_trains_for_itself(server, client, start_server):
    texts = teach(client, 1)
    assert client("SAVE") == "OK"
    replica = follow(start_server(), server)
    assert dictionaries(replica.client()) == 1

    texts |= posts(range(10 ** 6, 10 ** 6 + 10_000))
    write_all(client, texts)
    wait_in_step(replica, server)
    wait_until(lambda: dictionaries(replica.client()) == 2, "the replica has trained")
    assert replica.client()("SAVE") == "OK"
    assert_holds(replica.restart(kill=True).client(), texts)
