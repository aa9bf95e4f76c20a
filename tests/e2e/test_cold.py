"""Rows that have gone to disk."""

import random

import pytest

from support.cold import ALL_COLD, cold, cold_counters, cold_files, freeze, wait_until_cold
from support.folders import SMALL_SEGMENTS, fill_segments, snapshots
from support.replication import follow, wait_in_step
from support.resp import as_dict, encode
from support.snapshots import field, wait_for_snapshot
from support.tables import assert_holds, counters, delete_all, steady_ids, table_info, write_all
from support.wait import now_ms, wait_until


def cold_rows(client, pattern="likes:*"):
    return table_info(client, pattern)["cold_rows"]


def test_reading_leaves_rows_cold_and_never_blocks(client):
    values = cold_counters(client)
    keys = list(values)

    assert_holds(client, values)
    assert client("MGET", *keys, "likes:1") == [*values.values(), None]
    assert client("GET", keys[0] + b"0") is None
    assert sorted(client.scan("COUNT", 777)) == sorted(client("KEYS", "*")) == keys
    assert len({client("RANDOMKEY") for _ in range(30)} & set(keys)) > 20
    assert client.pipeline([("MULTI",), ("GET", keys[5]), ("EXEC",)])[-1] == [values[keys[5]]]

    assert client("DBSIZE") == len(values) >= cold_rows(client) > 0.98 * len(values)
    assert cold(client, "blocking_reads") == 0


def test_a_counter_takes_little_disk_and_hardly_any_memory(server, client):
    values = counters("likes:*", steady_ids(100_000))
    write_all(client, values)
    assert client("CONFIG", "SET", "maxmemory-tables", "16kb") == "OK"
    wait_until(lambda: cold_rows(client) > 90_000, "most rows are cold")
    freeze(client)

    assert cold(client, "disk_bytes") < 3 * len(values)
    assert cold(client, "index_bytes") < 0.1 * len(values)
    wait_until(lambda: len(cold_files(server.dir)) == cold(client, "files"), "only the files in use are left")
    assert sum(file.stat().st_size for file in cold_files(server.dir)) == cold(client, "disk_bytes")


def test_a_lookup_takes_one_read_and_a_new_id_none(client):
    keys = list(cold_counters(client))[::2500]
    for command, some in (("GET", keys[::2]), ("INCR", keys[1::2])):
        before = cold(client, "reads")
        client.load((command, key) for key in some)
        assert cold(client, "reads") - before == len(some)

    before = cold(client, "reads")
    assert client("INCR", "likes:5000000000000000") == 1
    assert cold(client, "reads") == before


def test_a_row_that_is_read_often_comes_back(client):
    values = cold_counters(client)
    key = list(values)[1234]
    assert [client("GET", key) for _ in range(2)] == [values[key]] * 2
    assert cold_rows(client) == len(values)
    assert [client("GET", key) for _ in range(3)] == [values[key]] * 3
    assert cold_rows(client) == len(values) - 1


