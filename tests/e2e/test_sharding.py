"""Shards with no etcd: by the remainder of the id, and behind twemproxy."""

import random
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support.replication import ask, follow, noise, wait_in_step
from support.resp import Client, Error, as_dict
from support.server import reserve_port
from support.wait import wait_until


def name(server):
    return f"{server.host}:{server.port}"


def part(server):
    return ask(server, "CONFIG", "GET", "shard-modulo")[1].decode()


def is_refusal(reply):
    return isinstance(reply, Error) and reply.code == "WRONGSHARD"


@pytest.fixture
def split(run_tool):
    def run(*arguments, code=0):
        result = run_tool("split", *(each if isinstance(each, str) else name(each) for each in arguments))
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr
    return run


def fill(server, ids):
    server.client().load([
        *(("INCRBY", f"{id}.views", id) for id in ids), *(("HSET", f"post:{id}", "likes", id) for id in ids),
        *(("RPUSH", f"list:{id}", id, "end") for id in ids[:40]), ("SET", "motto", "no id")])


def check_part(server, ids, modulus, remainder):
    assert part(server) == f"{modulus} {remainder}"
    client = server.client()
    for command in (("GET", "{}.views"), ("HGET", "post:{}", "likes"), ("LINDEX", "list:{}", 0)):
        asked = ids[:40] if command[0] == "LINDEX" else ids
        for id, reply in zip(asked, client.pipeline((command[0], command[1].format(id), *command[2:])
                                                    for id in asked)):
            assert reply == b"%d" % id if id % modulus == remainder else is_refusal(reply)
    assert client("GET", "motto") == b"no id" if remainder == 0 else is_refusal(client("GET", "motto"))
    assert len(client("KEYS", "post:*")) == sum(id % modulus == remainder for id in ids)


def test_a_shard_holds_only_its_own_ids(start_server):
    client = start_server("--shard-modulo", 4, 1).client()
    ours = ["5", "post:9:2", "user{13}:8", "0001", "v2:{21}", f"{4 * 10**30 + 1}.likes"]
    assert client.pipeline(("INCR", key) for key in ours) == [1] * len(ours)
    assert client("MGET", "5", "post:9:2") == [b"1", b"1"]
    assert client("INCR",
                  "post:6") == Error("WRONGSHARD this key's id % 4 is 2, which this server does not hold")
    for command in (("SET", "no id", 1), ("MSET", "9", 1, "10", 1), ("RENAME", "5", "6"),
                    ("EVAL", "return redis.call('SET', '2', 1)", 0)):
        assert "WRONGSHARD" in client(*command).text
    assert client.pipeline([("MULTI",), ("INCR", "5"), ("INCR", "6"), ("EXEC",)])[3].code == "EXECABORT"
    assert client("DBSIZE") == len(ours) and client("GET", "5") == b"1"


@pytest.mark.parametrize("value", ["4", "4 4", "0 0", "-2 1", "20000 1", "two one"])
def test_a_bad_part_is_refused(client, value):
    assert "shard-modulo" in client("CONFIG", "SET", "shard-modulo", value).text
    assert client("SET", "key:3", 1) == "OK"


def test_another_part_at_the_start_is_refused_and_one_set_later_only_hides(start_server):
    server = start_server("--shard-modulo", 2, 1)
    server.client().load(("SET", id, id) for id in (1, 3, 5))
    server.stop()
    server.options[-1] = 0
    assert "shard-modulo 2 1" in server.fail_to_start()
    server.options[-1] = 1
    client = server.start().client()
    assert client("CONFIG", "SET", "shard-modulo", "4 1") == "OK"
    wait_until(lambda: is_refusal(client("GET", 3)), "it holds less")
    assert sorted(client("KEYS", "*")) == [b"1", b"5"]
    assert client("CONFIG", "SET", "shard-modulo", "") == "OK"
    wait_until(lambda: client("GET", 3) == b"3", "it holds all again")


class Writer(threading.Thread):
    """Routes as a site would during a split: to the old server until it refuses, and then to the new one."""

    def __init__(self, *servers):
        super().__init__(daemon=True)
        self.servers = servers
        self.counts = dict.fromkeys((f"total:{id}" for id in range(8)), 0)
        self.stopping = threading.Event()
        self.start()

    def run(self):
        with Client(self.servers[0].address) as old, Client(self.servers[1].address) as new:
            while not self.stopping.wait(0.001):
                for key in self.counts:
                    reply = old("INCR", key)
                    self.counts[key] += isinstance(new("INCR", key) if is_refusal(reply) else reply, int)


