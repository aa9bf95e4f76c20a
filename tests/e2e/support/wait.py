"""Waiting for a condition rather than for the clock."""

import time

PATIENCE_SECONDS = 60


def wait_until(condition, what):
    """Returns the first true value of condition(). `what` completes "gave up waiting until ..."."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def now_ms(client):
    seconds, microseconds = client("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def wait_past(client, deadline_ms):
    wait_until(lambda: now_ms(client) > deadline_ms, "the server's clock passes the deadline")