def test_the_oldest_rows_go_first_unless_they_are_in_use(client):
    values = counters("likes:*", steady_ids(100_000))
    keys = list(values)
    assert client("TABLE", "CREATE", "likes:*") == "OK"
    write_all(client, values)
    used, old, new = keys[20_000:20_200], keys[:200], keys[-200:]
    for key in used * 3:
        client("GET", key)
    assert client("CONFIG", "SET", "maxmemory-tables", table_info(client, "likes:*")["bytes"] // 2) == "OK"
    wait_until(lambda: cold_rows(client) >= 50_000, "half of the rows are cold")

    assert_holds(client, {key: values[key] for key in used + new})
    assert cold(client, "reads") == 0
    assert_holds(client, {key: values[key] for key in old})
    assert cold(client, "reads") > 0


@pytest.mark.parametrize("saves", [False, True])
def test_writes_and_deletes_outlast_a_restart(start_server, saves):
    server = start_server(*ALL_COLD)
    client = server.client()
    values = cold_counters(client)
    keys = list(values)
    assert client("SAVE") == "OK"
    assert delete_all(client, keys[::7]) == len(keys[::7])
    values |= dict.fromkeys(keys[::7])
    for key, total in zip(keys[::11], client.load(("INCRBY", key, 5) for key in keys[::11])):
        assert total == int(values[key] or 0) + 5
        values[key] = b"%d" % total
    assert not saves or client("SAVE") == "OK"

    client = server.restart(kill=True).client()
    assert_holds(client, values)
    wait_until_cold(client)
    assert_holds(client, values)
    assert client("DBSIZE") == cold_rows(client) == sum(value is not None for value in values.values())


def test_deleting_gives_the_disk_back(server, client):
    keys = list(cold_counters(client))
    full = cold(client, "disk_bytes")
    delete_all(client, [key for index, key in enumerate(keys) if index % 4])
    wait_until(lambda: cold(client, "disk_bytes") < 0.7 * full, "the files are written anew")
    delete_all(client, keys)
    wait_until(lambda: not cold_files(server.dir), "no file is left")
    assert cold(client, "masked_rows") == client("DBSIZE") == 0


def test_files_stay_while_a_snapshot_needs_them(start_server):
    server = start_server("--log-retention-time", 0)
    client = server.client()
    values = cold_counters(client)
    assert client("SAVE") == "OK"
    assert field(client, "snapshot_bytes_written") < cold(client, "disk_bytes") / 10
    needed = cold_files(server.dir)

    assert client("FLUSHALL") == client("SAVE") == "OK"
    write_all(client, values)
    freeze(client)
    assert client("FLUSHALL") == "OK"
    wait_until(lambda: cold_files(server.dir) == needed, "the files that no snapshot has are gone")
    assert client("SAVE") == "OK"
    wait_until(lambda: not cold_files(server.dir), "the others have gone with their snapshot")


def test_the_files_of_older_snapshots_count_against_the_retention_size(start_server):
    server = start_server("--log-retention-size", 0, *SMALL_SEGMENTS)
    client = server.client()
    keys = list(cold_counters(client))
    fill_segments(server, 1)
    assert client("SAVE") == client("SAVE") == "OK"
    wait_until(lambda: not (server.dir / "log-000000000001.log").exists(), "the oldest base is a snapshot")
    assert client("CONFIG", "SET", "log-retention-size", "1gb") == "OK"
    for _ in range(2):
        client.load(("INCR", key) for key in keys[::500])
        freeze(client)
        assert client("SAVE") == "OK"
    assert len(cold_files(server.dir)) > 2.5 * cold(client, "files")

    log_bytes = sum(file.stat().st_size for file in server.dir.glob("log-*"))
    assert client("CONFIG", "SET", "log-retention-size", log_bytes + cold(client, "disk_bytes") // 2) == "OK"
    wait_until(lambda: len(cold_files(server.dir)) <= 2 * cold(client, "files"), "two copies are left")


def test_changes_to_cold_rows_bring_a_snapshot_forward(client):
    keys = list(cold_counters(client))
    assert client("SAVE") == client("CONFIG", "SET", "snapshot-after-log", "100kb") == "OK"
    client.load(("INCR", key) for key in keys[:500])
    wait_until(lambda: field(client, "rdb_saves") == 2, "another snapshot is taken")


def test_a_snapshot_crawls_on_while_rows_spill_and_gain_fields(start_server):
    server = start_server("--snapshot-rate", "60kb")
    client = server.client()
    ids = steady_ids(12_000)
    assert client("TABLE", "CREATE", "post:*", "HASH", "likes") == client("TABLE", "CREATE", "*.a") == "OK"
    client.load(("HSET", f"post:{id}", "likes", id % 1000) for id in ids)
    write_all(client, counters("*.a", ids))
    client("BGSAVE")
    assert client("TABLE", "CREATE", "*.b") == client("CONFIG", "SET", "maxmemory-tables", 1) == "OK"
    client.load(command for id in ids[::9] for command in [
        ("HINCRBY", f"post:{id}", "views", 3), ("SET", f"{id}.b", 4, "EX", 1000), ("DEL", f"{id}.a")])
    assert wait_for_snapshot(client)["rdb_last_bgsave_status"] == "ok"

    client = server.restart(kill=True).client()
    assert cold(client, "rows") > 0
    assert client("DBSIZE") == 2 * len(ids)
    assert table_info(client, "*.b")["expiring_rows"] == len(ids[::9])
    assert_holds(client, {f"{id}.b": None if index % 9 else b"4" for index, id in enumerate(ids)})
    for index, fields in enumerate(client.load(("HGETALL", f"post:{id}") for id in ids[:3000])):
        views = {} if index % 9 else {b"views": b"3"}
        assert as_dict(fields) == {b"likes": b"%d" % (ids[index] % 1000)} | views


def test_cold_rows_expire_unasked(server, client):
    values = cold_counters(client)
    keys = list(values)
    client.load(("EXPIRE", key, 1000) for key in keys[1::100])
    assert client("DEBUG", "SET-ACTIVE-EXPIRE", 0) == "OK"
    deadline = now_ms(client) + 100
    client.load(("PEXPIREAT", key, deadline) for key in keys[::100])
    freeze(client)
    assert client("SAVE") == "OK"

    client = server.restart().client()
    wait_until(lambda: client("DBSIZE") == len(keys) - len(keys[::100]), "the rows have expired")
    assert table_info(client, "likes:*")["expiring_rows"] == len(keys[1::100])
    assert 900 < client("TTL", keys[1]) <= 1000


def test_commands_that_find_their_own_keys(client):
    values = cold_counters(client, 3000)
    ids = [key[len("likes:"):] for key in values]
    client("RPUSH", "feed", *ids)
    assert client("SORT", "feed", "BY", "likes:*", "GET", "likes:*") == sorted(values.values(), key=int)

    assert client("SWAPDB", 0, 1) == client("SET", b"likes:" + ids[0], 9) == "OK"
    assert client("MOVE", b"likes:" + ids[0], 1) == 0
    assert cold(client, "blocking_reads") == 0

    limit = field(client, "capacity_used") + 50_000
    assert client("SELECT", 1) == client("CONFIG", "SET", "maxmemory", limit) == "OK"
    assert client("TABLE", "DROP", "likes:*").code == "OOM"
    assert client("CONFIG", "SET", "maxmemory", 0) == client("TABLE", "DROP", "likes:*") == "OK"
    assert_holds(client, values)
    wait_until(lambda: cold(client, "files") == 0, "the files are dropped too")


def test_more_rows_than_fit_are_written_recovered_and_replicated(start_server):
    """Texts that do not compress fill memory soonest."""
    dice = random.Random(1)
    values = {b"text:%d" % id: dice.randbytes(900) for id in range(24_000)}
    primary = start_server()
    options = ["--maxmemory", field(primary.client(), "capacity_used") + 8_000_000]
    primary.options += options
    client = primary.restart().client()
    assert client("TABLE", "CREATE", "text:*", "TEXT") == "OK"
    write_all(client, values)

    def check(server):
        client = server.client()
        assert client("DBSIZE") == len(values) and cold_rows(client, "text:*") > len(values) / 3
        assert_holds(client, dict(list(values.items())[::50]))

    check(primary)
    check(primary.restart(kill=True))
    check(follow(start_server(*options), primary))


def test_a_start_that_had_to_spill_saves_the_next_from_it(server, client):
    dice = random.Random(1)
    limit = field(client, "capacity_used") + 8_000_000
    server.options += ["--maxmemory", limit, "--snapshot-after-log", "1mb"]
    assert client("TABLE", "CREATE", "text:*", "TEXT") == "OK"
    write_all(client, {b"text:%d" % id: dice.randbytes(900) for id in range(16_000)})
    assert client("SAVE") == "OK"

    server.restart()
    wait_until(lambda: "Snapshot saved" in server.output, "it takes a snapshot by itself")
    assert snapshots(server.dir)[-1].stat().st_size < 10_000_000


def test_a_block_that_has_lost_its_first_row_hides_no_cold_rows(client):
    values = {b"n:%d" % id: b"%d" % id for id in range(10, 74)}
    assert client("TABLE", "CREATE", "n:*") == "OK"
    write_all(client, values)
    freeze(client)
    write_all(client, {b"n:%d" % id: 1 for id in (5, *range(1000, 1063))})
    assert client("DEL", "n:5") == client("INCR", "n:1063") == 1
    freeze(client)
    assert_holds(client, values)


def test_a_long_pipeline_is_read_no_faster_than_it_runs(client):
    keys = list(cold_counters(client))
    assert client("CONFIG", "SET", "client-query-buffer-limit", "1mb") == "OK"
    padding = ("EXISTS", "x" * 4000)
    replies = client.pipeline(command for key in keys[::20] for command in [("INCR", key), padding])
    assert len(replies) == 2000 and all(isinstance(reply, int) for reply in replies)


def test_a_replica_changes_cold_rows_without_blocking(start_server):
    primary = start_server()
    replica, client = follow(start_server(), primary), primary.client()
    values = cold_counters(client)
    wait_in_step(replica, primary)
    freeze(replica.client())
    changed = dict.fromkeys(list(values)[::7], b"77")
    client.load(("SET", *pair) for pair in changed.items())
    wait_in_step(replica, primary)

    assert_holds(replica.client(), values | changed)
    assert cold(replica.client(), "blocking_reads") == 0


def test_a_command_with_more_keys_than_the_cache_holds_does_not_block(client):
    values = cold_counters(client)
    assert client("CONFIG", "SET", "maxmemory", field(client, "capacity_used") + 8_000_000) == "OK"
    wanted = [key[:-1] + b"0" for key in values]

    assert client("MGET", *wanted, *values) == [*map(values.get, wanted), *values.values()]
    assert cold(client, "blocking_reads") == 0 < cold(client, "warmed_rows")
    assert client("DBSIZE") == len(values)


def test_an_ordinary_key_beside_a_damaged_sibling_stays_ordinary(server, client):
    values = cold_counters(client, 100, "*.like")
    key = next(iter(values)).replace(b"like", b"view")
    assert client("SET", key, 7) == client("SAVE") == "OK"
    file, = cold_files(server.dir)
    aside = file.rename(server.dir / "aside")
    client = server.restart().client()
    assert client("TABLE", "CREATE", "*.view") == "OK"

    aside.rename(file)
    wait_until(lambda: client("GET", key) == b"7", "the file is read again")
    assert_holds(client, values)


def test_a_slow_disk_parks_only_those_who_need_it(new_server, build):
    server = new_server("--engine-swap-every", 0)
    server.program = build / "suanpan-server-faulty"
    client, reader = server.start().client(), server.client()
    values = cold_counters(client)
    keys = list(values)[::400]
    stall = server.dir.parent / "stalled-reads"
    stall.touch()
    reader.send(b"".join(encode("GET", key) for key in keys) + encode("PING"))
    wait_until(lambda: cold(client, "waiting_clients") == 1, "the reader waits")
    assert client("INCR", "likes:5000000000000000") == 1

    stall.unlink()
    assert [reader.read() for _ in range(len(keys) + 1)] == [*(values[key] for key in keys), "PONG"]