@pytest.mark.parametrize("options", [(), ("--maxmemory-tables", "20kb")], ids=["hot", "cold"])
def test_one_server_splits_into_two_and_then_four_under_load(start_server, split, scaled, options):
    ids = range(scaled(10_000))
    servers = first, second, third, fourth = [start_server(*options) for _ in range(4)]
    replica = follow(start_server(), first)
    fill(first, ids)
    assert "without --copy-only" in split(first, second, "--copy-only")
    assert is_refusal(ask(second, "GET", "1.views")) and ask(first, "GET", "1.views") == b"1"

    writer = Writer(first, second)
    wait_until(lambda: writer.counts["total:1"], "the writer is at work")
    assert "--purge" in split(first, second)
    before = writer.counts["total:1"]
    wait_until(lambda: writer.counts["total:1"] > before, "the new server is written to")
    writer.stopping.set()
    writer.join()
    assert [int(ask(servers[id % 2], "GET", f"total:{id}"))
            for id in range(8)] == list(writer.counts.values())

    keys = 2 * len(ids) + 49
    wait_in_step(replica, first)
    for server, remainder in ((first.restart(), 0), (second.restart(kill=True), 1), (replica, 0)):
        check_part(server, ids, 2, remainder)
    assert ask(first, "DBSIZE") == keys
    split("--purge", first)
    assert ask(first, "DBSIZE") + ask(second, "DBSIZE") == keys

    split(first, third, second, fourth, "--purge")
    for remainder, server in enumerate(servers):
        check_part(server, ids, 4, remainder)
    assert sum(ask(server, "DBSIZE") for server in servers) == keys


