"""Snapshots: their commands, triggers and pace; retention; cache mode; and starting from a harmed folder."""

import time

import pytest

from support.resp import Error, encode
from support.snapshots import field, flip_bit, segments, snapshots, text_values, wait_for_snapshot
from support.tables import assert_holds, counters, steady_ids, write_all
from support.wait import wait_until

VALUES = text_values(1000) | counters("c:*", steady_ids(2000))


def set_config(client, *settings):
    assert client("CONFIG", "SET", *settings) == "OK"


def start_slow_snapshot(server, client):
    write_all(client, VALUES)
    set_config(client, "snapshot-rate", "20kb")
    assert client("BGSAVE") == "Background saving started"


def test_save_is_enough_to_start_from(start_server):
    server = start_server("--log-segment-size", "64kb")
    client = server.client()
    write_all(client, VALUES)
    started = int(client("TIME")[0])
    assert field(client, "rdb_changes_since_last_save") >= len(VALUES)
    assert client("SAVE") == "OK"
    assert (field(client, "rdb_changes_since_last_save"), field(client, "rdb_saves")) == (0, 1)
    assert started <= client("LASTSAVE") <= int(client("TIME")[0])
    server.kill()
    segments(server)[0].unlink()

    client = server.start().client()
    assert_holds(client, VALUES)
    assert field(client, "rdb_changes_since_last_save") == 0
    assert client("LASTSAVE") >= started


def test_one_snapshot_runs_at_a_time_and_another_can_be_scheduled(server, client):
    start_slow_snapshot(server, client)
    assert all("already in progress" in str(client(command)) for command in ["BGSAVE", "SAVE"])
    assert client("BGSAVE", "SCHEDULE") == "Background saving scheduled"
    assert client("BGREWRITEAOF") == "Background append only file rewriting scheduled"
    set_config(client, "snapshot-rate", 0)
    assert wait_for_snapshot(client)["rdb_saves"] == "2"
    assert client("BGREWRITEAOF") == "Background append only file rewriting started"
    assert wait_for_snapshot(client)["rdb_saves"] == "3"


def test_a_cancelled_snapshot_leaves_nothing_and_tells_whoever_waited(server, client):
    assert isinstance(client("BGSAVE", "CANCEL"), Error)
    write_all(client, VALUES)
    set_config(client, "snapshot-rate", "50kb")
    waiter = server.client()
    waiter.send(encode("SAVE"))
    wait_until(lambda: any(server.dir.glob("*.snap.new")), "the snapshot has a file")
    client("BGSAVE", "SCHEDULE")

    assert client("BGSAVE", "CANCEL") == "Background saving cancelled"

    assert "cancel" in str(waiter.read())
    info = wait_for_snapshot(client)
    assert (info["rdb_saves"], info["rdb_last_bgsave_status"]) == ("0", "ok")
    assert not any(server.dir.glob("snapshot-*"))


def test_a_snapshot_keeps_below_its_rate_and_syncs_go_on_meanwhile(server, client):
    started = time.monotonic()
    start_slow_snapshot(server, client)
    for _ in range(2):
        client("INCR", "c:1")
        position = field(client, "log_position")
        wait_until(lambda: field(client, "log_synced_position") >= position, "the write is synced")
    info = client.info()
    assert (info["rdb_bgsave_in_progress"], info["snapshot_target_rate"]) == ("1", "20480")
    assert int(info["snapshot_bytes_written"]) <= 20480 * (time.monotonic() - started) + 64
    assert int(info["snapshot_eta_seconds"]) > 0

    set_config(client, "snapshot-rate", "100mb")
    assert wait_for_snapshot(client)["rdb_saves"] == "1"
    assert_holds(server.restart(kill=True).client(), VALUES | {b"c:1": b"2"})


def test_a_deadline_picks_a_gentle_pace_that_is_enough(server, client):
    write_all(client, text_values(5000))
    set_config(client, "snapshot-deadline", "2s")
    assert client("BGSAVE") == "Background saving started"
    info = client.info()
    needed = int(info["snapshot_bytes_total"]) / 2
    assert 0.8 * needed < int(info["snapshot_target_rate"]) < 2 * needed
    assert wait_for_snapshot(client)["snapshot_misses_deadline"] == "0"
    assert field(client, "snapshot_rate") < 2 * needed


def test_a_deadline_that_the_cap_forbids_is_told_at_once(server, client):
    write_all(client, VALUES)
    set_config(client, "snapshot-rate", "1kb")
    assert "cannot be met" in str(client("CONFIG", "SET", "snapshot-deadline", "10s"))
    set_config(client, "snapshot-deadline", "1h")
    set_config(client, "snapshot-rate", 10)
    assert "started, but snapshot-deadline cannot be met" in client("BGSAVE")
    assert field(client, "snapshot_misses_deadline") == 1


def test_a_save_point_needs_both_its_time_and_its_changes(start_server):
    client = start_server("--save", "1 3").client()
    client.load([("INCR", "c:1")] * 2)
    wait_until(lambda: int(client("TIME")[0]) > client("LASTSAVE") + 1, "the time has passed")
    assert wait_for_snapshot(client)["rdb_saves"] == "0"
    client("INCR", "c:1")
    wait_until(lambda: field(client, "rdb_saves") == 1, "a snapshot is taken")


