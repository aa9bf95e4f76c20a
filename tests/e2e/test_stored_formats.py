"""Data folders that earlier releases wrote still open, whole.

Each folder under formats/ holds the result of STORY twice over: in its snapshot and the log after it, and in
the log from the beginning. Neither the folders nor the story may change; a new format adds its own.
"""

import shutil
from pathlib import Path

import pytest

from support.folders import snapshots
from support.resp import as_dict

YEAR_2100_MS = 4102444800000
IDS = [4912345678900000 + 977 * n * n for n in range(200)]


def chapter(tag):
    """Every kind of value, small and large, and every kind of change."""
    yield from (("INCRBY", f"{id_}.like{tag}", n * n - 50) for n, id_ in enumerate(IDS))
    yield from (("SET", f"{id_}.repost{tag}", n) for n, id_ in enumerate(IDS[::3]))
    yield from (("HSET", f"post{tag}:{n:05}", "likes", n, "time", 1700000000 + n) for n in range(80))
    yield "SADD", f"ids{tag}", -1, *IDS
    yield "RPUSH", f"feed{tag}", *IDS, "text"
    yield "ZADD", f"ranks{tag}", *(part for n, id_ in enumerate(IDS) for part in (n * 37 % 101, id_))
    yield "HSET", f"wide{tag}", *(part for n in range(130) for part in (f"f{n}", "v"))
    script = f"""SET text@ hello; APPEND text@ !; SET gone@ 1; DEL gone@; PEXPIREAT text@ {YEAR_2100_MS};
        PEXPIREAT post@:00007 {YEAR_2100_MS}; HSET post@:00008 title words; HDEL post@:00009 likes;
        SADD tags@ a b 3; SREM tags@ b; ZADD ranks@ 2.5 text; ZREM ranks@ {IDS[5]}; LPOP feed@;
        LTRIM feed@ 1 -1; LINSERT feed@ BEFORE text more; LSET feed@ 0 first; LREM feed@ 1 more;
        COPY feed@ copy@; RENAME ids@ renamed@; SELECT 2; SET lost@ 1; FLUSHDB; SET moved@ 1; SWAPDB 2 1;
        SELECT 0"""
    yield from map(str.split, script.replace("@", tag).split(";"))


STORY = [("SET", "early", 1), ("FLUSHALL",), *chapter("A"), ("SAVE",), *chapter("B")]

READS = {"string": ("GET",), "hash": ("HGETALL",), "set": ("SMEMBERS",), "list": ("LRANGE", 0, -1),
         "zset": ("ZRANGE", 0, -1, "WITHSCORES")}


def contents(client):
    found = {}
    for database in range(3):
        client("SELECT", database)
        for key in client("KEYS", "*"):
            kind = client("TYPE", key)
            value = client(READS[kind][0], key, *READS[kind][1:])
            comparable = {"hash": as_dict, "set": set}.get(kind, list)
            found[database, key] = comparable(value), client("PEXPIRETIME", key)
    return found


@pytest.mark.parametrize("with_snapshot", [True, False])
@pytest.mark.parametrize("version", ["1"])
def test_a_folder_of_an_earlier_release_opens_whole(new_server, oracle, version, with_snapshot):
    server = new_server()
    shutil.copytree(Path(__file__).parent / "formats" / version, server.dir, dirs_exist_ok=True)
    if not with_snapshot:
        snapshots(server.dir)[0].unlink()
    oracle.client().load(STORY)

    client = server.start().client()
    assert sorted(client("TABLE", "LIST")) == [b"*.likeA", b"*.likeB", b"*.repostA", b"postA:*", b"postB:*"]
    assert contents(client) == contents(oracle.client())