@pytest.mark.parametrize("victim", ["giver", "taker", "tool"])
def test_running_a_split_again_finishes_it_whoever_was_killed(start_server, split, build, pytestconfig,
                                                              victim):
    ids = range(1000)
    servers = {role: start_server("--replication-rate", "3mb") for role in ("giver", "taker")}
    fill(servers["giver"], ids)
    servers["giver"].client().load(noise("ballast", 1200))
    with subprocess.Popen([build / "suanpan", "split", *map(name, servers.values())],
                          stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as tool:
        time.sleep(random.Random(f"{pytestconfig.getoption('first_seed')}{victim}").uniform(0.05, 0.4))
        if victim in servers:
            servers[victim].restart(kill=True)
        tool.kill()
    split(*servers.values(), "--purge")
    for remainder, server in enumerate(servers.values()):
        check_part(server, ids, 2, remainder)
    assert sum(ask(server, "DBSIZE") for server in servers.values()) == 3241


def test_a_split_to_a_server_with_keys_is_refused(start_server, split):
    giver, taker = start_server(), start_server()
    assert [ask(giver, "SET", 1, "old"), ask(taker, "SET", 3, "mine")] == ["OK", "OK"]
    assert "is not empty" in split(giver, taker, code=1)
    assert "with itself" in split(giver, giver, code=2)
    assert [ask(giver, "GET", 1), ask(taker, "GET", 3)] == [b"old", b"mine"]
    assert as_dict(ask(giver, "SHARD", "INFO"))[b"modulus"] == 0


@pytest.fixture
def proxied(start_server, tmp_path):
    """Two servers, and a client of twemproxy with the manual's config."""
    servers = [start_server() for _ in range(2)]
    manual = (Path(__file__).parents[2] / "docs" / "sharding.md").read_text()
    config = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    with reserve_port() as door, reserve_port() as statistics:
        host, port = door.getsockname()
        config = config.replace("127.0.0.1:22121", f"{host}:{port}")
        for number, server in enumerate(servers, 1):
            config = config.replace(f"10.0.0.{number}:6379", name(server))
        (tmp_path / "proxy.yml").write_text(config)
        with subprocess.Popen(["/usr/sbin/nutcracker", "-c", tmp_path / "proxy.yml", "-o",
                               tmp_path / "proxy.log",
                               "-a", host, "-s", str(statistics.getsockname()[1])]) as proxy:
            def listens():
                with socket.socket() as probe:
                    return probe.connect_ex((host, port)) == 0
            try:
                wait_until(listens, "the proxy listens")
                with Client((host, port)) as client:
                    yield servers, client
            finally:
                proxy.kill()


def test_behind_twemproxy(proxied):
    servers, client = proxied
    ids = range(3000)
    client.load([*(("INCRBY", f"views:{id}", id) for id in ids),
                 *(("HINCRBY", f"post:{id}", "likes", id) for id in ids)])
    assert client("MGET", *(f"views:{id}" for id in ids[:500])) == [b"%d" % id for id in ids[:500]]
    assert client.pipeline(("HGETALL", f"post:{id}") for id in ids) == [[b"likes", b"%d" % id] for id in ids]
    assert client.pipeline([("SADD", "{7}.a", 1, 2), ("SADD", "{7}.b", 2), ("SINTER", "{7}.a", "{7}.b"),
                            ("DEL", "{7}.a", "{7}.b", "views:1", "views:2")]) == [2, 1, [b"2"], 4]
    sizes = [ask(server, "DBSIZE") for server in servers]
    assert sum(sizes) == 5998 and min(sizes) > 2000


def test_a_purge_leaves_the_rows_as_dense_as_a_copy(start_server, split):
    servers = giver, taker = start_server(), start_server()
    giver.client().load(("SET", f"views:{id}", 1) for id in range(0, 60_000, 3))
    split(giver, taker, "--purge")
    clients = [server.client() for server in servers]
    wait_until(lambda: int(clients[0].info()["table_bytes"]) < 1.1 * int(clients[1].info()["table_bytes"]),
               "the blocks are full again")


@pytest.mark.parametrize("taker_has", [
    (), ("TABLE", "CREATE", "post:*", "HASH", "views", "other", "likes"),
    ("TABLE", "CREATE", "post:*"), ("TABLE", "CREATE", "*:7"),
    ("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")], ids=["same", "columns", "type", "rival", "lru"])
def test_blocks_of_rows_mean_the_same_whatever_tables_take_them(start_server, split, run_tool, taker_has):
    ids, later = range(700), 4_000_000_000_000
    giver, taker = start_server(), start_server()
    replicas = [follow(start_server(), server) for server in (giver, taker)]
    giver.client().load([
        ("TABLE", "CREATE", "post:*", "HASH", "likes", "views"),
        ("TABLE", "CREATE", "*.like"), ("TABLE", "CREATE", "*.repost"),
        *(("HSET", f"post:{id}", "likes", -id) for id in ids if id % 5),
        *(("HSET", f"post:{id}", "views", id if id % 99 else "text") for id in ids if id % 7),
        *(("PEXPIREAT", f"post:{id}", later + id) for id in ids[::3]),
        *(("SET", f"{id}.like", id) for id in ids[:500]),
        *(("SET", f"{id}.repost", id, "PXAT", later) for id in ids[200:]), ("SET", "007.like", 7)])

    def contents(server):
        client = server.client()
        keys = client("KEYS", "*")
        assert client("DBSIZE") == len(keys)
        values = client.pipeline(("HGETALL" if key.startswith(b"post") else "GET", key) for key in keys)
        deadlines = client.pipeline(("PEXPIRETIME", key) for key in keys)
        assert f"expires={sum(each > 0 for each in deadlines)},".encode() in client("INFO", "keyspace")
        return {key: (as_dict(value) if isinstance(value, list) else value, deadline)
                for key, value, deadline in zip(keys, values, deadlines)}

    whole = contents(giver)
    if taker_has:
        assert ask(taker, *taker_has) == "OK"
    split(giver, taker, "--purge")
    for remainder, server in enumerate((giver, taker)):
        own = {key: held for key, held in whole.items() if int(re.search(rb"\d+", key)[0]) % 2 == remainder}
        wait_in_step(replicas[remainder], server)
        assert contents(server) == contents(replicas[remainder]) == contents(server.restart(kill=True)) == own
    listed = run_tool("log", taker.dir, "--key", "post:3").stdout
    assert re.findall(r"[A-Z_]+ \".*", listed) == [
        'DELETE "post:3"', 'HASH_SET "post:3" "likes" "-3" "views" "3"', f'DEADLINE "post:3" {later + 3}']
