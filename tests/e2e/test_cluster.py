"""A cluster as its clients and its operator see it."""

import random
import ssl
import subprocess

import pytest
import redis

from support.cluster import SLOTS, Incrementer, slot_of
from support.etcd import encoded
from support.replication import ask, count, info, wait_in_step
from support.resp import Error, as_dict, encode
from support.wait import now_ms, wait_past, wait_until

CROSS_SLOT = Error("CROSSSLOT Keys in request don't hash to the same slot")


@pytest.fixture
def cluster(new_cluster):
    return new_cluster().form(a=2, b=1)


def key_of(node, prefix="key"):
    """One that the node's shard owns."""
    runs = [run for run in ask(node, "CLUSTER", "SLOTS") if node.port in [listed[1] for listed in run[2:]]]
    return next(key for number in range(1000) for run in runs
                if run[0] <= slot_of(key := f"{prefix}:{number}") <= run[1])


def moved(key, node):
    return Error(f"MOVED {slot_of(key)} {node.host}:{node.port}")


def test_keys_are_served_by_their_shard_and_redirected_by_the_others(cluster):
    a, replica, b = cluster.primary("a"), cluster.replica("a"), cluster.primary("b")
    ours, theirs = key_of(a), key_of(b)
    client = a.client()
    assert client.pipeline([("SET", ours, 1), ("GET", theirs), ("MGET", ours, theirs),
                            ("MSET", f"{{{ours}}}.x", 1, f"{{{ours}}}.y", 2)]) == [
        "OK", moved(theirs, b), CROSS_SLOT, "OK"]
    assert client.pipeline([("MULTI",), ("INCR", theirs), ("EXEC",)])[1] == moved(theirs, b)
    other = next(key for key in map("key:{}".format, range(99)) if key != ours and client("GET", key) is None)
    assert client.pipeline([("MULTI",), ("INCR", ours), ("INCR", other), ("EXEC",), ("GET", ours)])[3:] == [
        CROSS_SLOT, b"1"]
    for command in (("SELECT", 1), ("SWAPDB", 0, 1), ("MOVE", ours, 1), ("REPLICAOF", "NO", "ONE"),
                    ("FAILOVER",),
                    ("SORT", ours, "BY", "weight:*"), ("SORT", ours, "GET", "name:*")):
        assert "cluster mode" in client(*command).text.lower()

    wait_in_step(replica, a)
    assert replica.client().pipeline([("GET", ours), ("READONLY",), ("GET", ours), ("SET", ours, 2),
                                      ("GET", theirs),
                                      ("READWRITE",), ("GET", ours)]) == [
        moved(ours, a), "OK", b"1", moved(ours, a), moved(theirs, b), "OK", moved(ours, a)]
    may_write = "EVAL", "#!lua\nreturn 1", 1, ours
    assert replica.client().pipeline([("READONLY",), may_write])[1] == moved(ours, a)

    slot = slot_of(ours)
    assert client("CLUSTER", "COUNTKEYSINSLOT", slot) == 3
    assert len(client("CLUSTER", "GETKEYSINSLOT", slot, 2)) == 2
    dice = random.Random(1)
    keys = [b"", b"123456789", b"{}x", b"a{b}{c}", b"{{a}}", b"}{a",
            *(dice.randbytes(size) for size in range(40))]
    assert client.pipeline(("CLUSTER", "KEYSLOT", key) for key in keys) == list(map(slot_of, keys))


def test_stock_clients_and_tools_take_it_for_redis_cluster(cluster):
    a, replica, b = cluster.primary("a"), cluster.replica("a"), cluster.primary("b")
    with redis.RedisCluster(a.host, a.port) as client:
        for number in range(200):
            client.incr(f"views:{number}", number)
        assert client.mget_nonatomic([f"views:{number}" for number in range(200)]) == [b"%d" % n
                                                                                       for n in range(200)]
        assert sorted(node.port for node in client.get_primaries()) == sorted([a.port, b.port])
    assert sum(cluster.sizes().values()) == 200

    def cli(*arguments):
        return subprocess.run(["redis-cli", *map(str, arguments)], capture_output=True, text=True,
                              check=True).stdout
    assert cli("-c", "-p", replica.port, "INCRBY", key_of(b), 7) == "7\n"
    checked = cli("--cluster", "check", f"{b.host}:{b.port}")
    assert all(words in checked
               for words in ["All nodes agree", f"All {SLOTS} slots covered", "1 additional"])

    shards = [as_dict(shard) for shard in ask(b, "CLUSTER", "SHARDS")]
    assert [shard[b"slots"] for shard in shards] == [[0, 8191], [8192, 16383]]
    assert [as_dict(node)[b"role"] for node in shards[0][b"nodes"]] == [b"master", b"replica"]
    assert ask(replica, "CLUSTER", "MYID") in ask(b, "CLUSTER", "REPLICAS", ask(a, "CLUSTER", "MYID"))[0]
    assert b"cluster_state:ok" in ask(replica, "CLUSTER", "INFO") and info(a)["redis_mode"] == "cluster"
    status = cluster.succeed("status")
    assert "a: 8192 slots (0-8191), term 1\n" in status and f"{replica.host}:{replica.port} replica" in status


