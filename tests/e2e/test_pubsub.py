"""Pub/sub and keyspace notifications."""

import pytest

from support.resp import Typed, encode
from support.wait import wait_until
from support.waiting import client_fields


def transcript(server, protocol, script):
    """All the bytes that one connection gets for these commands."""
    client = server.client(protocol)
    client.send(b"".join(encode(*line.split()) for line in [*script.split(";"), "QUIT"]))
    return client.read_to_end()


@pytest.mark.parametrize("protocol", [2, 3])
def test_subscribing_is_answered_as_by_redis(server, oracle, protocol):
    script = """UNSUBSCRIBE; SUBSCRIBE a a; SSUBSCRIBE b; PSUBSCRIBE c*; PING; PING x; GET a; GET;
                PUBSUB NUMSUB a z; PUBSUB CHANNELS; PUBSUB NUMPAT; PUBSUB SHARDCHANNELS ?; UNSUBSCRIBE z;
                PUNSUBSCRIBE; UNSUBSCRIBE; GET a; SUNSUBSCRIBE; GET a; SUBSCRIBE a; RESET; PUBLISH a x"""
    assert transcript(server, protocol, script) == transcript(oracle, protocol, script)


def test_a_message_reaches_channels_and_patterns(server, client):
    old, new = server.client(), server.client(protocol=3)
    assert old("SUBSCRIBE", "news") == [b"subscribe", b"news", 1]
    assert new("PSUBSCRIBE", "n*") == Typed(">", [b"psubscribe", b"n*", 1])
    assert [client("PUBLISH", channel, b"\0\r\n") for channel in ["news", "other"]] == [2, 0]
    assert client("SPUBLISH", "news", "x") == 0
    assert old.read() == [b"message", b"news", b"\0\r\n"]
    assert new.read() == Typed(">", [b"pmessage", b"n*", b"news", b"\0\r\n"])
    listed = client_fields(client, "TYPE", "pubsub")
    assert [each["flags"] + each["sub"] + each["psub"] for each in listed] == ["P10", "P01"]
    old.close()
    wait_until(lambda: client.info("stats")["pubsub_channels"] == "0", "the channel is forgotten")
    assert client.info("stats")["pubsub_patterns"] == "1"


def test_a_push_never_lands_inside_a_reply(start_server):
    client = start_server("--notify-keyspace-events", "E$").client(protocol=3)
    client("PSUBSCRIBE", "*")
    commands = [("MULTI",), ("SET", "k", 1), ("PUBLISH", "news", "x"), ("GET", "k"), ("EXEC",)]
    assert client.pipeline(commands)[-1] == ["OK", 1, b"1"]
    assert [client.read().value[2] for _ in range(2)] == [b"__keyevent@0__:set", b"news"]


def test_client_reply_drops_replies_but_not_pushes(server):
    script = """CLIENT REPLY SKIP; ECHO a; ECHO b; CLIENT REPLY OFF; NOSUCH; KEYS *; SUBSCRIBE c; PUBLISH c d;
                CLIENT REPLY ON"""
    assert transcript(server, 3, script).split() == (
        b"$1 b >3 $9 subscribe $1 c :1 >3 $7 message $1 c $1 d +OK +OK".split())


def test_a_slow_subscriber_is_cut_off_by_the_message_that_passes_the_limit(start_server):
    server = start_server("--client-output-buffer-limit", "pubsub 1mb 0 0")
    client, slow = server.client(), server.client()
    slow("SUBSCRIBE", "news")
    client.load([("MULTI",), *[("PUBLISH", "news", "x" * 100_000)] * 11])
    assert client("CLIENT", "LIST", "TYPE", "pubsub") == "QUEUED"
    assert client("EXEC")[-1] == b""
    assert slow.read_to_end() == b""
    assert client.info("stats")["client_output_buffer_limit_disconnections"] == "1"


def test_a_subscriber_that_falls_behind_gets_everything_in_order(start_server):
    server = start_server("--client-output-buffer-limit", "pubsub 0 0 0")
    client, subscriber = server.client(), server.client()
    subscriber("SUBSCRIBE", "news")
    messages = [b"%d," % number * 1000 for number in range(3000)]
    client.load(command for text in messages for command in [("INCR", "n"), ("PUBLISH", "news", text)])
    assert [subscriber.read()[2] for _ in messages] == messages


@pytest.mark.parametrize("classes", ["KEA", "Kg", "E$hnm"])
def test_notifications_are_those_of_redis(server, oracle, classes):
    def notifications(host):
        client, listener = host.client(), host.client()
        listener("PSUBSCRIBE", "*")
        script = f"""CONFIG SET notify-keyspace-events {classes}; SET c:1 1; INCR c:1; APPEND c:1 x; GET none;
                     EXPIRE c:1 100; PERSIST c:1; HSET h f 1; HDEL h f; SELECT 2; SET a b; DEL a;
                     PUBLISH end x"""
        client.load(line.split() for line in script.split(";"))
        return list(iter(lambda: listener.read()[2:], [b"end", b"x"]))

    assert server.client()("TABLE", "CREATE", "c:*") == "OK"
    assert notifications(server) == notifications(oracle) != []


def test_expiry_in_the_background_is_announced_once_it_is_logged(start_server):
    server = start_server("--notify-keyspace-events", "Ex", "--appendfsync", "always")
    client, listener = server.client(), server.client()
    listener("SUBSCRIBE", "__keyevent@0__:expired")
    client.load([("TABLE", "CREATE", "c:*"), ("SET", "c:1", 1, "PX", 1), ("SET", "name", "x", "PX", 1)])
    assert {listener.read()[2] for _ in range(2)} == {b"c:1", b"name"}
    info = client.info("persistence")
    assert info["log_synced_position"] == info["log_position"]
