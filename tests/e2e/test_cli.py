"""The operator's tool: its command line, and how it connects. Stand-ins play what a server rarely does."""

import os
import re
import socket
import threading

import pytest

from support.resp import encode
from support.server import reserve_port

EXPORT = ["export", "--csv", "n:*"]
EXPORTED = "id,value\n1,5\n"


def test_help_and_version(run_tool):
    assert re.fullmatch(r"suanpan \d+\.\d+\.\d+\n", run_tool("--version").stdout)
    overview = run_tool("--help")
    assert overview.returncode == 0 and "import" in overview.stdout and "export" in overview.stdout
    assert "--into PATTERN" in run_tool("import", "--help").stdout
    names = re.findall(r"^  ([a-z]+) ", overview.stdout, re.MULTILINE)
    assert {"import", "plan"} < set(names)
    for name in names:
        assert run_tool(name, "--help").stdout.startswith(f"Usage: suanpan {name} ")
        assert run_tool(name, "--version").stdout == run_tool("--version").stdout


@pytest.mark.parametrize("arguments, phrase", [
    ([], "name a subcommand"),
    (["dance"], 'no subcommand "dance"'),
    (["import", "a.csv"], "--into"),
    (["import", "a.csv", "--into", "a:*", "--into", "b:*"], "twice"),
    (["import", "a.csv", "--into", "*.{column}", "--type", "hash"], "names strings"),
    (["export", "n:*"], "--csv"),
    (["export", "--csv", "out.csv"], "needs a pattern"),
    ([*EXPORT, "m:*"], "one pattern"),
    ([*EXPORT, "--fast"], "--fast"),
    ([*EXPORT, "-p", "65536"], "port"),
    ([*EXPORT, "-n", "x"], "database"),
    ([*EXPORT, "-u", "http://localhost"], "rediss://"),
    ([*EXPORT, "-u", "redis://50%@localhost"], "%25"),
    ([*EXPORT, "--user", "ann"], "needs a password"),
])
def test_usage_errors(run_tool, tmp_path, arguments, phrase):
    result = run_tool("-s", tmp_path / "no.sock", *arguments)
    assert result.returncode == 2 and phrase in result.stderr and result.stdout == ""


def test_no_server(run_tool):
    with reserve_port() as reservation:
        host, port = reservation.getsockname()
        result = run_tool(*EXPORT, "-p", port)
    assert result.returncode == 1 and f"cannot connect to {host}:{port}" in result.stderr


def test_password_and_database(target, run_tool):
    target.client.load([("SELECT", 3), ("SET", "n:1", 5), ("CONFIG", "SET", "requirepass", "p@ss w/%")])
    host, port = target.server.address
    environment = {**os.environ, "REDISCLI_AUTH": "p@ss w/%"}

    assert target.succeed("-a", "p@ss w/%", *EXPORT, "-n", 3).stdout == EXPORTED
    assert target.succeed("-n3", *EXPORT, "--user", "default", env=environment).stdout == EXPORTED
    for login in ["", ":", "default:"]:
        assert run_tool(*EXPORT, "-u", f"redis://{login}p%40ss%20w%2F%25@{host}:{port}/3").stdout == EXPORTED

    assert "wants a password" in target.run(*EXPORT).stderr
    wrong = target.run(*EXPORT, "-a", "hunter2", env=environment)
    assert wrong.returncode == 1 and "WRONGPASS" in wrong.stderr and "hunter2" not in wrong.stderr
    assert "refused SELECT" in target.run(*EXPORT, "-n", 99, env=environment).stderr


def test_a_refused_write_says_what_is_left(oracle, run_tool):
    oracle.client().load([("ACL", "SETUSER", "ann", "on", ">secret", "~*", "+type")])
    result = run_tool("import", "-", "--into", "post:*", "-p", oracle.port, "--user", "ann", "-a", "secret",
                      input="id,likes\n1,2\n")
    assert result.returncode == 1
    assert 'cannot write the key "post:1": NOPERM' in result.stderr and "some rows may" in result.stderr


@pytest.fixture
def run_with_script(run_tool, tmp_path):
    """Runs the tool against a Unix socket that expects each (verb, raw reply) in turn, and then hangs up."""
    def run(script, *arguments):
        heard = []

        def serve():
            with listener.accept()[0] as peer, peer.makefile("rb") as requests:
                for _, reply in script:
                    word_count = int(requests.readline()[1:])
                    lines = [requests.readline() for _ in range(2 * word_count)]
                    heard.append(lines[1].decode().strip())
                    peer.sendall(reply)

        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(tmp_path / "s"))
            listener.listen()
            thread = threading.Thread(target=serve, daemon=True)
            thread.start()
            result = run_tool("-s", tmp_path / "s", *arguments)
            thread.join()
        assert heard == [verb for verb, _ in script]
        return result
    return run


def page(cursor, *keys):
    return "SCAN", b"*2\r\n$1\r\n%d\r\n" % cursor + encode(*keys)


def value(count):
    return "GET", b"$1\r\n%d\r\n" % count


def test_waits_while_the_server_loads(run_with_script):
    loading = ("PING", b"-LOADING Redis is loading the dataset in memory\r\n")
    result = run_with_script([loading, loading, ("PING", b"+PONG\r\n"), page(0, "n:1"), value(5)],
                             *EXPORT, "--type", "string")
    assert result.stdout == EXPORTED and result.stderr.count("waiting") == 1


def test_keys_that_a_scan_repeats_or_that_vanish(run_with_script):
    result = run_with_script([("PING", b"+PONG\r\n"), page(1, "n:3", "n:1", "n:2"), ("TYPE", b"+none\r\n"),
                              ("TYPE", b"+string\r\n"), value(4), ("GET", b"$-1\r\n"), page(2),
                              page(0, "n:1"), value(5)], *EXPORT)
    assert result.stdout == EXPORTED


def test_a_lost_connection_publishes_nothing(run_with_script, tmp_path):
    result = run_with_script([("PING", b"+PONG\r\n"), page(1, "n:1"), value(5)],
                             *EXPORT, "--type", "string", tmp_path / "out.csv")
    assert result.returncode == 1 and "lost the connection" in result.stderr
    assert list(tmp_path.glob("out.csv*")) == []
