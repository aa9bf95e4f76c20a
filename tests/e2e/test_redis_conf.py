"""Config files that were written for Redis or Valkey."""

import grp
import os
import pathlib
import re
import resource
import socket

import pytest

from support.resp import Error
from support.wait import PATIENCE_SECONDS, wait_until

DEBIAN_FILE = pathlib.Path("/etc/redis/redis.conf")


def without_effect(server):
    return [name for line in server.output.splitlines() if "no effect" in line
            for name in line.split(": ")[-1].split()]


def test_the_file_of_debian_starts_a_server_under_its_unit(new_server, tmp_path, monkeypatch):
    if not os.access(DEBIAN_FILE, os.R_OK):
        pytest.skip(f"{DEBIAN_FILE} cannot be read")
    text = re.sub(r"(?m)^(pidfile|logfile|dir) .*", r'\1 ""', DEBIAN_FILE.read_text())
    (tmp_path / "redis.conf").write_text(text)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(PATIENCE_SECONDS)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        server = new_server("--supervised", "systemd", config_file=tmp_path / "redis.conf").start()
        while (state := systemd.recv(100)) != b"READY=1":
            assert state.startswith(b"EXTEND_TIMEOUT_USEC=")
    client = server.client()
    assert client.info()["process_id"] == str(server.process.pid)
    assert {"hz", "rdbcompression", "jemalloc-bg-thread"} < set(without_effect(server))
    assert "appendonly is no" in server.output
    assert client.config("save") == "3600 1 300 100 60 10000"
    assert client("CONFIG", "SET", "timeout", 300) == "OK"
    assert (tmp_path / "redis.conf").read_text() == text.replace("\ntimeout 0\n", "\ntimeout 300\n")


def test_a_file_that_redis_has_rewritten_gives_the_same_users(new_process, start_server, tmp_path):
    file = tmp_path / "redis.conf"
    file.write_text("requirepass first\nbind 127.0.0.1\n")
    redis = new_process("redis-server", [], file).start()
    redis.client().load([("AUTH", "first"),
                         ("CONFIG", "SET", "hz", 20, "appendonly", "no", "maxmemory", "1gb"),
                         ("ACL", "SETUSER", "bob", "on", ">second", "%R~a*", "+@read", "-keys", "(+set ~b)"),
                         ("CONFIG", "REWRITE")])
    redis.stop()
    server = start_server(config_file=file)
    assert without_effect(server) == ["hz"]
    replies = server.client().pipeline(line.split() for line in [
        "PING", "AUTH first", "AUTH bob second", "GET a1", "SET b 1", "SET a1 1", "KEYS *"])
    assert [getattr(reply, "code", reply) for reply in replies] == [
        "NOAUTH", "OK", "OK", None, "OK", "NOPERM", "NOPERM"]


@pytest.mark.parametrize("line, reason", [
    ("loadmodule /usr/lib/redis/rejson.so", "no modules"), ("replica-read-only no", "yes"),
    ("syslog-enabled yes", "logfile"), ("shutdown-on-sigterm nosave now", "SHUTDOWN"),
    ("supervised upstart", "systemd")])
def test_what_cannot_be_honoured_stops_the_start(new_server, tmp_path, line, reason):
    (tmp_path / "redis.conf").write_text(f"hz 10\n{line}\n")
    output = new_server(config_file=tmp_path / "redis.conf").fail_to_start()
    assert "redis.conf, line 2: " + line.split()[0] in output and reason in output


def test_config_set_treats_them_alike(server, client):
    assert client("CONFIG", "GET", "hz") == []
    assert client("CONFIG", "SET", "hz", 100, "syslog-enabled", "no") == "OK"
    assert (client.config("hz"), without_effect(server)) == ("100", ["hz", "syslog-enabled"])
    assert "cannot be honoured" in str(client("CONFIG", "SET", "syslog-enabled", "yes"))


def test_debug_can_be_turned_off_and_the_socket_given_to_a_group(start_server, tmp_path):
    group = grp.getgrgid(max([os.getegid(), *os.getgroups()]) if os.geteuid() else 1)
    client = start_server("--enable-debug-command", "no", "--unixsocket", tmp_path / "s",
                          "--unixsocketgroup", group.gr_name).client()
    assert "enable-debug-command" in str(client("DEBUG", "SLEEP", 0))
    assert (tmp_path / "s").stat().st_gid == group.gr_gid
    assert start_server("--enable-debug-command", "local").client()("DEBUG", "SLEEP", 0) == "OK"


def test_without_the_log_writes_stop_while_snapshots_fail(start_server):
    server = start_server("--appendonly", "no")
    client = server.client()
    assert client("INCR", "a") == 1
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert isinstance(client("SAVE"), Error)
    wait_until(lambda: isinstance(client("DEL", "absent"), Error), "writes are refused")
    assert (client("INCR", "a").code, client("GET", "a")) == ("MISCONF", b"1")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert client("CONFIG", "SET", "stop-writes-on-bgsave-error", "no") == "OK"
    assert client("INCR", "a") == 2
    assert client.pipeline([("CONFIG", "SET", "stop-writes-on-bgsave-error", "yes"), ("SAVE",)]) == [
        "OK", "OK"]
    wait_until(lambda: client("INCR", "a") == 3, "writes are taken again")
