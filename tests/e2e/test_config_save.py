"""CONFIG REWRITE and config-autosave."""

import os
import random
import subprocess

import pytest

from support.resp import Error, as_dict
from support.wait import wait_until


@pytest.fixture
def file(tmp_path):
    return tmp_path / "suanpan.conf"


@pytest.fixture
def start_with(start_server, file):
    def start(text, *options):
        file.write_bytes(text.encode())
        return start_server(*options, config_file=file)
    return start


def test_without_a_file_there_is_nothing_to_rewrite(client, oracle):
    assert client("CONFIG", "REWRITE") == oracle.client()("CONFIG", "REWRITE")
    assert client.config("config-autosave") == "no"


def test_a_change_touches_only_its_own_lines(start_with, file):
    text = ("\ufeff# Ours\r\n  MaxClients   50\r\n\r\nsave 900 1\r\n# often\r\nsave 300 10\r\n"
            "log-segment-size 1024KB\r\ntimeout 5")
    client = start_with(text, "--requirepass", "only here", "--timeout", 0).client()
    client("AUTH", "only here")
    assert client("CONFIG", "SET", "log-segment-size", "1mb") == "OK"
    assert file.read_bytes().decode() == text
    assert client("CONFIG", "SET", "maxclients", 60, "snapshot-rate", 2 ** 21) == "OK"
    text = text.replace("  MaxClients   50", "maxclients 60") + "\r\nsnapshot-rate 2mb\r\n"
    assert file.read_bytes().decode() == text
    assert client("CONFIG", "SET", "save", "1000 2 400 20 60 5") == "OK"
    text = text.replace("900 1", "1000 2").replace("300 10", "400 20\r\nsave 60 5")
    assert file.read_bytes().decode() == text


@pytest.mark.parametrize("last_line", ["# no line end", "# zeros from a crash \0\0"])
def test_a_new_line_never_joins_the_last(start_with, last_line):
    server = start_with(last_line)
    assert server.client()("CONFIG", "SET", "timeout", 100) == "OK"
    assert server.restart().client().config("timeout") == "100"


def test_without_autosave_only_a_rewrite_saves(start_with, file):
    server = start_with("config-autosave no\n", "--appendfsync", "always")
    client = server.client()
    assert client("CONFIG", "SET", "maxclients", 60) == "OK"
    assert file.read_text() == "config-autosave no\n"
    assert client("CONFIG", "REWRITE") == "OK"
    rewritten = file.read_text()
    assert {"maxclients 60", "appendfsync always", f"port {server.port}"} < set(rewritten.splitlines())
    assert client("CONFIG", "REWRITE") == "OK"
    assert file.read_text() == rewritten


def test_any_changes_come_back_after_a_crash_whatever_is_included(start_with, file, tmp_path):
    shared = "maxclients 20\nsave 7 7\nmasterauth shared\nclient-output-buffer-limit pubsub 1 1 1\n"
    (tmp_path / "shared.conf").write_text(shared)
    server = start_with(f"maxclients 10\nsave 5 5\ninclude {tmp_path}/sha*.conf\nsave 9 9\ninclude no*\n")
    choices = {
        "maxclients": [10, 20, 10000], "save": ["", "7 7", "3600 1", "1000 2 3000 4 5000 6"],
        "masterauth": ["", "shared", "a \"b\" 'c' \\n # d\nport 1", "算盘", "#", "\\"],
        "client-output-buffer-limit": ["pubsub 32mb 8mb 60", "normal 1gb 0 0"], "slave-priority": [0, 100],
        "notify-keyspace-events": ["", "KEA"], "snapshot-deadline": ["", "2h"],
        "loglevel": ["warning", "notice"]}
    dice = random.Random(1)
    for _ in range(6):
        client = server.client()
        for name in dice.choices(list(choices), k=8):
            assert client("CONFIG", "SET", name, dice.choice(choices[name])) == "OK"
        before = as_dict(client("CONFIG", "GET", "*"))
        assert as_dict(server.restart(kill=True).client()("CONFIG", "GET", "*")) == before
    assert (tmp_path / "shared.conf").read_text() == shared
    assert file.read_text().count("include") == 2


def test_a_relative_include_is_found_again(new_server, file):
    file.write_text("include near.conf\n")
    server = new_server(config_file=file)
    (server.dir.parent / "near.conf").write_text("timeout 77\n")
    assert server.start().client()("CONFIG", "SET", "timeout", 0) == "OK"
    assert file.read_text() == "include near.conf\ntimeout 0\n"


