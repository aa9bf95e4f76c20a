"""Passwords, and who can connect without one."""

import subprocess

import pytest

from support.resp import Error, encode
from support.wait import PATIENCE_SECONDS

NOAUTH = Error("NOAUTH Authentication required.")
WRONGPASS = Error("WRONGPASS invalid username-password pair or user is disabled.")
PASSWORD = "open-sesame"


@pytest.fixture
def guarded(start_server):
    return start_server("--requirepass", PASSWORD)


def test_nothing_works_before_the_password_is_given(guarded):
    client = guarded.client()
    for command in ["PING", "GET a", "SET a 1", "INFO", "CONFIG GET requirepass", "SHUTDOWN", "TABLE LIST"]:
        assert client(*command.split()) == NOAUTH
    for wrong in ["", PASSWORD[:-1], PASSWORD + "!", PASSWORD + "\0", PASSWORD.upper()]:
        assert client("AUTH", wrong) == WRONGPASS
    assert client("AUTH", "somebody", PASSWORD) == WRONGPASS

    assert client.pipeline([("INCR", "a"), ("AUTH", PASSWORD), ("INCR", "a")]) == [NOAUTH, "OK", 1]
    assert guarded.client()("GET", "a") == NOAUTH
    assert PASSWORD not in guarded.output


def test_a_wrong_password_does_not_log_out_but_reset_does(guarded):
    client = guarded.client()
    replies = [client(*line.split())
               for line in [f"AUTH default {PASSWORD}", "AUTH wrong", "PING", "RESET", "PING", "QUIT"]]
    assert replies == ["OK", WRONGPASS, "PONG", "RESET", NOAUTH, "OK"]


def test_hello_can_log_in(guarded):
    client = guarded.client()
    assert client("HELLO", 3).code == "NOAUTH"
    assert client("HELLO", 3, "AUTH", "default", "wrong") == WRONGPASS
    assert client("HELLO", 3, "AUTH", "default", PASSWORD, "SETNAME", "me")[b"proto"] == 3
    assert client("CLIENT", "GETNAME") == b"me"


@pytest.mark.parametrize("request_, complaint", [
    (b"*11\r\n", b"unauthenticated multibulk length"),
    (b"*1\r\n$16385\r\n", b"unauthenticated bulk length"),
])
def test_a_stranger_cannot_send_a_large_request(guarded, request_, complaint):
    client = guarded.client()
    client.send(request_)
    assert client.read_to_end() == b"-ERR Protocol error: " + complaint + b"\r\n"


def test_a_large_request_may_follow_auth_in_the_same_packet(guarded):
    client = guarded.client()
    client.send(encode("AUTH", PASSWORD) + encode("DEL", *range(20)) + encode("SET", "big", "x" * 20_000))
    assert [client.read() for _ in range(3)] == ["OK", 0, "OK"]


def test_the_password_can_be_set_changed_and_removed_live(server, client):
    assert client("CONFIG", "SET", "requirepass", "first") == "OK"
    assert server.client()("PING") == NOAUTH
    assert client("CONFIG", "SET", "requirepass", "second") == "OK"
    assert server.client().pipeline([("AUTH", "first"), ("AUTH", "second")]) == [WRONGPASS, "OK"]
    assert client("CONFIG", "SET", "requirepass", "") == "OK"
    assert server.client()("PING") == "PONG"


# The server runs in a network namespace of its own, whose only interface has a second, non-loopback address.
OUTSIDE_ADDRESS = "192.0.2.1"
IN_NEW_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c",
                  f'ip link set lo up && ip address add {OUTSIDE_ADDRESS}/32 dev lo && exec "$@"', "sh"]


@pytest.fixture
def start_isolated(new_server, tmp_path):
    trial = subprocess.run([*IN_NEW_NETWORK, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"cannot make a network namespace: {trial.stderr}")

    def start(*options):
        server = new_server("--unixsocket", tmp_path / "s", *options)
        server.launcher = IN_NEW_NETWORK
        server.address = str(tmp_path / "s")
        return server.start()
    return start


def ask(server, address, *command):
    """What redis-cli prints inside the server's namespace."""
    inside = ["nsenter", "--target", str(server.process.pid), "--user", "--net", "--preserve-credentials"]
    return subprocess.run([*inside, "redis-cli", "-h", address, "-p", str(server.port), *command], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE_SECONDS).stdout


def test_by_default_only_loopback_is_bound(start_isolated):
    server = start_isolated()
    assert ask(server, "127.0.0.1", "PING") == "PONG\n"
    assert "Connection refused" in ask(server, OUTSIDE_ADDRESS, "PING")


def test_a_remote_client_is_denied_until_there_is_a_password(start_isolated):
    server = start_isolated("--bind", "0.0.0.0")
    assert "DENIED" in ask(server, OUTSIDE_ADDRESS, "INCR", "c:1")
    assert ask(server, "127.0.0.1", "INCR", "c:1") == "1\n"

    assert server.client()("CONFIG", "SET", "requirepass", PASSWORD) == "OK"

    assert "NOAUTH" in ask(server, OUTSIDE_ADDRESS, "INCR", "c:1")
    assert ask(server, OUTSIDE_ADDRESS, "--no-auth-warning", "-a", PASSWORD, "INCR", "c:1") == "2\n"


def test_protected_mode_can_be_turned_off(start_isolated):
    server = start_isolated("--bind", "127.0.0.1", OUTSIDE_ADDRESS, "--protected-mode", "no")
    assert ask(server, OUTSIDE_ADDRESS, "PING") == "PONG\n"
