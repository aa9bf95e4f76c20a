"""Importing into a cluster, and exporting from a server that has handed keys over."""

import contextlib
import shutil
import signal
import subprocess

from support import rdb
from support.cluster import slot_of
from support.replication import ask, count
from support.tables import table_info, table_patterns
from support.wait import PATIENCE_SECONDS, wait_until

LIBRARY = "#!lua name=mine\nredis.register_function('answer', function() return 42 end)"


def contents(cluster):
    shares = [rdb.contents(cluster.primary(shard)) for shard in cluster.nodes]
    together = {key: value for share in shares for key, value in share.items()}
    assert all(shares) and len(together) == sum(map(len, shares))
    return together


def test_each_key_goes_to_its_shard(new_cluster, run_tool, oracle, tmp_path):
    cluster, redis = new_cluster().form(a=1, b=1), oracle.client()
    redis.load([*rdb.of_every_kind(), ("FUNCTION", "LOAD", LIBRARY)])
    result = run_tool("import", rdb.saved(oracle), *cluster.flags)
    assert "database 15" in result.stderr and cluster.sizes() == {"a": 0, "b": 0}

    redis.load([("SELECT", 15), ("FLUSHDB",), ("CONFIG", "SET", "repl-diskless-sync-delay", 0)])
    expected = rdb.contents(oracle)
    redis("CONFIG", "SET", "requirepass", "secret")
    result = run_tool("import", f"redis://:secret@{oracle.host}:{oracle.port}", *cluster.flags)
    assert result.stdout == f"Imported {len(expected)} keys and 1 function library\n", result.stderr
    rdb.assert_same(contents(cluster), expected)
    assert [ask(cluster.primary(shard), "FCALL", "answer", 0) for shard in "ab"] == [42, 42]

    redis("CONFIG", "SET", "requirepass", "")
    missing = [key for _, key in expected][::3]
    with contextlib.closing(cluster.client()) as router:
        router.load(("DEL", key) for key in missing)
    result = run_tool("import", rdb.saved(oracle), "--existing", "keep", *cluster.flags)
    assert result.stdout == f"Imported {len(missing)} keys\n"
    rdb.assert_same(contents(cluster), expected)

    (tmp_path / "likes.csv").write_text("id,likes\n" + "".join(f"{id},{id % 9}\n" for id in range(500)))
    assert run_tool("import", tmp_path / "likes.csv", "--into", "row:*", *cluster.flags).returncode == 0
    rdb.assert_same(contents(cluster), expected | {
        (0, b"row:%d" % id): ("hash", {b"likes": b"%d" % (id % 9)}, -1) for id in range(500)})


def test_a_streams_groups_go_with_it(new_cluster, run_tool, oracle):
    cluster, keys = new_cluster().form(a=1, b=1), [f"events:{number}" for number in range(8)]
    for key in keys:
        oracle.client().load([("XADD", key, "1-1", "a", 1), ("XGROUP", "CREATE", key, "readers", 0),
                              ("XREADGROUP", "GROUP", "readers", "one", "STREAMS", key, ">")])
    assert run_tool("import", rdb.saved(oracle), *cluster.flags).returncode == 0
    with contextlib.closing(cluster.client()) as router:
        requests = [("XPENDING", key, "readers") for key in keys]
        assert router.load(requests) == oracle.client().load(requests)
    assert all(cluster.sizes().values())


def test_an_import_follows_slots_that_move_under_it(new_cluster, build, oracle):
    cluster, redis = new_cluster().form(a=1), oracle.client()
    redis.load([("RPUSH", f"list {number:x}.", *range(number, number + 1200)) for number in range(100)])
    assert len({slot_of(key) // 8192 for key in redis("KEYS", "*")}) == 2
    cluster.add("b")
    giver = cluster.primary("a")
    # The import gets as far as its first write, and is let on only once its map is out of date.
    assert ask(giver, "CLIENT", "PAUSE", 60_000, "WRITE") == "OK"
    with subprocess.Popen([build / "suanpan", "import", rdb.saved(oracle), *cluster.flags]) as importing:
        wait_until(lambda: b"cmd=dbsize" in ask(giver, "CLIENT", "LIST"), "it has the map")
        importing.send_signal(signal.SIGSTOP)
        ask(giver, "CLIENT", "UNPAUSE")
        try:
            cluster.succeed("rebalance")
        finally:
            importing.send_signal(signal.SIGCONT)
        assert importing.wait(PATIENCE_SECONDS) == 0
    assert count(giver, "total_error_replies") > 0
    rdb.assert_same(contents(cluster), rdb.contents(oracle))


def test_an_export_leaves_out_what_was_handed_over(start_server, run_tool, oracle, tmp_path):
    giver, taker = start_server(*rdb.EAGER), start_server()
    giver.client().load(("MSET", f"views:{id}", id, f"text:{id}", "x") for id in range(200))
    assert run_tool("split", giver.port, taker.port).returncode == 0
    assert run_tool("export", "--rdb", tmp_path / "out.rdb", "-p", giver.port).returncode == 0
    oracle.stop()
    shutil.copy(tmp_path / "out.rdb", oracle.dir / "dump.rdb")
    exported = rdb.contents(oracle.start())
    assert len(exported) == 200 and not exported.keys() & rdb.contents(taker).keys()


def test_declared_tables_and_indexes_go_along_with_a_file(new_cluster, start_server, new_server, oracle,
                                                          run_tool):
    source, cluster, started = start_server(), new_cluster().form(a=1, b=1), new_server()
    source.client().load([
        ("TABLE", "CREATE", "post:*", "HASH", "views", 'the "likes"\0'), ("TABLE", "CREATE", "点赞 *"),
        ("TABLE", "INDEX", "post:*", "ADD", "views"), ("TABLE", "CREATE", "text:*", "TEXT"),
        *(("HSET", f"post:{id}", 'the "likes"\0', 1, "views", id) for id in range(20)),
        ("SELECT", 3), ("TABLE", "CREATE", "far:*")])
    dump = started.dir / "dump.rdb"
    assert run_tool("export", "-p", source.port, "--rdb", dump).returncode == 0

    def declared(server, database=0):
        client = server.client()
        client("SELECT", database)
        infos = {pattern: table_info(client, pattern) for pattern in table_patterns(client)}
        return {pattern: (info["type"], info["declared"], info["fields"], info["indexes"][::2])
                for pattern, info in infos.items()}

    result = run_tool("import", dump, *cluster.flags)
    assert result.stdout == "Imported 20 keys\n" and 'of "far:*" in database 3' in result.stderr
    assert len(declared(source)) == 3 and declared(started.start(), 3) == declared(source, 3)
    for server in (started, cluster.primary("a"), cluster.primary("b")):
        assert declared(server) == declared(source)
    result = run_tool("import", dump, "-p", oracle.port)
    assert ask(oracle, "DBSIZE") == 20 and 'left out a TABLE CREATE of "post:*"' in result.stderr
