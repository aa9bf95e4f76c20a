"""suanpan restore: where it stops, what it refuses, and that it leaves a whole folder or none."""

import datetime
import os
import signal
import subprocess

import pytest

from support.folders import (SMALL_SEGMENTS, files, fill_segments, flip, pass_a_moment, position, segments,
                             snapshots, strings)
from support.wait import wait_until


def test_a_mistaken_flushall_is_undone_although_snapshots_followed(operator, start_server):
    server = start_server("--table-threshold", 2)
    client = server.client()
    client.load(("INCRBY", f"likes:{id}", id) for id in range(500))
    client.load([("SAVE",), ("SET", "motto", "算盘"), ("INCR", "likes:7")])
    before = strings(client)
    client.load([("FLUSHALL",), ("SAVE",), ("SET", "later", 1), ("SAVE",)])

    [mistake] = operator.log(server.dir, "--kind", "flushall")
    assert operator.restored(server.dir, "--until", mistake.position) == before
    assert f"up to position {mistake.position}," in operator.said
    assert f"before the FLUSHALL record of {mistake.time}" in operator.said
    assert operator.restored(server.dir) == {b"later": b"1"}


def test_positions_cut_only_between_groups(operator, server, client):
    client("SET", "a", 1)
    after_a = position(client)
    client.load([("SET", "b", 2), ("MSET", "c", 3, "d", 4, "e", 5), ("SET", "f", 6)])
    at = {line.rest[1]: line.position for line in operator.log(server.dir)}
    for until, keys in [(0, ""), (after_a - 1, ""), (after_a, "a"), (at["c"], "ab"), (at["e"], "ab"),
                        (at["f"], "abcde"), (position(client), "abcdef")]:
        assert b"".join(operator.restored(server.dir, "--until", until)).decode() == keys


def test_every_spelling_of_a_time(operator, server, client):
    client("SET", "early", 1)
    cut, ms = position(client), pass_a_moment(client)
    client("SET", "late", 1)
    utc = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc) + datetime.timedelta(milliseconds=ms)
    beijing = utc.astimezone(datetime.timezone(datetime.timedelta(hours=8)))
    local = beijing.replace(tzinfo=None)
    for until in [f"@{ms}", f"@{ms // 1000}.{ms % 1000:03}", utc.isoformat(), beijing.isoformat(),
                  utc.isoformat().replace("+00:00", "Z"), f"{beijing:%F %T.%f %z}",
                  local.isoformat(), str(local)]:
        said = operator.succeed("restore", server.dir, operator.new_path(), "--until", until,
                                env={**os.environ, "TZ": "CST-8"})
        assert f"up to position {cut}," in said, until
    assert "has @ before it" in operator.refused_restore(server.dir, "--until", ms // 1000)


@pytest.mark.parametrize("until, phrase", [
    ("yesterday", "takes"), ("2027-02-30T00:00", "takes"), ("01/02/2027", "takes"), ("-5", "takes"),
    ("@", "takes"), ("2027-03-28T02:30", "takes"), ("2027-10-31T02:30", "happens twice"),
])
def test_what_is_no_moment(operator, until, phrase):
    result = operator.run("restore", "a", "b", "--until", until,
                          env={**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})
    assert result.returncode == 2 and phrase in result.stderr


def test_a_target_outside_what_is_kept_is_refused_with_the_range(operator, start_server):
    server = start_server(*SMALL_SEGMENTS, "--log-retention-size", 0)
    client = server.client()
    fill_segments(server, 2)
    client("SAVE")
    oldest = position(client)
    client.load([("SET", "a", 1), ("SAVE",)])
    wait_until(lambda: not (server.dir / "log-000000000001.log").exists(), "the old log is dropped")
    newest = position(client)
    for until in [0, oldest - 1, newest + 1, "2001-01-01", "2201-01-01"]:
        assert f"positions {oldest} to {newest}," in operator.refused_restore(server.dir, "--until", until)
    assert b"a" not in operator.restored(server.dir, "--until", oldest)


def test_a_snapshot_is_not_used_for_a_moment_before_its_end(operator, start_server):
    server = start_server("--snapshot-rate", "20kb")
    client = server.client()
    client.load(("SET", f"text {number}", "x" * 1000) for number in range(500))
    client("BGSAVE")
    wait_until(lambda: int(client.info()["snapshot_bytes_written"]), "the walk has begun")
    before, cut = strings(client), position(client)
    client.load(("SET", f"text {number}", "changed") for number in range(500))
    client("CONFIG", "SET", "snapshot-rate", 0)
    wait_until(lambda: snapshots(server.dir), "the snapshot is published")
    assert operator.restored(server.dir, "--until", cut) == before
    assert "the beginning of the log" in operator.said


def test_a_moment_in_a_gap_is_refused(operator, server, client):
    client("SET", "logged", 1)
    before_gap = position(client)
    client("CONFIG", "SET", "appendonly", "no")

    def write_goes_unlogged():
        before = position(client)
        client("INCR", "unlogged")
        return position(client) == before

    wait_until(write_goes_unlogged, "the log is off")
    pass_a_moment(client)
    in_gap = pass_a_moment(client)
    client.load([("CONFIG", "SET", "appendonly", "yes"), ("SAVE",), ("SET", "again", 1)])

    message = operator.refused_restore(server.dir, "--until", f"@{in_gap}")
    assert "appendonly no" in message and message.count("Restorable") == 2
    assert list(operator.restored(server.dir, "--until", before_gap)) == [b"logged"]
    assert operator.restored(server.dir) == strings(client)


def test_a_damaged_snapshot_is_passed_over_but_a_damaged_log_is_not(operator, server, client):
    client.load([("SET", "a", 1), ("SAVE",), ("SET", "b", 2), ("SAVE",)])
    client("SET", "c", 3)
    expected = strings(client)
    server.stop()
    flip(snapshots(server.dir)[-1], 70)
    before = files(server.dir)
    assert operator.restored(server.dir) == expected and snapshots(server.dir)[0].name in operator.said
    assert files(server.dir) == before

    [segment] = segments(server.dir)
    flip(segment, segment.stat().st_size - 7)
    assert f"{segment.name} is damaged at offset" in operator.refused_restore(server.dir)


def test_the_target_must_be_new_or_empty_and_outside_the_source(operator, server, tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "notes").write_text("mine")
    for target, phrase in [(tmp_path / "full", "not empty"), (server.dir, "not empty"),
                           (server.dir / "new", "inside"), (tmp_path / "full" / "notes", "Not a directory"),
                           (tmp_path / "no" / "parent", "No such file")]:
        assert phrase in operator.refusal("restore", server.dir, target)
    assert files(tmp_path / "full") == {"notes": b"mine"}
    assert "no Suanpan data" in operator.refused_restore(tmp_path / "full")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("exists", [False, True])
def test_an_interrupted_restore_leaves_nothing_to_start_from(build, start_server, new_server, how, exists):
    source, target = start_server(*SMALL_SEGMENTS), new_server()
    fill_segments(source, 1)
    if not exists:
        target.dir.rmdir()
    with subprocess.Popen([build / "suanpan", "restore", source.dir, target.dir, "--rate", "1kb"]) as restore:
        wait_until(lambda: list(target.dir.parent.glob("*/copy.partial")), "copying has begun")
        restore.send_signal(how)
    assert restore.returncode != 0 and target.dir.exists() == exists
    if how == signal.SIGTERM:
        assert list(target.dir.parent.rglob("*")) == [target.dir] * exists
    elif exists:
        assert "missing" in target.fail_to_start()
