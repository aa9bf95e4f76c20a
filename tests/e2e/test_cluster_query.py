"""Queries on shards, and `suanpan query` over a whole cluster."""

import concurrent.futures
import contextlib
import random

import pytest
from support.cold import freeze
from support.queries import add_indexes, query
from support.resp import INT64_MAX, to_bytes
from support.tables import rows


@pytest.fixture
def posts():
    dice = random.Random(1)
    return [("HSET", f"post:{{{id}}}", "likes", dice.randrange(-5, 50), "author", dice.randrange(9),
             *["title", "text"] * (id % 10 == 0)) for id in range(600)]


def declare(server):
    client = server.client()
    client("TABLE", "CREATE", "post:{*}", "HASH", "likes", "author")
    add_indexes(client, "post:{*}", "likes")
    return client


def test_a_cluster_answers_as_one_server_does(new_cluster, server, run_tool, tool, posts):
    cluster = new_cluster().form(a=1, b=1, c=1)
    declare(cluster.primary("a"))
    writes = [*posts, *(("SET", f"text:{{{id}}}", f"text {id}") for id in range(0, 600, 2)),
              ("HSET", "post:{1}", "rare", 5),
              *(("HSET", f"post:{{{id}}}", "huge", INT64_MAX * (-1) ** id) for id in range(20))]
    with contextlib.closing(cluster.client()) as router:
        router.load(writes)
    whole = declare(server)
    whole.load(writes)

    def ask(clauses):
        merged = run_tool("query", *cluster.flags, "--csv", "post:{*}", *clauses.split())
        alone = tool("query", "--csv", "post:{*}", *clauses.split())
        assert (merged.returncode, merged.stdout, merged.stderr) == (alone.returncode, alone.stdout,
                                                                     alone.stderr)
        return merged

    for clauses in ("", "SORTBY likes DESC LIMIT 7 30", "WHERE author = 3 SORTBY likes", "DESC LIMIT 0 5"):
        keys = query(whole, "post:{*}", *clauses.split())
        assert ask(clauses).stdout.encode().split() == [b"key", *keys]
    printed = run_tool("query", *cluster.flags, "--csv", "--all", "post:{*}", "SORTBY", "likes", "DESC")
    assert printed.stdout.encode().split() == [b"key", *query(whole, "post:{*}", "SORTBY", "likes", "DESC")]
    totals = "COUNT SUM likes MIN likes MAX author SUM huge MAX rare"
    assert ask(totals).stdout.split()[1] == ",".join(map(str, query(whole, "post:{*}", *totals.split())))
    assert len(ask("TOP likes 10").stdout.split()) == 11
    assert ask("RANGE 4 4 RETURN 1 rare FETCH text:{*}").stdout.split("\n")[1] == "post:{4},,text 4"
    assert "unknown column 'liks'" in ask("SUM liks").stderr
    assert "overflows" in ask("WHERE huge GT 0 SUM huge").stderr
    cursor = ask("SORTBY likes LIMIT 0 400 CURSOR 0").stderr.split()[-1]
    assert len(ask(f"SORTBY likes LIMIT 0 400 CURSOR {cursor}").stdout.split()) == 201
    plans = run_tool("query", *cluster.flags, "--csv", "post:{*}", "MAX", "likes", "EXPLAIN").stdout.split()
    assert [line.split(",")[0] for line in plans] == ["plan", "index", "scan", "scan"]

    shard = cluster.primary("a").client()
    elsewhere = next(f"list{n}" for n in range(99) if shard("EXISTS", f"list{n}") != 0)
    assert query(shard, "post:{*}", "FROM", elsewhere).code == "WRONGSHARD"
    assert query(shard, "post:{*}", "FETCH", "text:*").code == "WRONGSHARD"


def test_each_row_counts_once_while_slots_move(new_cluster, run_tool, posts):
    cluster = new_cluster().form(a=1)
    declare(cluster.primary("a")).load(posts)
    cluster.add("b")
    expected = ["count,sum(likes)", f"600,{sum(post[3] for post in posts)}"]

    def totals():
        return run_tool("query", *cluster.flags, "--csv", "post:{*}", "COUNT", "SUM", "likes").stdout.split()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        moving = pool.submit(cluster.succeed, "rebalance")
        while not moving.done():
            assert totals() == expected
        moving.result()
    assert totals() == expected and 0 < cluster.sizes()["b"] < 600


@pytest.mark.parametrize("is_cold", [False, True])
def test_rows_that_were_handed_over_are_left_out(start_server, run_tool, posts, is_cold):
    halves = start_server(), start_server()
    declare(halves[0]).load([*posts, ("SET", "other:1", 1)])
    result = run_tool("split", *(f"{half.host}:{half.port}" for half in halves))
    assert result.returncode == 0, result.stderr
    assert rows(halves[0].client(), "post:{*}") == 540

    for remainder, half in enumerate(halves):
        client = half.client()
        if is_cold:
            freeze(client)
        kept = {str(id): dict(zip(post[2::2], map(to_bytes, post[3::2])))
                for id, post in enumerate(posts) if id % 2 == remainder}
        assert query(client, "post:{*}", "COUNT") == 300
        assert query(client, "post:{*}", "IDS", 2, 10, 11) == [b"post:{%d}" % (10 + remainder)]
        best = sorted(((int(row["likes"]), int(id)) for id, row in kept.items()), reverse=True)[:50]
        assert client("TABLE", "TOP", "post:{*}", "likes", 50) == [
            item for likes, id in best for item in (b"post:{%d}" % id, b"%d" % likes)]
        assert query(client, "post:{*}", "WHERE", "author", "=", 3, "SUM", "likes") == sum(
            int(row["likes"]) for row in kept.values() if row["author"] == b"3")
        assert query(client, "post:{*}", "FETCH", f"{1 - remainder}:*").code == "WRONGSHARD"
