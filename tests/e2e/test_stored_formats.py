"""Data folders that earlier releases wrote still open, whole.

Neither the folders under formats/ nor their stories may change; a new format adds its own. Those with a story
hold its result twice over: in a snapshot and the log after it, and in the log from the beginning.
"""

import shutil
from pathlib import Path

import pytest

from support.cold import cold
from support.folders import snapshots
from support.replication import point
from support.resp import as_dict
from support.tables import assert_holds, table_info, table_patterns
from support.wait import wait_until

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


@pytest.fixture(params=["with its snapshot", "from the log alone"])
def with_snapshot(request):
    return request.param == "with its snapshot"


@pytest.fixture
def server_on(new_server, with_snapshot):
    def make(name, *options):
        server = new_server(*options)
        shutil.copytree(Path(__file__).parent / "formats" / name, server.dir, dirs_exist_ok=True)
        if not with_snapshot:
            snapshots(server.dir)[0].unlink()
        return server
    return make


def test_a_folder_of_an_earlier_release_opens_whole(server_on, oracle):
    server = server_on("1")
    oracle.client().load(STORY)

    client = server.start().client()
    assert sorted(client("TABLE", "LIST")) == [b"*.likeA", b"*.likeB", b"*.repostA", b"postA:*", b"postB:*"]
    assert contents(client) == contents(oracle.client())


WORDS = "snow harbin river night market train noodle lantern winter bridge morning 雪 哈尔滨".split()


def texts(first, count):
    def text(n):
        return " ".join(WORDS[(n + at * at * (n % 7 + 1)) % len(WORDS)] for at in range(40)).encode()
    return {f"text:{2 * n}": text(n) for n in range(first, first + count)}


def later_chapter(tag):
    """What `chapter` lacks, as far as Redis 7.0 can do it too."""
    yield from (("XADD", f"log{tag}", f"{1700000000000 + n // 3}-{n % 3}", "n", n, "word", WORDS[n % 5])
                for n in range(250))
    yield from (("PFADD", f"seen{tag}", n) for n in range(40))
    for name in ("kept", "gone"):
        yield "FUNCTION", "LOAD", (f"#!lua name={name}{tag}\n"
                                   f"redis.register_function('{name}{tag}', function() return '{tag}' end)")
    script = """FUNCTION DELETE gone@; XGROUP CREATE log@ readers 0; XGROUP CREATE log@ gone 0;
        XREADGROUP GROUP readers ann COUNT 5 STREAMS log@ >; XACK log@ readers 1700000000000-1;
        XCLAIM log@ readers bob 0 1700000000001-0; XGROUP CREATECONSUMER log@ readers idle;
        XGROUP DESTROY log@ gone; XDEL log@ 1700000000040-1; XTRIM log@ MAXLEN 247"""
    yield from map(str.split, script.replace("@", tag).split(";"))


def own_chapter(tag):
    script = f"""TABLE CREATE item@:* HASH likes author; HSET item@:2 likes 5 author 7; HSET item@:4 author 7;
        TABLE INDEX item@:* ADD author; TABLE INDEX item@:* ADD likes; TABLE INDEX item@:* DROP likes;
        TABLE CREATE gone@:*; SET gone@:2 9; TABLE DROP gone@:*; HSET timed@ a 1 b 2;
        HPEXPIREAT timed@ {YEAR_2100_MS} FIELDS 1 a"""
    yield from map(str.split, script.replace("@", tag).split(";"))
    yield from (("CRON", "ADD", name + tag, "0 0 29 2 *", "INCR", "leaps") for name in ("kept", "gone"))
    yield "CRON", "DEL", f"gone{tag}"


@pytest.fixture
def later_client(server_on):
    """The folder's story, with `shard-modulo 2 0`: a text table gets texts(0, 400), learns a dictionary and
    goes cold. Then come both chapters for A and texts(400, 20), a snapshot, and the same for B."""
    return server_on("1-later", "--shard-modulo", 2, 0).start().client()


def test_a_text_table_opens_with_its_dictionary_and_cold_file(later_client, with_snapshot):
    assert_holds(later_client, texts(0, 440))
    if with_snapshot:
        assert (table_info(later_client, "text:*")["dictionaries"], cold(later_client, "rows")) == (1, 400)


def test_streams_sketches_and_functions_open(later_client, oracle):
    redis = oracle.client()
    for tag in "AB":
        redis.load(later_chapter(tag))
        reads = f"""XRANGE log{tag} - +; XPENDING log{tag} readers; XINFO GROUPS log{tag}; PFCOUNT seen{tag};
            FCALL kept{tag} 0; XREADGROUP GROUP readers ann STREAMS log{tag} 0"""
        for read in map(str.split, reads.split(";")):
            assert later_client(*read) == redis(*read)
    assert len(later_client("FUNCTION", "LIST")) == 2


def test_declared_tables_indexes_field_deadlines_and_jobs_open(later_client):
    assert table_patterns(later_client) == ["itemA:*", "itemB:*", "text:*"]
    assert sorted(as_dict(job)[b"name"] for job in later_client("CRON", "LIST")) == [b"keptA", b"keptB"]
    for tag in "AB":
        info = table_info(later_client, f"item{tag}:*")
        assert (info["declared"], info["fields"]) == (1, [b"likes", b"author"])
        assert list(as_dict(info["indexes"])) == [b"author"]
        assert later_client("TABLE", "QUERY", f"item{tag}:*", "WHERE", "author", "=", 7, "COUNT") == 2
        assert later_client("GET", f"gone{tag}:2") == b"9"
        assert later_client("HPEXPIRETIME", f"timed{tag}", "FIELDS", 2, "a", "b") == [YEAR_2100_MS, -1]


def test_a_folder_still_says_which_shard_it_is(server_on):
    assert "shard-modulo" in server_on("1-later", "--shard-modulo", 2, 1).fail_to_start()


def test_a_copy_of_a_redis_still_asks_to_resume(server_on, oracle):
    """It took a Redis's dump of `before`, saved, and was then sent `after`."""
    server = server_on("1-copy").start()
    assert server.client()("MGET", "before", "after") == [b"1", b"2"]
    point(server, oracle)
    stored_id = "4bbfb07c4336797df148331940124032d25cd144"
    wait_until(lambda: stored_id in oracle.output, "Redis is told the id that was stored")