def test_a_long_log_calls_for_a_snapshot(start_server):
    client = start_server("--snapshot-after-log", "100kb").client()
    client("SET", "key", "x" * 90_000)
    assert wait_for_snapshot(client)["rdb_saves"] == "0"
    client("SET", "key", "x" * 20_000)
    wait_until(lambda: field(client, "rdb_saves") == 1, "a snapshot is taken")


@pytest.fixture
def three_snapshots(start_server):
    """A running server with segments before, between and after its snapshots, and its values."""
    server = start_server("--log-segment-size", "64kb")
    client, values = server.client(), dict(VALUES)
    write_all(client, values)
    for number in range(3):
        assert client("SAVE") == "OK"
        for part in range(3):
            key = b"after %d.%d" % (number, part)
            values[key] = b"x" * 70_000
            assert client("SET", key, values[key]) == "OK"
            wait_until(lambda: segments(server)[-1].stat().st_size < 1000, "the log has rolled")
    return server, values


@pytest.mark.parametrize("limit", ["log-retention-size", "log-retention-time"])
def test_retention_keeps_history_within_its_limits_and_always_a_fallback(three_snapshots, limit):
    server, values = three_snapshots
    first, newest = segments(server)[0], snapshots(server)[-2:]
    assert first.name == "log-000000000001.log"

    set_config(server.client(), limit, 0)

    wait_until(lambda: not first.exists() and snapshots(server) == newest, "old files go")
    server.stop()
    flip_bit(newest[-1], 100)
    assert_holds(server.start().client(), values)


@pytest.mark.parametrize("harm", [
    lambda file: flip_bit(file, 20),
    lambda file: flip_bit(file, file.stat().st_size // 2),
    lambda file: file.write_bytes(file.read_bytes()[:-1]),
    lambda file: file.write_bytes(b""),
], ids=["header", "middle", "cut short", "empty"])
def test_a_damaged_snapshot_is_set_aside_and_replaced(three_snapshots, harm):
    server, values = three_snapshots
    server.kill()
    damaged = snapshots(server)[-1]
    harm(damaged)

    client = server.start().client()

    assert_holds(client, values)
    assert client("DBSIZE") == len(values)
    assert damaged.name in server.output and damaged.with_suffix(".snap.damaged").exists()
    assert wait_for_snapshot(client)["rdb_saves"] == "1"


@pytest.mark.parametrize("with_snapshots", [False, True])
@pytest.mark.parametrize("which", ["first", "middle", "last", "all"])
def test_a_missing_segment_stops_the_start(three_snapshots, with_snapshots, which):
    server, _ = three_snapshots
    server.stop()
    needed = segments(server)
    if with_snapshots:
        needed = needed[int.from_bytes(snapshots(server)[-1].read_bytes()[24:32], "little") - 1:]
    else:
        for snapshot in snapshots(server):
            snapshot.unlink()
    gone = {"first": needed[:1], "middle": needed[1:2], "last": needed[-1:], "all": needed}[which]
    for segment in gone:
        segment.unlink()
    files = sorted(server.dir.iterdir())

    assert f"{gone[0].name} is missing" in server.fail_to_start()
    assert sorted(server.dir.iterdir()) == files


def test_cache_mode_keeps_what_its_last_snapshot_had(start_server):
    server = start_server("--appendonly", "no", "--save", "", "--log-segment-size", "64kb")
    for number in range(1, 4):
        client = server.client()
        write_all(client, VALUES)
        client.load([("INCR", "saved"), ("SAVE",)])
        position = field(client, "log_position")
        client("INCR", "unsaved")
        assert field(client, "log_position") == position < 1000
        client = server.restart(kill=number == 2).client()
        assert_holds(client, VALUES | {b"saved": b"%d" % number, b"unsaved": None})


def test_turning_the_log_on_makes_earlier_writes_safe_too(start_server):
    server = start_server("--appendonly", "no")
    client = server.client()
    write_all(client, VALUES)
    set_config(client, "appendonly", "yes")
    assert wait_for_snapshot(client)["rdb_saves"] == "1"
    client("INCR", "after")
    assert_holds(server.restart(kill=True).client(), VALUES | {b"after": b"1"})


@pytest.mark.parametrize("appendonly, save, form, saves, keeps", [
    ("yes", "3600 1", [], False, True),
    ("yes", "", ["NOSAVE"], False, True),
    ("yes", "", ["SAVE", "NOW"], True, True),
    ("no", "3600 1", [], True, True),
    ("no", "3600 1", ["NOSAVE"], False, False),
    ("no", "", [], False, False),
    ("no", "", ["SAVE", "FORCE"], True, True),
])
def test_shutdown_in_mid_snapshot(start_server, appendonly, save, form, saves, keeps):
    server = start_server("--appendonly", appendonly, "--save", save)
    client = server.client()
    start_slow_snapshot(server, client)
    client.send(encode("SHUTDOWN", *form))
    assert server.wait() == 0
    assert [file.suffix for file in server.dir.glob("snapshot-*")] == [".snap"] * saves
    assert server.start().client()("DBSIZE") == len(VALUES) * keeps
