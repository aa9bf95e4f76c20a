"""Client-side caching."""

import random

import pytest

from support.replication import follow, wait_in_step
from support.resp import NULL, Typed, encode
from support.scripts import wait_until_busy
from support.wait import wait_until


def is_push(reply):
    return isinstance(reply, Typed) and reply.mark == ">"


def ask(client, *command):
    """The reply, and the pushes that came before it."""
    client.send(encode(*command))
    pushes = []
    while is_push(reply := client.read()):
        pushes.append(reply.value)
    return reply, pushes


def invalidated(client):
    return [keys for _, keys in ask(client, "PING")[1]]


def tracking(server, *options):
    client = server.client(3)
    assert client("CLIENT", "TRACKING", "ON", *options) == "OK"
    return client


@pytest.mark.parametrize("story", [
    "t CLIENT TRACKING ON; t GET a; t MGET b c; o MSET a 1 b 2; o SET a 2; t GET a; t INCR a; o FLUSHDB",
    "t CLIENT TRACKING ON NOLOOP; t MGET a b; t SET a 1; o SET a 2; o RPUSH b 1; t CLIENT TRACKINGINFO",
    "t CLIENT TRACKING ON OPTIN; t GET a; t CLIENT CACHING YES; t MULTI; t GET b; t GET c; t EXEC; t GET d;"
    "o MSET a 1 b 1 c 1 d 1; t CLIENT CACHING NO; t CLIENT TRACKING ON OPTOUT; t CLIENT TRACKING ON BCAST",
    "t CLIENT TRACKING ON OPTOUT; t CLIENT CACHING NO; t GET a; t CLIENT CACHING NO; t NOSUCH; t GET b;"
    "o MSET a 1 b 1; t CLIENT TRACKING OFF; t CLIENT CACHING NO; t CLIENT GETREDIR; t CLIENT TRACKINGINFO",
    "t CLIENT TRACKING ON BCAST PREFIX a PREFIX bb NOLOOP; o MSET a1 1 a2 2 b 3; t SET a3 1; o SET bb1 1;"
    "t CLIENT TRACKING ON BCAST PREFIX b; t CLIENT TRACKINGINFO; t RESET; o SET a1 2",
    "t CLIENT TRACKING ON PREFIX a; t CLIENT TRACKING ON OPTIN OPTOUT; t CLIENT TRACKING ON REDIRECT 999;"
    "t CLIENT TRACKING ON BCAST OPTIN; t CLIENT TRACKING ON BCAST PREFIX ab PREFIX a; t CLIENT TRACKING x",
    "t CLIENT TRACKING ON; t EVAL return(redis.call('get','a')) 1 a; o MSET a 1 b 1; t ZUNION 2 y z;"
    "o ZADD z 1 m; t GET a; o RENAME a c",
])
def test_a_tracking_client_is_told_what_redis_tells(server, oracle, story):
    def transcript(target):
        """A message may come before or after the reply of the next command, so they are listed apart."""
        clients = {"t": target.client(3), "o": target.client()}
        steps = [line.split() for line in story.split(";")] + [["o", "PING"], ["t", "PING"]]
        answers = [ask(clients[step[0]], *step[1:]) for step in steps]
        return [reply for reply, _ in answers], [push for _, pushes in answers for push in pushes]

    assert transcript(server) == transcript(oracle)


def test_a_cache_that_obeys_is_never_stale(server, client, scaled):
    client.load([("TABLE", "CREATE", "n:*"), ("CONFIG", "SET", "tracking-table-max-keys", 12)])
    dice = random.Random(1)
    readers = [(tracking(server, *options), {}) for options in [(), (), ("BCAST", "PREFIX", "n:")]]

    def forget(cache, messages):
        for keys in messages:
            for key in list(cache) if keys == NULL else keys:
                cache.pop(key, None)

    for _ in range(scaled(1500)):
        key, other = (b"n:%d" % dice.randrange(20) for _ in range(2))
        client(*dice.choice([("INCR", key), ("SET", key, "text"), ("DEL", key), ("RENAME", key, other),
                             ("COPY", key, key, "DB", 1, "REPLACE"), ("MOVE", key, 1), ("PEXPIREAT", key, 1),
                             ("EVAL", "redis.call('append', KEYS[1], 1)", 1, key)] * 10
                            + [("SWAPDB", 0, 1), ("FLUSHDB",)]))
        reader, cache = dice.choice(readers)
        value, pushes = ask(reader, "GET", other)
        forget(cache, [keys for _, keys in pushes])
        assert cache.setdefault(other, value) == value
    assert 0 < int(client.info()["tracking_total_keys"]) <= 12


def test_messages_can_go_to_a_subscriber_until_it_leaves(server, client):
    listener = server.client()
    number = listener("CLIENT", "ID")
    listener("SUBSCRIBE", "__redis__:invalidate")
    reader = tracking(server, "REDIRECT", number)
    reader("MGET", "a", "b")
    client("SET", "a", 1, "PX", 1)
    assert listener.read() == [b"message", b"__redis__:invalidate", [b"a"]]
    client("CLIENT", "KILL", "ID", number)
    client("SET", "b", 1)
    assert reader.read().value == [b"tracking-redir-broken", number]
    assert b" flags=tR " in reader("CLIENT", "INFO").value


def test_expiry_is_told_even_to_the_client_that_set_it(server):
    reader = tracking(server, "BCAST", "NOLOOP")
    reader("SET", "k", 1, "PX", 1)
    assert reader.read().value == [b"invalidate", [b"k"]]
    reader.load([("MULTI",), ("HSET", "h", "a", 1, "b", 2), ("HPEXPIRE", "h", 1, "FIELDS", 1, "a"),
                 ("EXEC",)])
    assert reader.read().value == [b"invalidate", [b"h"]]


def test_a_replica_tells_of_its_primarys_writes_and_of_a_full_sync(server, client, start_server):
    client("SET", "k", 1)
    replica = start_server()
    replica.client()("SET", "own", 1)
    reader = tracking(replica, "NOLOOP")
    reader("GET", "own")
    follow(replica, server)
    assert invalidated(reader) == [NULL] and reader("GET", "k") == b"1"
    client("INCR", "k")
    wait_in_step(replica, server)
    assert invalidated(reader) == [[b"k"]]


def test_a_slow_script_gets_its_messages_after_its_reply(server, client):
    client("CONFIG", "SET", "busy-reply-threshold", 1)
    reader = tracking(server, "BCAST")
    reader.send(encode("MULTI") + encode("EVAL", """redis.call('set', 'a', 1)
        repeat until redis.call('info', 'commandstats'):find('cmdstat_unwatch')
        return redis.call('set', 'b', 1)""", 0) + encode("EXEC"))
    wait_until_busy(client)
    client("UNWATCH")
    assert [reader.read() for _ in range(3)] == ["OK", "QUEUED", ["OK"]]
    assert reader.read().value == [b"invalidate", [b"a", b"b"]]


def test_the_table_is_bounded_and_goes_with_its_last_client(server, client):
    client("CONFIG", "SET", "tracking-table-max-keys", 100)
    stayer = tracking(server)
    ask(stayer, "MGET", *(f"{number:05000}" for number in range(50)))
    assert len(invalidated(stayer)) >= 40
    for _ in range(40):
        with tracking(server) as passer:
            passer.pipeline([("GET", "hot"), ("CLIENT", "TRACKING", "OFF")])
    assert int(client.info()["tracking_total_items"]) <= 20
    stayer.close()
    wait_until(lambda: client.info()["tracking_clients"] == "0", "nobody tracks")
    assert client.info()["tracking_total_keys"] == "0"