def test_a_message_reaches_subscribers_on_every_node_once(cluster):
    nodes = [*cluster.nodes["a"], *cluster.nodes["b"]]
    listeners = [node.client() for node in nodes]
    for listener in listeners:
        listener("SUBSCRIBE", "news")
    for node in nodes:
        assert ask(node, "PUBLISH", "news", node.port) == 1
        assert [listener.read()[2] for listener in listeners] == [b"%d" % node.port] * 3

    channel, listener = key_of(nodes[0]), cluster.replica("a").client()
    listener("SSUBSCRIBE", channel)
    assert cluster.client()("SPUBLISH", channel, "text") == 0
    assert listener.read() == [b"smessage", channel.encode(), b"text"]


def fill(router, scaled):
    """Returns commands that read it all."""
    deadline = 4_000_000_000_000
    numbers = range(scaled(10_000))
    router.load([
        *(("INCRBY", f"views:{number}", number) for number in numbers),
        *(("HSET", f"post:{number}", "likes", number, "reposts", -number) for number in numbers),
        *(("PEXPIREAT", f"post:{number}", deadline + number) for number in numbers[::7]),
        *(("SET", f"text:{number}", f"the text of post {number}") for number in numbers),
        *(command for number in range(12) for command in [
            ("RPUSH", f"list:{number}", *range(3000)), ("SADD", f"set:{number}", "text", *range(500)),
            ("ZADD", f"zset:{number}", *range(1000)), ("SET", f"long:{number}", "x" * 200_000),
            ("XADD", f"stream:{number}", "1-1", "field", number)])])
    return [*((read, f"{prefix}:{number}") for number in numbers for read, prefix in [
                ("GET", "views"), ("HGETALL", "post"), ("PEXPIRETIME", "post"), ("GET", "text")]),
            *(command for number in range(12) for command in [
                ("LRANGE", f"list:{number}", 0, -1), ("SCARD", f"set:{number}"), ("GET", f"long:{number}"),
                ("ZRANGE", f"zset:{number}", 0, -1), ("XRANGE", f"stream:{number}", "-", "+")])]


@pytest.mark.parametrize("options", [(), ("--maxmemory-tables", "20kb")], ids=["hot", "cold"])
def test_slots_move_under_load_with_all_they_hold_and_no_error(new_cluster, scaled, options):
    cluster = new_cluster(*options).form(a=1)
    a = cluster.primary("a").client()
    a.load([("TABLE", "CREATE", "post:*", "HASH", "likes", "reposts"), ("TABLE", "CREATE", "text:*", "TEXT")])
    router = cluster.client()
    reads = fill(router, scaled)
    held, keys = router.load(reads), a("DBSIZE")
    if options:
        wait_until(lambda: int(a.info()["cold_rows"]) > 0, "rows are cold")

    cluster.add("b")
    replica = cluster.add("b")
    writer = Incrementer(cluster, "total")
    writer.wait_for_a_lap()
    assert "Would move 8192 slots" in cluster.succeed("rebalance", "--dry-run")
    assert cluster.sizes()["b"] == 0
    assert "Moved 8192 slots from a to b" in cluster.succeed("rebalance")
    assert router.load(reads) == held
    assert as_dict(ask(cluster.primary("b"), "TABLE", "INFO", "text:*"))[b"type"] == b"text"
    assert sum(cluster.sizes().values()) == keys + 50 and min(cluster.sizes().values()) > keys / 3

    # The replica has them too, and so do the files.
    cluster.succeed("failover", "b")
    wait_until(lambda: cluster.primary("b") is replica, "the replica leads")
    cluster.succeed("drain", "a")
    writer.check(cluster)
    assert writer.errors == []
    assert cluster.sizes() == {"a": 0, "b": keys + 50}
    cluster.replica("b").stop()
    replica.restart()
    assert cluster.primary("b").client().load(reads) == held
    assert count(replica, "sync_full") == 0


