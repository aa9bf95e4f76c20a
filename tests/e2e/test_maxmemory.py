"""The memory limit: what is told of it, what is refused at it, and what is evicted for those who ask."""

import os
import random
import re
from pathlib import Path

import pytest

from support.memory import MB, OOM, figure, fill, leave_room, wait_for_state
from support.replication import follow, wait_in_step
from support.resp import Error, Typed
from support.tables import assert_holds, table_info, write_all
from support.wait import now_ms, wait_past, wait_until

VALUE = b"v" * 10_000


def configure(client, *settings):
    assert client("CONFIG", "SET", *settings) == "OK"


def write(client, prefix, count, *options):
    keys = [f"{prefix}-{number}" for number in range(count)]
    client.load(("SET", key, VALUE, *options) for key in keys)
    return keys


def test_the_default_is_a_share_of_the_machine_and_evicts_nothing(client):
    info = client.info("memory")
    assert 0 < int(info["maxmemory"]) <= 0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert client("CONFIG", "GET", "maxmemory") == [b"maxmemory", info["maxmemory"].encode()]
    assert (info["maxmemory_policy"], info["capacity_state"]) == ("noeviction", "fine")
    configure(client, "maxmemory", 0)
    assert figure(client, "capacity_seconds_left") == -1


def test_the_state_and_the_time_left_are_told(server, client):
    limit = leave_room(client, 40 * MB)
    client.load(("SET", f"a-{number}", VALUE) for number in range(2500))
    wait_until(lambda: "past half, so plan to grow" in server.output, "the log tells of it")
    wait_until(lambda: client("RPUSH", "more", "x" * 100) and figure(client, "capacity_growth_rate") > 0,
               "growth is seen")
    info = client.info("memory")
    assert info["capacity_state"] == "past_half"
    assert int(info["capacity_seconds_left"]) == pytest.approx(
        (limit - int(info["capacity_used"])) / int(info["capacity_growth_rate"]), abs=2)

    fill(client, size=200_000)
    wait_until(lambda: "near the limit" in server.output and "refused" in server.output, "the log tells")
    assert client("FLUSHALL") == "OK"
    wait_for_state(client, "fine")