def test_edits_by_hand_stay_and_a_lost_file_comes_back_whole(start_with, file):
    client = start_with("databases 4\n").client()
    file.write_text("databases 8\nsetting-of-the-next-version 1\n")
    assert client("CONFIG", "SET", "timeout", 100) == "OK"
    assert file.read_text() == "databases 8\nsetting-of-the-next-version 1\ntimeout 100\n"
    file.unlink()
    assert client("CONFIG", "SET", "timeout", 200) == "OK"
    assert {"databases 4", "timeout 200"} < set(file.read_text().splitlines())


@pytest.mark.parametrize("autosave", ["yes", "no"])
def test_a_change_of_role_is_saved(start_with, file, server, autosave):
    replica = start_with(f"config-autosave {autosave}\n")
    client = replica.client()
    rewrite = [("CONFIG", "REWRITE")] if autosave == "no" else []
    for primary, role in [((server.host, server.port), b"slave"), (("NO", "ONE"), b"master")]:
        replies = client.pipeline([("MULTI",), ("SLAVEOF", *primary), *rewrite, ("EXEC",)])
        assert set(replies[-1]) == {"OK"}
        wait_until(lambda: ("replicaof" in file.read_text()) == (role == b"slave"), "the role is saved")
        client = replica.restart(kill=True).client()
        assert wait_until(lambda: client("ROLE"), "it has a role")[0] == role


def test_a_failure_is_reported_and_made_good_later(start_with, file):
    server = start_with("")
    client = server.client()
    file.unlink()
    file.mkdir()
    assert "not saved" in str(client("CONFIG", "SET", "timeout", 100))
    assert isinstance(client("CONFIG", "REWRITE"), Error)
    assert client.config("timeout") == "100"
    assert client.info()["config_last_save_status"] == "err"
    assert "Is a directory" in server.output
    file.rmdir()
    file.write_text("")
    assert client("CONFIG", "SET", "maxclients", 60) == "OK"
    assert "timeout 100\n" in file.read_text()
    assert client.info()["config_last_save_status"] == "ok"


def test_the_mode_and_links_stay_but_a_password_closes_the_file_to_others(start_server, file, tmp_path):
    file.write_text("")
    file.chmod(0o664)
    (tmp_path / "link.conf").symlink_to(file)
    client = start_server(config_file=tmp_path / "link.conf").client()
    assert client("CONFIG", "SET", "timeout", 100) == "OK"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("timeout 100\n", 0o664)
    os.link(file, tmp_path / "twin.conf")
    assert client("CONFIG", "SET", "masterauth", "secret") == "OK"
    assert (tmp_path / "twin.conf").read_text() == "timeout 100\nmasterauth secret\n"
    assert file.stat().st_mode & 0o777 == 0o660
    assert not list(tmp_path.glob("*tmp*"))


@pytest.mark.parametrize("in_place", [False, True])
def test_a_stalled_disk_holds_up_only_the_caller_and_a_crash_loses_nothing(new_server, build, file, in_place):
    file.write_text("databases 4\ntimeout 100\n")
    if in_place:
        os.link(file, file.with_name("twin.conf"))
    server = new_server("--engine-swap-every", 0, config_file=file)
    server.program = build / "suanpan-server-faulty"
    caller, other = server.start().client(), server.client()
    stall = server.dir.parent / "stalled-syncs"
    stall.touch()
    caller.send(b"CONFIG SET timeout 200\r\n")
    wait_until(lambda: any("timeout 200" in each.read_text() for each in file.parent.glob("*.conf*")),
               "the new text is written")
    assert other.info()["config_save_in_progress"] == "1"
    server.kill()
    stall.unlink()

    written = file.read_bytes()
    # The appended line is cut short; or it is whole, and the start of the file is half overwritten.
    for text, timeout in [(written[:-9], "100"),
                          (b"dat\0\0" + written[5:], "200")] if in_place else [(written, "100")]:
        file.write_bytes(text)
        client = server.start().client()
        assert (client.config("databases"), client.config("timeout")) == ("4", timeout)
        assert client("CONFIG", "SET", "timeout", 300) == "OK"
        assert file.read_text() == "databases 4\ntimeout 300\n"
        server.stop()


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_through_a_bind_mount(new_server, file, tmp_path, mode):
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount")
    inside = tmp_path / "inside.conf"
    inside.touch()
    file.write_text("# Mounted\nmasterauth a-long-password\n")
    server = new_server(config_file=inside)
    script = f'mount --bind -o {mode} {file} {inside} && exec "$@"'
    server.launcher = ["unshare", "-Urm", "sh", "-c", script, "-"]
    client = server.start().client()
    assert client("CONFIG", "SET", "masterauth", "short") == "OK"
    if mode == "rw":
        assert file.read_text() == "# Mounted\nmasterauth short\n"
    else:
        assert client.config("config-autosave") == "no"
        assert "Read-only" in str(client("CONFIG", "REWRITE"))