def test_a_rebalance_makes_the_fewest_moves_and_a_drained_shard_can_be_forgotten(new_cluster):
    cluster = new_cluster().form(a=1, b=1)
    cluster.add("c")
    moves = [line.split() for line in cluster.succeed("rebalance").splitlines() if line.startswith("Moved")]
    assert (sum(int(move[1]) for move in moves), {move[-1] for move in moves}) == (SLOTS // 3, {"c"})
    assert cluster.succeed("rebalance", "--dry-run") == "No slot would move\n"

    assert "drain it first" in cluster.refusal("forget", "c")
    cluster.succeed("drain", "c")
    assert cluster.succeed("rebalance", "--dry-run") == "No slot would move\n"
    assert "to c" in cluster.succeed("drain", "c", "--undo", "--dry-run")
    assert "stop it first" in cluster.refusal("forget", "c")
    cluster.nodes["c"][0].stop()
    cluster.succeed("forget", "c")
    assert "c:" not in cluster.succeed("status")
    cluster.succeed("drain", "b")
    assert "no shard would be left" in cluster.refusal("drain", "a")
    assert "has no shard" in cluster.refusal("drain", "z")


def test_those_who_wait_on_a_slot_that_moves_are_told(new_cluster):
    cluster = new_cluster().form(a=1)
    a, b = cluster.primary("a"), cluster.add("b")
    key = next(key for key in map("queue:{}".format, range(99)) if slot_of(key) >= SLOTS // 2)
    waiter, listener, queuer = a.client(), a.client(), a.client()
    waiter.send(encode("BLPOP", key, 0))
    listener("SSUBSCRIBE", key)
    queuer.load([("MULTI",), ("RPUSH", key, 1)])
    cluster.succeed("rebalance")
    assert waiter.read() == queuer("EXEC") == moved(key, b)
    assert listener.read() == [b"sunsubscribe", key.encode(), 0]


def test_keys_that_are_arriving_are_hidden_and_go_if_the_move_is_cancelled(new_cluster):
    cluster = new_cluster().form(a=1)
    a, b = cluster.primary("a").client(), cluster.add("b").client()
    dice = random.Random(1)
    a.load([("CONFIG", "SET", "replication-rate", "20kb"), ("DEBUG", "SET-ACTIVE-EXPIRE", 0)])
    a.load(("SET", f"key:{number}", dice.randbytes(500), "PX", 500) for number in range(2000))
    deadline = now_ms(a) + 500
    with cluster.running("rebalance") as tool:
        wait_until(lambda: b("DBSIZE") > 0, "keys arrive")
        wait_past(b, deadline + 100)
        assert (b("KEYS", "*"), list(b.scan()), b("RANDOMKEY"), b.info()["expired_keys"]) == ([], [], None,
                                                                                              "0")
        assert cluster.succeed("cancel") == "The slots stay with a\n"
        assert tool.wait() == 1 and "was cancelled" in tool.stdout.read()
    wait_until(lambda: b("DBSIZE") == 0, "they are purged")
    assert a("DBSIZE") == 2000


def test_a_move_that_would_not_fit_is_refused_before_it_starts(new_cluster):
    cluster = new_cluster().form(a=1)
    cluster.client().load(("SET", f"key:{number}", "x" * 100_000) for number in range(100))
    b = cluster.add("b").client()
    b("CONFIG", "SET", "maxmemory", 1)
    assert "the keys would not fit b: they need about" in cluster.refusal("rebalance")
    assert cluster.sizes() == {"a": 100, "b": 0} and "Moving" not in cluster.succeed("status")


def test_a_single_server_becomes_the_first_shard_with_its_keys(new_cluster, start_server):
    cluster, veteran, stranger = new_cluster(), start_server(), start_server()
    for server in (veteran, stranger):
        server.client().load(("SET", f"key:{number}", number) for number in range(100))
        server.stop()
    veteran.options += cluster.node_options("b")
    cluster.nodes["b"] = [veteran.start()]
    cluster.add("a")
    cluster.primary("b")
    assert "run suanpan cluster rebalance" in cluster.refusal("status")
    assert ask(veteran, "GET", "key:1") == Error("CLUSTERDOWN Hash slot not served")
    cluster.succeed("rebalance")
    assert cluster.client().load(("GET", f"key:{n}") for n in range(100)) == [b"%d" % n for n in range(100)]

    stranger.options += cluster.node_options("c")
    assert "this data is from outside the cluster" in stranger.fail_to_start()
    stranger.options = stranger.options[:-len(cluster.node_options("c"))]
    assert ask(stranger.start(), "DBSIZE") == 100


def test_a_node_with_the_data_of_another_shard_or_cluster_is_refused_and_keeps_it(new_cluster, new_etcd):
    cluster = new_cluster().form(a=1)
    node = cluster.primary("a")
    ask(node, "SET", "key", 1)
    node.stop()
    twin = new_cluster(etcd=new_etcd())
    twin.flags[-1] = twin.name = cluster.name
    twin.form(a=1)

    own = node.options
    for options, reason in [(["--cluster-shard", "b"], f"belongs to the shard {cluster.name}/a"),
                            (["--cluster-name", "other"], "and not to other/a"),
                            (["--cluster-etcd", twin.etcd.urls], "belongs to another cluster of the name")]:
        node.options = own + options
        assert reason in node.fail_to_start()
    node.options = own
    node.start()
    assert ask(cluster.primary("a"), "GET", "key") == b"1"


@pytest.mark.parametrize("options, reason", [
    (["--cluster-shard", "a"], "needed together"),
    (["--cluster-etcd", "http://127.0.0.1:1", "--cluster-shard", "a/b"], "up to 63 letters"),
    (["--cluster-etcd", "127.0.0.1:1", "--cluster-shard", "a"], "not of the form http"),
    (["--cluster-etcd", "http://me:secret@127.0.0.1:1", "--cluster-shard", "a"], "has a user in it"),
])
def test_bad_settings_stop_the_start(new_server, options, reason):
    output = new_server(*options).fail_to_start()
    assert reason in output and "secret" not in output


def test_a_single_server_says_that_it_is_no_cluster(client, oracle):
    for command in (("CLUSTER", "INFO"), ("CLUSTER", "SLOTS"), ("READONLY",), ("ASKING",)):
        assert client(*command) == oracle.client()(*command)


def test_etcd_can_want_tls_and_a_login(new_etcd, new_cluster, new_server, tmp_path):
    cert, key = tmp_path / "etcd.crt", tmp_path / "etcd.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes",
                    "-subj", "/O=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout",
                    key],
                   check=True, capture_output=True)
    context = ssl.create_default_context(cafile=cert)
    context.load_cert_chain(cert, key)
    etcd = new_etcd(options=["--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert,
                             "--client-cert-auth", "--bcrypt-cost", 4], context=context)
    for user, role in (("root", "root"), ("nodes", "nodes")):
        etcd.call("auth/user/add", name=user, password="sesame")
        etcd.call("auth/role/add", name=role)
        etcd.call("auth/user/grant", user=user, role=role)
    etcd.call("auth/role/grant", name="nodes",
              perm={"permType": "READWRITE", "key": encoded("/suanpan/"), "range_end": encoded("/suanpan0")})
    etcd.call("auth/enable")

    files = ["--cluster-etcd-ca-file", cert, "--cluster-etcd-cert-file", cert, "--cluster-etcd-key-file", key]
    cluster = new_cluster(*files, "--cluster-etcd-user", "nodes", "--cluster-etcd-password", "sesame",
                          etcd=etcd)
    node = cluster.add("a")
    assert "SSL" in cluster.refusal("status")
    cluster.flags += ["--etcd-cacert", cert, "--etcd-cert", cert, "--etcd-key", key, "--etcd-user", "nodes"]
    assert "authentication failed" in cluster.run("rebalance", env={"ETCDCTL_PASSWORD": "guess"}).stderr
    cluster.succeed("rebalance", env={"ETCDCTL_PASSWORD": "sesame"})
    assert ask(node, "SET", "key", 1) == "OK" and "sesame" not in node.output

    wrong = new_server(*cluster.node_options("b"), "--cluster-etcd-password", "guess").start()
    wait_until(lambda: "authentication failed" in info(wrong)["cluster_trouble"], "it says why it is not in")


def test_heavy_jobs_take_turns_across_the_cluster(cluster):
    first, second = cluster.primary("a").client(), cluster.primary("b").client()
    cluster.client().load(("SET", f"key:{number}", "x" * 1000) for number in range(200))
    first.load([("CONFIG", "SET", "snapshot-rate", 1), ("BGSAVE",)])
    wait_until(lambda: first.info()["snapshot_bytes_total"] != "0"
               and first.info()["snapshot_awaits_turn"] == "0"
               and ask(cluster.primary("a"), "CLUSTER", "MYID").decode() in turn(cluster),
               "the first has the turn")
    saves = int(second.info()["rdb_saves"])
    second("BGSAVE")
    wait_until(lambda: second.info()["snapshot_awaits_turn"] == "1", "the second waits")
    first("CONFIG", "SET", "snapshot-rate", 0)
    wait_until(lambda: int(second.info()["rdb_saves"]) > saves, "the second has had its turn")


def turn(cluster):
    try:
        return cluster.etcd.get(f"/suanpan/{cluster.name}/turn")
    except KeyError:
        return ""
