"""suanpan backup: online, incremental, and never the worse for a run that fails."""

import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.folders import (SMALL_SEGMENTS, files, fill_segments, flip, pass_a_moment, position, segments,
                             snapshots, strings)
from support.wait import wait_until

FORGETFUL = (*SMALL_SEGMENTS, "--log-retention-size", 0)


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


def back_up(operator, server, backup, *options):
    """Returns the bytes copied."""
    said = operator.succeed("backup", "-p", server.port, backup, *options)
    return int(re.search(r"Copied (\d+) bytes", said)[1])


def size(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_each_run_copies_only_what_is_new_and_keeps_the_past(operator, start_server, backup):
    server = start_server(*SMALL_SEGMENTS)
    client, past, copied = server.client(), {}, 0
    for step in [lambda: client("SET", "a", 1), lambda: client("SET", "a", 2),
                 lambda: fill_segments(server, 2), lambda: client("SAVE"), lambda: client("FLUSHALL")]:
        step()
        past[position(client)] = strings(client)
        copied += back_up(operator, server, backup)
        assert copied == size(backup) == size(server.dir)
    assert back_up(operator, server, backup) == 0
    assert "is sound" in operator.succeed("check", backup)
    for until, expected in past.items():
        assert operator.restored(backup, "--until", until) == expected


def test_a_backup_knows_nothing_of_the_time_after_it(operator, server, client, backup):
    client("SET", "a", 1)
    covered = pass_a_moment(client)
    back_up(operator, server, backup)
    assert operator.restored(backup, "--until", f"@{covered}") == {b"a": b"1"}
    pass_a_moment(client)
    assert "after the end" in operator.refused_restore(backup, "--until", f"@{pass_a_moment(client)}")


def test_argument_forms(operator, server, client):
    client("SET", "a", 1)
    for form in [["-p", server.port, "--to"], [server.dir], ["--dir", server.dir], [server.dir, "--to"]]:
        path = operator.new_path()
        operator.succeed("backup", *form, path)
        assert [line.rest for line in operator.log(path, "--key", "a")] == ['"a" 0 "1"']
    for form in [[], ["a", "b", "c"], ["--dir", "a", "b", "c"], ["-p", server.port, "a", "b"],
                 ["a", "b", "--rate", "fast"], ["a", "b", "--keep", "-1"]]:
        assert operator.run("backup", *form).returncode == 2


def test_it_holds_what_was_acknowledged_while_files_come_and_go(operator, start_server, backup):
    server = start_server(*FORGETFUL, "--snapshot-after-log", "64kb")
    acknowledged, done = [0], threading.Event()

    def write(client):
        while not done.is_set():
            acknowledged[0] = client.load([("SET", "text", "x" * 9000), ("INCR", "count")])[1]

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write, server.client())
        try:
            for round in range(3):
                goal = acknowledged[0] + 30
                wait_until(lambda: acknowledged[0] > goal, "more is written")
                least = acknowledged[0]
                back_up(operator, server, backup, "--rate", 0, "--keep", 0)
                source = server.dir if round % 2 else backup
                operator.succeed("check", source)
                assert int(operator.restored(source)[b"count"]) >= least
        finally:
            done.set()
        writing.result()


def test_log_dropped_between_runs_leaves_two_ranges_until_pruned(operator, start_server, backup):
    server = start_server(*FORGETFUL)
    client = server.client()
    client("SET", "a", 1)
    first = position(client)
    back_up(operator, server, backup)
    fill_segments(server, 2)
    client.load([("SAVE",), ("SET", "a", 2), ("SAVE",)])
    wait_until(lambda: segments(server.dir)[0].name > "log-000000000002.log", "the old log is dropped")
    back_up(operator, server, backup)

    second_copy = operator.new_path()
    operator.succeed("backup", backup, second_copy)
    for folder in backup, second_copy:
        assert operator.succeed("check", folder).count("Restorable") == 2
        assert operator.restored(folder, "--until", first) == {b"a": b"1"}
    assert "dropped" in operator.refused_restore(backup, "--until", first + 1)

    before = segments(backup), snapshots(backup)
    back_up(operator, server, backup, "--keep", "1h")
    assert (segments(backup), snapshots(backup)) == before
    back_up(operator, server, backup, "--keep", 0)
    assert back_up(operator, server, backup) == 0
    assert snapshots(backup) == before[1][-1:] and not list(backup.glob("dropped-*"))
    assert operator.succeed("check", backup).count("Restorable") == 1
    assert operator.restored(backup) == strings(client)


def test_other_histories_are_refused(operator, start_server, new_server, backup):
    server, twin = start_server(), new_server()
    server.client()("SET", "a", 1)
    shutil.copytree(server.dir, twin.dir, dirs_exist_ok=True)
    server.client()("SET", "b", "mine")
    back_up(operator, server, backup)
    before = files(backup)

    assert "diverged" in operator.refusal("backup", twin.dir, backup)
    twin.start().client().load([("SET", "b", "ours"), ("SET", "c", "more")])
    assert "diverged" in operator.refusal("backup", twin.dir, backup)
    for other in start_server(), operator.serve("restore", backup):
        assert "another data set" in operator.refusal("backup", other.dir, backup)
    assert files(backup) == before

    assert "in use" in operator.refusal("backup", server.dir, twin.dir)
    twin.stop()
    assert "not a backup" in operator.refusal("backup", server.dir, twin.dir)


def test_damage_is_not_copied(operator, server, client, backup):
    client("SET", "a", 1)
    back_up(operator, server, backup)
    client.load([("SET", "b", 2), ("SAVE",)])
    server.stop()
    [segment], [snapshot] = segments(server.dir), snapshots(server.dir)
    offset = segments(backup)[0].stat().st_size + 6
    flip(segment, offset)
    assert f"{segment.name} is damaged" in operator.refusal("backup", server.dir, backup)
    assert operator.restored(backup) == {b"a": b"1"}

    flip(segment, offset)
    flip(snapshot, 70)
    assert snapshot.name in operator.refusal("backup", server.dir, backup)
    operator.succeed("check", backup)
    assert operator.restored(backup) == {b"a": b"1", b"b": b"2"}


def test_a_killed_run_does_no_harm_and_the_next_completes_it(operator, build, server, client, backup):
    client("SET", "a", 1)
    back_up(operator, server, backup)
    before = size(backup)
    client("SET", "b", "x" * 100_000)
    with subprocess.Popen([build / "suanpan", "backup", server.dir, backup, "--rate", "1kb"]) as slow:
        wait_until(lambda: size(backup) > before, "copying has begun")
        second = operator.run("backup", server.dir, backup)
        slow.kill()
    assert "in use" in second.stderr
    assert operator.restored(backup) == {b"a": b"1"}
    back_up(operator, server, backup)
    operator.succeed("check", backup)
    assert operator.restored(backup) == strings(client)


def test_without_a_log_the_server_is_asked_for_a_snapshot(operator, start_server, backup):
    server = start_server("--appendonly", "no")
    for count in b"1", b"2":
        server.client()("INCR", "count")
        back_up(operator, server, backup)
        assert operator.restored(backup) == {b"count": count}
    operator.succeed("check", backup)


def test_redis_is_refused(operator, oracle, backup):
    assert "not Suanpan" in operator.refusal("backup", "-p", oracle.port, backup)
    assert not backup.exists()


def test_no_server_starts_on_a_backup(operator, server, backup):
    back_up(operator, server, backup)
    server.stop()
    shutil.rmtree(server.dir)
    shutil.copytree(backup, server.dir)
    assert "`suanpan restore`" in server.fail_to_start()