def test_a_full_server_refuses_what_would_grow_it_and_loses_nothing(server, client):
    client("RPUSH", "list", "a", "b")
    leave_room(client, 2 * MB)
    keys = fill(client)
    configure(client, "maxmemory", figure(client, "capacity_used") - MB // 2)

    assert client("DBSIZE") == len(keys) + 1 and figure(client, "evicted_keys") == 0
    assert client("LPOP", "list") == b"a" and client("EXPIRE", "list", 1000) == 1
    configure(client, "maxmemory", 1)
    for command in [("INCR", "n"), ("HSET", "h", "f", 1), ("RPUSH", "list", "c"), ("COPY", "list", "other")]:
        assert client(*command) == Error(OOM)
    assert client("DEL", *keys) == len(keys)
    leave_room(client, 4 * MB)
    assert client("INCR", "n") == 1
    assert server.restart(kill=True).client()("DBSIZE") == 2


def test_a_write_that_follows_a_flush_waits_for_its_memory(client):
    client.load(("SET", f"a-{number}", VALUE) for number in range(1500))
    leave_room(client, -5 * MB)
    assert client.pipeline([("SET", "a", 1), ("FLUSHALL",), ("SET", "a", 1)]) == [Error(OOM), "OK", "OK"]


def test_a_burst_that_swells_the_log_waits_and_is_not_refused(client):
    client("SETRANGE", "large", 3 * MB, "x")
    leave_room(client, 10 * MB)
    client.load([("COPY", "large", "copy", "REPLACE")] * 12)


def test_a_long_pipeline_stays_in_the_socket(client):
    leave_room(client, 8 * MB)
    client.load([("SET", "key", b"x" * 300_000)] * 100)


def test_transactions_at_the_limit_answer_as_redis_does(server, oracle):
    def story(client, other):
        replies = client.pipeline([("SET", "a", 1), ("MULTI",), ("INCR", "a")])
        configure(other, "maxmemory", 1)
        replies += client.pipeline([("EXEC",), ("GET", "a"), ("MULTI",), ("INCR", "a"), ("EXEC",)])
        configure(other, "maxmemory", 0)
        replies += client.pipeline([("MULTI",), ("GET", "a"), ("DEL", "a")])
        configure(other, "maxmemory", 1)
        return [*replies, client("EXEC")]
    assert story(server.client(), server.client()) == story(oracle.client(), oracle.client())


def test_a_table_is_not_dropped_into_more_memory_than_there_is(client):
    assert client("TABLE", "CREATE", "n:*") == "OK"
    client("MSET", *(part for id in range(100_000) for part in (f"n:{id}", 1)))
    leave_room(client, MB)
    assert client("TABLE", "DROP", "n:*").code == "OOM"
    assert client("TABLE", "LIST") == [b"n:*"]


@pytest.mark.parametrize("policy", ["allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-ttl"])
def test_a_policy_keeps_within_the_limit_and_takes_only_its_keys(client, policy):
    configure(client, "maxmemory-policy", policy)
    lasting = write(client, "lasting", 100)
    limit = leave_room(client, 3 * MB)
    write(client, "passing", 1000, "EX", 1000)

    wait_until(lambda: figure(client, "capacity_used") < limit + MB // 4, "memory is at the limit")
    assert client("DBSIZE") + figure(client, "evicted_keys") == pytest.approx(1100, abs=20)
    assert (client("EXISTS", *lasting) == 100) == policy.startswith("volatile")
    if policy.startswith("volatile"):
        fill(client, size=200_000)
        assert "expires=0" in client.info()["db0"]


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lfu", "volatile-ttl"])
def test_the_least_wanted_keys_go_first(client, policy):
    configure(client, "maxmemory-policy", policy, "maxmemory-samples", 10)
    wanted, others = write(client, "wanted", 300, "EX", 9000), write(client, "other", 1200, "EX", 1000)
    wait_past(client, now_ms(client) + 100)
    client.load(("STRLEN", key) for key in wanted * 3)

    leave_room(client, -6 * MB)
    wait_until(lambda: figure(client, "evicted_keys") > 300, "keys are evicted with no write")

    assert client("EXISTS", *wanted) >= 295 and client("EXISTS", *others) <= 905


def test_rare_keys_with_a_deadline_are_found_in_any_database(client):
    configure(client, "maxmemory-policy", "volatile-random")
    assert client("TABLE", "CREATE", "n:*") == "OK"
    # Too few rows to spill.
    client("MSET", *(part for id in range(1000) for part in (f"n:{id}", 1)))
    client("MSET", *(part for id in range(19_000) for part in (f"text-{id}", "x")))
    client.load([("EXPIRE", "n:77", 999), ("EXPIRE", "text-77", 999), ("SELECT", 5), ("SETEX", "a", 999, 1)])
    configure(client, "maxmemory", 1)
    assert client("SET", "b", 1) in ("OK", Error(OOM))
    wait_until(lambda: figure(client, "evicted_keys") == 3, "all three are evicted")
    assert client.pipeline([("SET", "c", 1), ("SELECT", 0), ("DBSIZE",)]) == [Error(OOM), "OK", 19_998]


def test_rows_spill_and_none_is_evicted_while_they_can(client):
    configure(client, "maxmemory-policy", "allkeys-lru")
    assert client("TABLE", "CREATE", "text:*", "TEXT") == "OK" and client("SET", "ordinary", 1) == "OK"
    dice = random.Random(1)
    texts = {b"text:%d" % id: dice.randbytes(900) for id in range(30_000)}
    leave_room(client, 16 * MB)
    write_all(client, texts)
    assert figure(client, "evicted_keys") == 0 and table_info(client, "text:*")["cold_rows"] > 10_000

    configure(client, "maxmemory", 1)
    wait_until(lambda: not client("EXISTS", "ordinary"), "the ordinary key is evicted")
    assert client("SET", "more", 1) == Error(OOM)
    leave_room(client, 16 * MB)
    assert client("TABLE", "DROP", "text:*").code == "OOM"
    assert_holds(client, texts)


def test_an_eviction_is_announced_logged_and_replicated(start_server):
    primary = start_server("--maxmemory-policy", "allkeys-lru", "--notify-keyspace-events", "Ee")
    replica = follow(start_server("--maxmemory", 1, "--maxmemory-policy", "allkeys-lru"), primary)
    client, listener = primary.client(), primary.client()
    assert client("MSET", "a", 1, "b", 2) == "OK"
    wait_in_step(replica, primary)
    assert replica.client()("DBSIZE") == 2

    listener("SUBSCRIBE", "__keyevent@0__:evicted")
    assert client("WATCH", "a") == "OK"
    configure(client, "maxmemory", 1)
    assert {listener.read()[2], listener.read()[2]} == {b"a", b"b"}
    assert client.pipeline([("MULTI",), ("EXEC",)]) == ["OK", Typed("*", None)]
    wait_in_step(replica, primary)
    assert (replica.client()("DBSIZE"), figure(replica.client(), "evicted_keys")) == (0, 0)
    assert primary.restart(kill=True).client()("DBSIZE") == 0


def test_nothing_is_evicted_while_writes_are_paused(client):
    client("SET", "a", 1)
    client("CLIENT", "PAUSE", 60_000, "WRITE")
    configure(client, "maxmemory-policy", "allkeys-random", "maxmemory", 1)
    wait_past(client, now_ms(client) + 100)
    assert client("GET", "a") == b"1"
    client("CLIENT", "UNPAUSE")
    wait_until(lambda: client("DBSIZE") == 0, "the key is evicted")


def test_idle_time_is_reset_by_uses_and_not_by_looks(client):
    assert client("SET", "early", 1) == "OK" and client("OBJECT", "IDLETIME", "early").code == "ERR"
    configure(client, "maxmemory-policy", "allkeys-lru")
    client("TABLE", "CREATE", "n:*")
    keys = ["early", "looked", "n:1", "read", "n:2", "queued", "touched", "counted"]
    client("MSET", *(part for key in keys[1:-1] for part in (key, 1)))
    client("SADD", "counted", 1)
    wait_until(lambda: client("OBJECT", "IDLETIME", "counted") >= 1, "a second has passed")

    client.load((command, key) for command in ("EXISTS", "TYPE", "TTL") for key in ("looked", "n:1"))
    client.load([("MGET", "read", "n:2"), ("MULTI",), ("GET", "queued"), ("EXEC",)])
    client("SINTERCARD", 1, "counted")
    client.load([("CLIENT", "NO-TOUCH", "ON"), ("MGET", "looked", "n:1"), ("TOUCH", "touched")])
    idle = client.pipeline([("OBJECT", "IDLETIME", key) for key in keys])
    assert min(idle[:3]) > max(idle[3:])
    assert client("OBJECT", "FREQ", "read").code == "ERR" and client("OBJECT", "IDLETIME", "missing") is None


def test_frequencies_count_as_redis_counts_them(server, oracle):
    def story(client):
        configure(client, "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", 0, "lfu-decay-time", 0)
        # Redis shares one object, and so one count, among the keys that hold a small integer.
        steps = [("SET", "n:1", 70_000), *[(name, "n:1") for name in "GET INCR EXISTS TOUCH DEL GET".split()],
                 ("RPUSH", "n:1", "a"), *[("LLEN", "n:1")] * 260, ("FLUSHALL",), ("SET", "n:1", 70_000)]
        replies = client.pipeline(command for step in steps for command in (step, ("OBJECT", "FREQ", "n:1")))
        configure(client, "lfu-log-factor", 10)
        client.load([("GET", "n:1")] * 1000)
        assert 10 < client("OBJECT", "FREQ", "n:1") < 32
        return replies
    client, expected = server.client(), story(oracle.client())
    assert story(client) == expected
    client.load([("DEL", "n:1"), ("TABLE", "CREATE", "n:*")])
    assert story(client) == expected


def test_tracking_takes_memory_only_while_it_is_wanted(client):
    def load():
        client("MSET", *(part for number in range(20_000) for part in (f"key-{number}", "x")))
        return figure(client, "used_memory_dataset")
    untracked = load()
    configure(client, "maxmemory-policy", "allkeys-lru")
    assert untracked < load() < untracked + 12 * 20_000
    configure(client, "maxmemory-policy", "allkeys-random")
    wait_until(lambda: figure(client, "used_memory_dataset") == untracked, "the records are freed")


def test_resident_memory_stays_near_the_limit_as_sizes_shift(start_server, pytestconfig):
    if pytestconfig.getoption("swap_engine"):
        pytest.skip("the sanitizer's memory is not the server's")
    server = start_server("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-random",
                          "--appendonly", "no", "--save", "")
    client, dice = server.client(), random.Random(1)
    for size in (2000, 30_000, 4000):
        for batch in range(130):
            client.load(("SET", f"{size}-{batch}-{number}", b"x" * dice.randrange(size, size * 5 // 4))
                        for number in range(700_000 // size))
        wait_until(lambda: 90 * MB < figure(client, "used_memory_rss") < 105 * MB, "it is near the limit")
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
    assert int(peak_kb) * 1024 < 115 * MB
