"""Clusters whose nodes, tool and etcd die, pause and lose touch."""

import contextlib
import random
import shutil
import signal
import time

from support.cluster import SLOTS, Incrementer
from support.replication import ask, count, info, noise, wait_in_step
from support.resp import Error, as_dict, encode
from support.wait import wait_until

BRIEF_LEASE = ("--cluster-lease", 1)
DOWN = Error("CLUSTERDOWN The cluster is down")


def wait_in_shape(cluster):
    for shard, nodes in cluster.nodes.items():
        for node in nodes:
            wait_until(lambda: (state := info(node))["cluster_leads"] == "1"
                       or state.get("master_link_status") == "up",
                       "every node has its role")


def test_the_furthest_replica_takes_over_and_the_others_follow_it(new_cluster):
    cluster = new_cluster(*BRIEF_LEASE).form(a=3)
    old, ahead, behind = cluster.nodes["a"]
    assert cluster.primary("a") is old
    ask(behind, "CONFIG", "SET", "masterauth", "keeps it away")
    ask(behind, "CLIENT", "KILL", "TYPE", "master")
    ask(old, "SET", "key", 1)
    wait_in_step(ahead, old)
    old.kill()
    assert cluster.primary("a") is ahead
    ask(behind, "CONFIG", "SET", "masterauth", "")
    for node in (behind, old.start()):
        wait_in_step(node, ahead)
        assert node.client().pipeline([("READONLY",), ("GET", "key")])[1] == b"1"
    assert count(ahead, "sync_full") == 0


def test_a_node_that_is_not_complete_leads_only_if_it_is_forced_to(new_cluster):
    cluster = new_cluster(*BRIEF_LEASE, "--cluster-max-lag", 1).form(a=2)
    old, stale = cluster.nodes["a"]
    ask(old, "SET", "early", 1)
    wait_in_step(stale, old)
    stale.stop()
    ask(old, "SET", "late", 2)
    floor = f'"floor":[1,{count(old, "log_position")}]'
    wait_until(lambda: floor in cluster.etcd.get(f"/suanpan/{cluster.name}/shards/a"), "the floor has risen")
    old.kill()

    stale.start()
    wait_until(lambda: "not complete" in cluster.run("status").stdout, "it has said so")
    assert ask(stale, "GET", "early") == DOWN
    assert "--force" in cluster.refusal("failover", "a")
    cluster.succeed("failover", "a", "--force")
    assert ask(cluster.primary("a"), "GET", "early") == b"1"
    wait_in_step(old.start(), stale)
    assert len(list(old.dir.glob("diverged-*"))) == 1


def test_a_primary_that_comes_back_empty_is_not_elected(new_cluster):
    cluster = new_cluster(*BRIEF_LEASE).form(a=2)
    old, heir = cluster.nodes["a"]
    ask(old, "SET", "key", 1)
    old.stop()
    shutil.rmtree(old.dir)
    old.dir.mkdir()
    wait_in_step(old.start(), heir)
    assert ask(heir, "GET", "key") == b"1"


def test_a_paused_primary_acknowledges_nothing_once_it_has_been_replaced(new_cluster):
    cluster = new_cluster(*BRIEF_LEASE).form(a=2)
    old, heir = cluster.nodes["a"]
    client = old.client()
    assert client("SET", "key", "old") == "OK"
    old.process.send_signal(signal.SIGSTOP)
    client.send(encode("SET", "key", "stray") + encode("GET", "key"))
    wait_until(lambda: ask(heir, "SET", "key", "new") == "OK", "the replica has taken over")
    old.process.send_signal(signal.SIGCONT)
    assert {client.read().code, client.read().code} <= {"CLUSTERDOWN", "MOVED"}
    wait_in_step(old, heir)
    assert ask(heir, "GET", "key") == b"new"


def test_while_etcd_is_down_only_stale_reads_are_served_and_nothing_is_lost(new_etcd, new_cluster):
    cluster = new_cluster(*BRIEF_LEASE, etcd=new_etcd()).form(a=2)
    primary, replica = cluster.nodes["a"]
    writer = Incrementer(cluster, "total", 5)
    writer.wait_for_a_lap()
    ask(primary, "SET", "key", 1)
    cluster.etcd.kill()
    wait_until(lambda: ask(primary, "SET", "key", 1) == DOWN, "the primary stops")

    assert ask(primary, "GET", "key") == ask(primary, "FLUSHALL") == DOWN
    assert b"cluster_state:fail" in ask(primary, "CLUSTER",
                                        "INFO") and "etcd at" in info(primary)["cluster_trouble"]
    for node in (primary, replica):
        assert node.client().pipeline([("READONLY",), ("GET", "key")])[1] == b"1"
    ask(primary, "CONFIG", "SET", "cluster-allow-reads-when-down", "yes")
    assert ask(primary, "GET", "key") == b"1"

    cluster.etcd.start()
    writer.check(cluster)
    assert cluster.primary("a") is primary


