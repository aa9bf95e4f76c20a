"""What the oracle duel leaves out: waiting, events, size, and crashes during and after a snapshot."""

import random
from collections import deque

import pytest

from support.resp import NULL_ARRAY, encode
from support.wait import wait_until

FIRST_ID = 4_900_000_000_000_000


def some_ids(chance, count):
    return [b"%d" % (FIRST_ID + chance.randrange(10 ** 10)) for _ in range(count)]


def fill(client, key, members):
    client.load(("RPUSH", key, *members[start:start + 1000]) for start in range(0, len(members), 1000))


def start_waiting(server, *command):
    observer, waiter = server.client(), server.client()
    before = observer.info("clients")["blocked_clients"]
    waiter.send(encode(*command))
    wait_until(lambda: observer.info("clients")["blocked_clients"] != before, "the client is blocked")
    return waiter


def test_waiters_are_served_in_order_and_what_they_took_stays_taken(server, client):
    waiters = [start_waiting(server, *command) for command in [
        ("BLPOP", "other", "jobs", 0),
        ("BRPOP", "jobs", 0),
        ("BLMPOP", 0, 2, "other", "jobs", "RIGHT", "COUNT", 2),
        ("BLMOVE", "jobs", "taken", "LEFT", "RIGHT", 0),
        ("BRPOPLPUSH", "taken", "done", 0),
    ]]

    assert client("RPUSH", "jobs", *"abcdef") == 6

    assert [waiter.read() for waiter in waiters] == [
        [b"jobs", b"a"], [b"jobs", b"f"], [b"jobs", [b"e", b"d"]], b"b", b"b"]
    client = server.restart(kill=True).client()
    assert [client("LRANGE", key, 0, -1) for key in ("jobs", "taken", "done")] == [[b"c"], [], [b"b"]]


def test_a_wait_that_runs_out_gives_a_null_array(client):
    assert client.pipeline([
        ("BLPOP", "a", 0.001), ("BLMPOP", 0.001, 1, "a", "LEFT"), ("BRPOPLPUSH", "a", "b", 0.001),
    ]) == [NULL_ARRAY] * 3


def events_of(server, commands):
    listener, client = server.client(), server.client()
    assert client("CONFIG", "SET", "notify-keyspace-events", "EAnm") == "OK"
    listener("PSUBSCRIBE", "__keyevent@*")
    client.pipeline([*commands, ("SET", "end", 1)])
    events = []
    while (message := listener.read())[3] != b"end":
        events.append(message[2:])
    return events


def test_events_are_those_of_redis(server, oracle):
    commands = [line.split() for line in [
        "LPUSHX a 1", "RPUSH a 1 2 3 4 5 6 7", "LPUSH a 0", "LSET a 0 x", "LINSERT a AFTER x y",
        "LINSERT a AFTER none y", "LREM a 0 y", "LREM a 0 y", "LTRIM a 0 -1", "LPOP a 0", "RPOP a 2",
        "LMPOP 2 none a LEFT", "BRPOP a 0", "LMOVE a b LEFT RIGHT", "RPOPLPUSH b b", "BRPOPLPUSH b a 0",
        "LTRIM a 1 0", "LLEN a", "LPOP a", "RPUSH a 1 1", "LREM a 0 1", "RPUSH a 1", "LPOP a",
    ]]
    assert events_of(server, commands) == events_of(oracle, commands) != []


def test_a_list_of_ids_takes_under_five_bytes_a_member(client):
    fill(client, "timeline", some_ids(random.Random(1), 1000))
    assert 4000 < client("MEMORY", "USAGE", "timeline") < 5000


def test_long_members_among_short_ones(server, client):
    members = [bytes([size % 251]) * size for size in (0, 2045, 2046, 2047, 1, 3_000_000, 2, 70_000)]
    fill(client, "a", members)
    assert client("LINSERT", "a", "BEFORE", members[5], 7) == 9
    assert client("LMOVE", "a", "a", "RIGHT", "LEFT") == members[-1]
    assert client("SAVE") == "OK"

    client = server.restart(kill=True).client()
    assert client("LRANGE", "a", 0, -1) == [members[-1], *members[:5], b"7", *members[5:-1]]


def churn(client, chance, lists):
    """Changes both the lists and their models, in ways that would show if they were replayed twice."""
    commands = []
    for key, members in lists.items():
        new, index = some_ids(chance, 3), chance.randrange(len(members) - 10)
        members.extend(new[:2])
        del members[0], members[0]
        members[index] = b"changed"
        members.insert(1, b"inserted")
        commands += [("RPUSH", key, *new), ("LPOP", key, 2), ("LSET", key, index, "changed"),
                     ("LINSERT", key, "AFTER", members[0], "inserted"), ("LTRIM", key, 0, -2)]
    source, destination = chance.sample(sorted(lists), 2)
    lists[destination].appendleft(lists[source].pop())
    client.load([*commands, ("RPOPLPUSH", source, destination)])


@pytest.mark.parametrize("ending", ["finished", "killed", "cancelled", "renamed"])
def test_lists_that_change_during_a_slow_snapshot_survive_a_crash(start_server, ending):
    server = start_server("--snapshot-rate", "1mb")
    client, chance = server.client(), random.Random(ending)
    lists = {"ids": deque(some_ids(chance, 60_000)),
             "words": deque(chance.randbytes(9) for _ in range(30_000))}
    for key, members in lists.items():
        fill(client, key, list(members))

    def churn_until(condition):
        churn(client, chance, lists)
        while not condition(client.info("persistence")):
            churn(client, chance, lists)

    client.load([("BGSAVE",)])
    churn_until(lambda info: int(info["snapshot_bytes_written"]) > 30_000)
    if ending == "cancelled":
        client("BGSAVE", "CANCEL")
        churn_until(lambda info: info["rdb_bgsave_in_progress"] == "0")
        client.load([("BGSAVE",)])
    if ending == "renamed":
        client.load([("RENAME", "ids", "aside"), ("RENAME", "words", "ids"), ("RENAME", "aside", "words")])
        lists["ids"], lists["words"] = lists["words"], lists["ids"]
    if ending != "killed":
        churn_until(lambda info: info["rdb_bgsave_in_progress"] == "0")
        assert int(client.info("persistence")["snapshot_last_position"]) > 0, "no snapshot was published"
    churn(client, chance, lists)

    client = server.restart(kill=True).client()
    for key, members in lists.items():
        assert client("LRANGE", key, 0, -1) == list(members)
