"""Scripts, functions, and a server that is busy with one."""

from .resp import Error, encode
from .wait import wait_until


def library(name, **bodies):
    """Code that registers each body as a function. A name that starts with `read` has the flag no-writes."""
    return f"#!lua name={name}\n" + "".join(
        f"redis.register_function{{function_name='{function}', callback=function(KEYS, ARGV) {body} end, "
        f"flags={{{repr('no-writes') if function.startswith('read') else ''}}}}}\n"
        for function, body in bodies.items())


def is_error(reply, words):
    return isinstance(reply, Error) and words in reply.text


def wait_until_busy(client):
    wait_until(lambda: is_error(client("PING"), "BUSY"), "the server is busy")


def start_endless(server, *command):
    """Returns the script's connection, and another that has been told BUSY."""
    runner, other = server.client(), server.client()
    assert other("CONFIG", "SET", "busy-reply-threshold", 5) == "OK"
    runner.send(encode(*command))
    wait_until_busy(other)
    return runner, other