def test_a_lost_etcd_is_rebuilt_from_what_the_shards_hold(new_etcd, new_cluster):
    cluster = new_cluster(*BRIEF_LEASE, etcd=new_etcd()).form(a=1, b=1)
    cluster.add("c")
    cluster.succeed("rebalance")
    cluster.client().load(("SET", f"key:{number}", number) for number in range(100))
    sizes = cluster.sizes()
    cluster.nodes["c"][0].stop()
    cluster.etcd.kill()
    shutil.rmtree(cluster.etcd.members[0].folder)
    cluster.etcd.start()

    wait_until(lambda: cluster.run("status").stdout.count(" primary\n") == 2, "two shards are back")
    assert "start the others first" in cluster.refusal("rebalance")
    cluster.nodes["c"][0].start()
    cluster.primary("c")
    assert "Moved" not in cluster.succeed("rebalance")
    assert cluster.client().load(("GET", f"key:{n}") for n in range(100)) == [b"%d" % n for n in range(100)]
    assert cluster.sizes() == sizes


def test_a_map_from_an_old_backup_of_etcd_purges_nothing(new_cluster):
    cluster = new_cluster().form(a=1, b=1)
    key = f"/suanpan/{cluster.name}/map"
    cluster.client().load(("SET", f"key:{number}", number) for number in range(100))
    old = cluster.etcd.get(key)
    cluster.succeed("drain", "b")
    new = cluster.etcd.get(key)
    cluster.etcd.put(key, old)
    a = cluster.nodes["a"][0]
    wait_until(lambda: "map is older" in info(a)["cluster_trouble"], "it notices")
    assert ask(a, "DBSIZE") == 100
    cluster.etcd.put(key, new)
    assert cluster.sizes() == {"a": 100, "b": 0}


def check_slots(cluster, keys):
    """Every slot has one owner, which alone has its keys."""
    owned = []
    for shard in cluster.nodes:
        for run in as_dict(ask(cluster.primary(shard), "SHARD", "INFO"))[b"owned"].split():
            first, _, last = run.partition(b"-")
            owned += range(int(first), int(last or first) + 1)
    assert sorted(owned) == list(range(SLOTS))
    assert sum(cluster.sizes().values()) == keys


def test_a_move_survives_the_death_of_any_party_at_any_step(new_etcd, new_cluster, pytestconfig):
    dice = random.Random(pytestconfig.getoption("first_seed"))
    cluster = new_cluster(*BRIEF_LEASE, "--replication-rate", "3mb", etcd=new_etcd()).form(a=1, b=1)
    ballast = noise("ballast", 600)
    cluster.client().load(ballast)
    writer = Incrementer(cluster, "total")
    victims = [*cluster.nodes["a"], *cluster.nodes["b"], cluster.etcd, None]
    for lap in range(pytestconfig.getoption("cluster_faults")):
        order = ["drain", "b", *["--undo"] * (lap % 2)]
        with cluster.running(*order):
            # The move takes about half a second.
            time.sleep(dice.uniform(0.05, 0.7))
            if victim := victims[lap % len(victims)]:
                victim.kill()
                victim.start()
        wait_until(lambda: cluster.run(*order).returncode == 0, "the same command finishes the job")
        writer.wait_for_a_lap()
        check_slots(cluster, 650)
    writer.check(cluster)
    assert cluster.client().load(("GET", key) for _, key, _ in ballast) == [value for _, _, value in ballast]


def test_no_increment_is_lost_or_doubled_whatever_fails(new_etcd, new_cluster, relay_to, pytestconfig):
    dice = random.Random(pytestconfig.getoption("first_seed"))
    etcd = new_etcd(3)
    cluster = new_cluster(*BRIEF_LEASE, "--sync-replicas", 1, etcd=etcd)
    # Each node reaches etcd, and is reached, through relays of its own.
    relays = {}
    for shard in "aabb":
        own = [relay_to(member) for member in etcd.members]
        door = relay_to(None)
        node = cluster.add(shard, "--cluster-announce-port", door.port, behind=door,
                           etcd_urls=",".join(f"http://{relay.host}:{relay.port}" for relay in own))
        relays[node] = [*own, door]
    cluster.succeed("rebalance")
    writers = [Incrementer(cluster, f"total{number}", 20, timeout=1) for number in range(2)]

    def wait_for_successor(node):
        (other,) = [other for nodes in cluster.nodes.values() if node in nodes
                    for other in nodes if other is not node]
        wait_until(lambda: info(other)["cluster_leads"] == "1", "the other node leads")

    def kill(node):
        node.kill()
        wait_for_successor(node)
        node.start()

    def pause(node):
        node.process.send_signal(signal.SIGSTOP)
        wait_for_successor(node)
        node.process.send_signal(signal.SIGCONT)

    def cut_off(node):
        cut = relays[node][:dice.choice([3, 4])]
        for relay in cut:
            relay.hold()
        wait_for_successor(node)
        for relay in cut:
            relay.release()

    def lose_member(_):
        dice.choice(etcd.members).kill()
        writers[0].wait_for_a_lap()
        etcd.start()

    faults = [kill, pause, cut_off, lose_member]
    for lap in range(pytestconfig.getoption("cluster_faults")):
        order = ["drain", "b", *["--undo"] * (lap // 2 % 2)]
        with cluster.running(*order) if lap % 2 else contextlib.nullcontext():
            time.sleep(dice.uniform(0, 0.5))
            shard = dice.choice("ab")
            faults[lap % len(faults)](cluster.primary(shard)
                                      if dice.random() < 0.8 else cluster.replica(shard))
        wait_in_shape(cluster)
        for writer in writers:
            writer.wait_for_a_lap()
    wait_until(lambda: cluster.run("rebalance").returncode == 0, "the last move is done")
    for writer in writers:
        writer.check(cluster)
    check_slots(cluster, 40)
