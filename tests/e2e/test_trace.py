"""MONITOR and SLOWLOG."""

import re

from support.waiting import client_fields

WITH_PASSWORDS = [("AUTH", "hunter2"), ("AUTH", "user", "hunter2"), ("HELLO", 9, "AUTH", "user", "hunter2"),
                  ("CONFIG", "SET", "requirepass", "hunter2", "odd")]


def test_monitor_shows_commands_in_order_and_without_passwords(server, client):
    monitor = server.client()
    assert monitor("MONITOR") == "OK"
    client.pipeline([*WITH_PASSWORDS, ("NOSUCH",), ("MULTI",), ("SET", "k", b'"\r\n\xff'), ("EXEC",)])
    lines = [re.fullmatch(r"\d+\.\d{6} \[0 [\d.:]+\] (.*)", monitor.read())[1] for _ in range(6)]
    assert lines == ['"AUTH" "(redacted)"', '"AUTH" "(redacted)" "(redacted)"',
                     '"HELLO" "9" "AUTH" "(redacted)" "(redacted)"', '"MULTI"', r'"SET" "k" "\"\r\n\xff"',
                     '"EXEC"']
    assert sorted(fields["flags"] for fields in client_fields(client)) == ["N", "O"]
    assert monitor("GET", "k").code == "ERR"
    assert monitor.pipeline([("RESET",), ("EXISTS", "k"), ("PING",)]) == ["RESET", 1, "PONG"]


def test_a_threshold_of_zero_logs_each_command_as_redis_does(server, oracle):
    def logged(client):
        client.pipeline([("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 6), ("PING",),
                         ("INCR", "a"), ("INCR", "b"), ("DEL", *range(40)), ("ECHO", "x" * 200),
                         ("MULTI",), ("GET", "a"), ("EXEC",)])
        return [entry[3] for entry in client("SLOWLOG", "GET", -1)]

    assert logged(server.client()) == logged(oracle.client())


def test_the_slow_log_names_the_slow_command_and_its_client(start_server):
    client = start_server("--slowlog-log-slower-than", 20_000).client()
    client.load([("CLIENT", "SETNAME", "sleeper"), ("DEBUG", "SLEEP", 0.03)])
    _, _, duration, arguments, address, name = client("SLOWLOG", "GET", 1)[0]
    assert duration >= 30_000
    assert (arguments, name) == ([b"DEBUG", b"SLEEP", b"0.03"], b"sleeper")
    assert b" addr=%b " % address in client("CLIENT", "INFO")
    client.load([("CONFIG", "SET", "slowlog-log-slower-than", -1), ("SLOWLOG", "RESET"),
                 ("DEBUG", "SLEEP", 0.03)])
    assert client("SLOWLOG", "LEN") == 0


def test_the_slow_log_holds_no_password(start_server):
    client = start_server("--slowlog-log-slower-than", 0).client()
    client.pipeline(WITH_PASSWORDS)
    entries = client("SLOWLOG", "GET", len(WITH_PASSWORDS))
    assert all(b"(redacted)" in entry[3] for entry in entries)
    assert "hunter2" not in repr(entries)
