"""The deadlines of hash fields. With a Redis 8 as its oracle, test_oracle.py compares their commands too."""

import pytest

from support.events import events_of
from support.replication import follow, wait_in_step
from support.resp import Error, as_dict
from support.tables import rows
from support.wait import now_ms, wait_past, wait_until

FAR_MS = 2 ** 42


def run(client, script):
    return client.pipeline(line.split() for line in script.split(";"))


def deadlines(client, key):
    names = sorted(client("HKEYS", key))
    return dict(zip(names, client("HPEXPIRETIME", key, "FIELDS", len(names), *names)))


def expire_soon(client, key, *names):
    """Returns once they are past their deadline."""
    replies = client("HPEXPIRE", key, 1, "FIELDS", len(names), *names)
    wait_past(client, now_ms(client) + 1)
    return replies


def test_replies_are_those_of_redis_8(client):
    far = FAR_MS
    for command, reply in [
        ("HSETEX h FXX FIELDS 1 a 1", 0), (f"HSETEX h FNX PXAT {far} FIELDS 2 a 1 b 2", 1), ("HSET h c 3", 1),
        ("HPEXPIRETIME h FIELDS 3 a c x", [far, -1, -2]), ("HEXPIRETIME h FIELDS 1 a", [far // 1000 + 1]),
        (f"HPEXPIREAT h {far + 1} GT FIELDS 4 a a c x", [1, 0, 0, -2]), ("HEXPIRE h 9 FIELDS 1 a NX", [0]),
        ("HEXPIRE h 100 XX FIELDS 1 c", [0]), ("HPEXPIRE h 99900 LT FIELDS 1 c", [1]),
        ("HPERSIST h FIELDS 3 c c x", [1, -1, -2]), ("HINCRBY h a 1", 2), ("HINCRBYFLOAT h a 1", b"3"),
        ("HSETEX h FIELDS 1 a 4 KEEPTTL", 1), ("HSET h b 5", 0),
        ("HPEXPIRETIME h FIELDS 2 a b", [far + 1, -1]),
        ("HGETEX h PERSIST FIELDS 2 a x", [b"4", None]), ("HTTL h FIELDS 1 a", [-1]),
        ("HGETEX h EX 0 FIELDS 2 c c", [b"3", None]), ("HEXPIRE h 0 FIELDS 2 b b", [2, -2]),
        ("HGETDEL h FIELDS 2 a a", [b"4", None]), ("HSETEX h PXAT 1 FIELDS 1 a 1", 1), ("EXISTS h", 0),
    ]:
        assert (command, client(*command.split())) == (command, reply)
    client("HSETEX", "h", "EX", 1000, "FIELDS", 1, "a", 1)
    assert 900 < client("HTTL", "h", "FIELDS", 1, "a")[0] <= 1000


def test_a_bad_request_says_why_and_changes_nothing(client):
    run(client, "HSET h a 1; SET text x")
    for command, words in [
        ("HEXPIRE h -1 FIELDS 1 a", "must be >= 0"), (f"HPEXPIREAT h {2 ** 46} FIELDS 1 a", "invalid expire"),
        (f"HEXPIRE h {2 ** 63 - 1} FIELDS 1 a", "invalid expire"),
        ("HEXPIRE h 1 NX XX FIELDS 1 a", "FIELDS is"),
        ("HEXPIRE h 1 FIELDS 2 a", "must match"), ("HTTL h FIELDS 0 a", "positive"),
        (f"HSETEX h FIELDS {2 ** 63 - 1} a 2", "must match"), ("HSETEX h FNX FXX FIELDS 1 a 2", "Only one"),
        ("HGETEX h EX 1 PERSIST FIELDS 1 a", "Only one"), ("HGETEX h EX 1 FIELDS", "FIELDS is"),
        ("HGETEX h SOON FIELDS 1 a", "unknown argument"), ("HGETDEL text FIELDS 1 a", "WRONGTYPE"),
    ]:
        reply = client(*command.split())
        assert isinstance(reply, Error) and words in reply.text, command
    assert (client("HGET", "h", "a"), deadlines(client, "h")) == (b"1", {b"a": -1})


@pytest.mark.parametrize("size", [6, 3000])
def test_expired_fields_are_hidden_until_the_primary_removes_them(start_server, server, client, size):
    replica = follow(start_server(), server)
    client("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    client.load([("HSET", "gone", "a", 1), *(("HSET", "h", number, number) for number in range(size))])
    expire_soon(client, "gone", "a")
    expire_soon(client, "h", *range(1, size))
    wait_in_step(replica, server)
    for reader in (replica.client(), client):
        replies = run(reader, "HLEN h;HGETALL h;HEXISTS h 1;HRANDFIELD h -2;HTTL h FIELDS 1 1;EXISTS gone")
        assert replies == [1, [b"0", b"0"], 0, [b"0", b"0"], [-2], 0]
        assert list(reader.scan(command=("HSCAN", "h"))) == [b"0", b"0"]
    assert run(client, "HINCRBY h 1 7; HSETNX h 2 x; HDEL h 3; HEXPIRE h 9 FIELDS 1 4") == [7, 1, 0, [-2]]

    client("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: client.info()["expired_subkeys"] == str(size), "all are removed")
    wait_in_step(replica, server)
    for reader in (replica.client(), server.restart(kill=True).client()):
        assert deadlines(reader, "h") == {b"0": -1, b"1": -1, b"2": -1}
        assert "subexpiry" not in reader.info()["db0"]


@pytest.mark.parametrize("size", [4, 3000])
def test_deadlines_go_wherever_the_hash_goes(server, client, tool, tmp_path, size):
    client.load(("HSETEX", "h", *["PXAT", FAR_MS + n] * (n % 2), "FIELDS", 1, n, "v") for n in range(size))
    expected = deadlines(client, "h")
    client.load([("COPY", "h", "copy"), ("RESTORE", "restored", 0, client("DUMP", "h")), ("SAVE",),
                 ("RENAME", "h", "renamed"), ("MOVE", "copy", 1), ("SWAPDB", 0, 1), ("MOVE", "copy", 1)])
    assert tool("export", "--rdb", tmp_path / "out.rdb").returncode == 0
    assert tool("import", tmp_path / "out.rdb").returncode == 0
    client = server.restart(kill=True).client()
    client("SELECT", 1)
    assert [deadlines(client, key) for key in ("copy", "restored", "renamed")] == [expected] * 3
    assert client.info()["db1"].endswith(",subexpiry=3")


def test_a_field_outlives_a_deadline_that_was_put_off(client):
    run(client, "MULTI; HSET h a 1 b 2 c 3; HPEXPIRE h 1 FIELDS 2 a b; HPEXPIRE h 50 FIELDS 1 b;"
                f"HPEXPIREAT h {FAR_MS} FIELDS 1 a; EXEC")
    wait_until(lambda: client.info()["expired_subkeys"] == "1", "one is removed")
    assert deadlines(client, "h") == {b"a": FAR_MS, b"c": -1}


def test_a_row_leaves_its_table_and_its_index_follows_the_field(server, client):
    run(client, "TABLE CREATE post:* HASH likes views; TABLE INDEX post:* ADD likes;"
                "HSET post:1 likes 9 views 1; HSET post:2 likes 5; HSET post:3 likes 7;"
                "HPERSIST post:2 FIELDS 1 likes")
    assert expire_soon(client, "post:1", "likes") == expire_soon(client, "post:3", "likes") == [1]
    wait_until(lambda: client.info()["expired_subkeys"] == "2", "both are removed")
    assert rows(client, "post:*") == 1 and as_dict(client("HGETALL", "post:1")) == {b"views": b"1"}
    assert client("TABLE", "TOP", "post:*", "likes", 5) == [b"post:2", b"5"]


def test_verify_compares_deadlines(start_server, server, client, oracle, run_tool):
    other = start_server()
    for each in (client, other.client(), oracle.client()):
        each.load(("HSET", "h", number, "v") for number in range(500))
    for each, peer, status in [(client, oracle, 1), (client, other, 1), (other.client(), other, 0)]:
        each("HPEXPIREAT", "h", FAR_MS, "FIELDS", 1, 400)
        assert run_tool("verify", server.port, peer.port, "--quiet-ms", 20).returncode == status


def test_events_are_those_of_redis_8(server):
    script = ("HSETEX e EX 100 FIELDS 3 a 1 b 2 d 3; HSETEX e PXAT 1 FIELDS 1 c 1;"
              "HGETEX e PERSIST FIELDS 1 d; HGETEX e PERSIST FIELDS 1 d; HEXPIRE e 0 FIELDS 2 a d;"
              "HPEXPIRE e 1 FIELDS 1 b; DEBUG SLEEP 0.01; HDEL e b")
    names = [channel.split(b":")[1].decode() for channel, _ in events_of(server, script)]
    assert names == "new hset hexpire hset hdel hpersist hdel hexpire hexpired del".split()
