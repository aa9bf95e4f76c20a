"""Cold files: damage to them, their folder, and their way into backups and replicas."""

import shutil
from pathlib import Path

import pytest

from support.cold import ALL_COLD, cold, cold_counters, cold_files, freeze, wait_until_cold
from support.folders import flip
from support.replication import follow, point, wait_for_reason, wait_in_step
from support.resp import Error
from support.snapshots import field
from support.tables import assert_holds, write_all
from support.wait import wait_until

DAMAGES = {
    "flipped": lambda file: flip(file, file.stat().st_size // 2),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "missing": lambda file: file.unlink(),
}


def largest_file(client, folder):
    wait_until(lambda: len(cold_files(folder)) == cold(client, "files"), "only the files in use are left")
    return max(cold_files(folder), key=lambda file: file.stat().st_size)


def unreadable(client, values, file):
    """The keys that give an error, which names the file. All others are right."""
    keys = list(values)[::20]
    replies = dict(zip(keys, client.pipeline(("GET", key) for key in keys)))
    lost = [key for key, reply in replies.items() if reply != values[key]]
    for key in lost:
        assert isinstance(replies[key], Error) and file.name in replies[key].text, replies[key]
    return lost


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_an_error_for_just_those_rows(server, client, damage):
    values = cold_counters(client)
    file = largest_file(client, server.dir)
    sound = file.read_bytes()
    DAMAGES[damage](file)

    lost = unreadable(client, values, file)
    assert 0 < len(lost) < len(values) / 20 * (0.6 if damage == "missing" else 0.2)
    key = lost[0]
    client("RPUSH", "ids", key[len("likes:"):])
    for command in [("INCR", key), ("SET", key, 1), ("DEL", key), ("EXISTS", key), ("MGET", "other", key),
                    ("RENAME", "ids", key), ("KEYS", "*"), ("SORT", "ids", "GET", "likes:*", "STORE", "out")]:
        reply = client(*command)
        assert isinstance(reply, Error) and reply.code == "IOERR" and file.name in reply.text, command
    results = client.pipeline([("MULTI",), ("INCR", key), ("INCR", "other"), ("EXEC",)])[-1]
    assert file.name in results[0].text and results[1] == 1
    assert file.name in server.output

    file.write_bytes(sound)
    wait_until(lambda: not unreadable(client, values, file), "the file is read again")
    assert client("DBSIZE") == len(values) + 2


def test_changes_to_a_file_that_is_missing_at_the_start_are_kept_in_the_log(server, client):
    values = cold_counters(client)
    assert client("SAVE") == "OK"
    changed = dict.fromkeys(list(values)[::20], b"77")
    write_all(client, changed)
    values |= changed
    file = largest_file(client, server.dir)
    server.stop()
    sound = file.read_bytes()
    file.unlink()

    client = server.start().client()
    lost = unreadable(client, values, file)
    assert lost and cold(client, "outdated_files") == 1
    assert isinstance(client("SAVE"), Error)
    file.write_bytes(sound)
    assert unreadable(client, values, file) == lost

    assert_holds(server.restart().client(), values)


def test_a_file_that_cannot_be_merged_holds_up_no_other(server, client):
    values = cold_counters(client)
    changed = dict.fromkeys(list(values)[::20], b"77")
    write_all(client, changed)
    file = largest_file(client, server.dir)
    file.unlink()
    assert client("CONFIG", "SET", "maxmemory-tables", 1) == "OK"
    wait_until(lambda: cold(client, "masked_rows") < 0.6 * len(changed) and file.name in server.output,
               "the other files are merged")
    assert_holds(client, changed)


def test_a_cold_folder_that_takes_nothing_refuses_writes_and_loses_none(server, client):
    (server.dir / "cold").symlink_to("nowhere")
    values = {b"likes:%d" % (number * 0x9e3779b97f4a7c15 % 2 ** 62): b"1" for number in range(30_000)}
    write_all(client, values)
    assert client("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "allkeys-random") == "OK"
    assert client("INCR", "likes:1").code == "OOM"
    assert client.info("cold")["cold_last_write_status"] == "err"
    assert "Cold files cannot be written" in server.output
    assert_holds(client, values)

    assert client("CONFIG", "SET", "maxmemory-policy", "noeviction") == "OK"
    (server.dir / "nowhere").mkdir()
    wait_until(lambda: cold(client, "rows") > len(values) / 2, "rows spill again")
    assert_holds(client, values)
    assert field(client, "evicted_keys") == 0


def test_cold_dir(new_server, tmp_path):
    folder = tmp_path / "ssd"
    server = new_server().start()
    values = cold_counters(server.client())
    assert server.client()("SAVE") == "OK"
    server.stop()

    server.options += ["--cold-dir", folder]
    assert f"move cold/* to {folder}" in server.fail_to_start()
    folder.mkdir()
    for file in cold_files(server.dir):
        shutil.move(file, folder)
    assert_holds(server.start().client(), values)
    assert (server.dir / "cold").resolve() == folder

    other = new_server("--cold-dir", folder)
    assert "holds the cold files of another data folder" in other.fail_to_start()
    server.stop()
    shutil.copytree(server.dir, other.dir, symlinks=True, dirs_exist_ok=True)
    assert f"belongs to the data folder {server.dir}" in other.fail_to_start()
    shutil.rmtree(server.dir)
    assert_holds(other.start().client(), values)


def test_a_backup_copies_each_file_once(start_server, operator, tmp_path):
    server = start_server("--cold-dir", tmp_path / "ssd")
    client, backup = server.client(), operator.new_path()
    values = cold_counters(client)
    assert client("SAVE") == "OK"
    operator.succeed("backup", server.dir, backup)
    first = {file: file.stat().st_ino for file in cold_files(backup)}
    assert len(first) == cold(client, "files")

    key = next(iter(values))
    values[key] = b"%d" % client("INCR", key)
    freeze(client)
    assert client("SAVE") == "OK"
    operator.succeed("backup", server.dir, backup)
    assert len(cold_files(backup)) == len(first) + 1
    assert all(file.stat().st_ino == inode for file, inode in first.items())
    assert f"Read {len(first) + 1} cold files" in operator.succeed("check", backup)

    operator.succeed("backup", server.dir, backup, "--keep", "0")
    assert len(cold_files(backup)) == len(first)
    assert_holds(operator.serve("restore", backup).client(), values)


def test_the_tools_name_a_damaged_file(server, client, operator):
    values = cold_counters(client)
    assert client("SAVE") == "OK"
    file = largest_file(client, server.dir)
    server.stop()
    DAMAGES["flipped"](file)

    checked = operator.run("check", server.dir)
    assert checked.returncode == 1 and f"{file.name} is damaged" in checked.stdout
    assert file.name in operator.refused_restore(server.dir)
    assert file.name in operator.refusal("backup", server.dir, operator.new_path())
    repaired = operator.serve("check", server.dir, "--repair")
    assert "Lost: the rows of 1 cold file" in operator.said
    assert unreadable(repaired.client(), values, file)


def test_a_replica_receives_the_files_in_mid_spill(start_server):
    primary, replica = start_server("--replication-rate", "300kb"), start_server(*ALL_COLD)
    client = primary.client()
    values = cold_counters(client)
    assert client("SAVE") == client("CONFIG", "SET", "maxmemory-tables", 1) == "OK"
    point(replica, primary)
    changed = dict.fromkeys(list(values)[:5000:3], b"77")
    write_all(client, changed)
    wait_in_step(replica, primary)

    assert_holds(replica.client(), values | changed)
    assert {file.name for file in cold_files(primary.dir)} & {file.name for file in cold_files(replica.dir)}
    wait_until_cold(replica.client())
    assert_holds(replica.restart(kill=True).client(), values | changed)


def test_a_damaged_file_is_not_passed_on(server, client, start_server):
    cold_counters(client)
    assert client("SAVE") == "OK"
    file = largest_file(client, server.dir)
    DAMAGES["flipped"](file)
    replica = start_server()
    point(replica, server)
    wait_for_reason(replica, f"{file.name} is damaged")


def test_a_rewind_keeps_the_files_of_what_it_sets_aside(start_server, new_server, operator):
    old, new = start_server("--log-retention-time", 0), start_server()
    client = old.client()
    values = cold_counters(client)
    assert client("SAVE") == "OK"
    follow(new, old)
    assert new.client()("REPLICAOF", "NO", "ONE") == new.client()("SET", "promoted", 1) == "OK"
    diverged = dict.fromkeys(list(values)[::20], b"77")
    write_all(client, diverged)
    freeze(client)
    assert client("SAVE") == "OK"

    follow(old, new)
    client = old.client()
    assert_holds(client, values)
    kept = len(cold_files(old.dir))
    for _ in range(2):
        assert new.client()("FLUSHALL") == "OK"
        wait_in_step(old, new)
        assert client("SAVE") == "OK"
    orphan = old.dir / "cold" / "cold-0000000000000001.rows.new"
    orphan.touch()
    old.restart()
    wait_until(lambda: not orphan.exists(), "the folder is swept")
    assert 0 < len(cold_files(old.dir)) <= kept
    aside, = old.dir.glob("diverged-*")
    assert "suanpan restore" in new_server("--dir", aside).fail_to_start()
    assert_holds(operator.serve("restore", aside).client(), values | diverged)


def test_cold_files_of_format_1_still_open(new_server):
    """The folder must not change. Its snapshot has masks, and its log changes cold rows after that."""
    server = new_server()
    shutil.copytree(Path(__file__).parent / "formats" / "1-cold", server.dir, dirs_exist_ok=True)
    client = server.start().client()

    assert client("DBSIZE") == 2700 and cold(client, "rows") == 2697
    likes = {f"likes:{n * 1000}": b"%d" % (n % 7) for n in range(2500)}
    assert_holds(client, likes | {"likes:1000": None, "likes:1500": b"9", "likes:2000": b"3"})
    assert_holds(client, {f"text:{n}": b"text %d" % n for n in range(100)})
    assert client.load(("HMGET", f"post:{n}", "a", "b") for n in range(100)) == [
        [b"%d" % (n + (n == 3)), b"%d" % -n] for n in range(100)]
    assert client("PEXPIRETIME", "likes:5000") == 4102444800000
