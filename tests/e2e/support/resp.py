"""A RESP2 and RESP3 client that keeps the type of every reply, so that equal replies were equal bytes.

    +OK  str         $3 bytes    :1  int     *2  list    %2  dict    -ERR  Error (returned, not raised)
    $-1  None        *-1 NULL_ARRAY          _   NULL    the other RESP3 types: Typed(mark, value)
"""

import socket
from dataclasses import dataclass

from .wait import PATIENCE_SECONDS


@dataclass(frozen=True)
class Error:
    text: str

    @property
    def code(self):
        return self.text.split()[0]


@dataclass(frozen=True)
class Typed:
    """A reply that has no Python type of its own, with the character that marks it on the wire."""
    mark: str
    value: object


INT64_MIN, INT64_MAX = -2 ** 63, 2 ** 63 - 1

NULL = Typed("_", None)
NULL_ARRAY = Typed("*", None)


def to_bytes(argument):
    return argument if isinstance(argument, bytes) else str(argument).encode()


def encode(*command):
    arguments = [to_bytes(argument) for argument in command]
    return b"*%d\r\n" % len(arguments) + b"".join([b"$%d\r\n%b\r\n" % (len(a), a) for a in arguments])


def as_dict(reply):
    """A map in either protocol: RESP2 sends it as a flat array."""
    assert isinstance(reply, (dict, list)), f"expected a map, got {reply!r}"
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def _integer(text):
    value = int(text)
    assert b"%d" % value == text, f"{text!r} is not a canonical integer"
    return value


class Client:
    """One connection, to a (host, port) or the path of a Unix socket. Call it: client("GET", "key")."""

    def __init__(self, address, wrap=None):
        self.socket = socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise
        if isinstance(address, tuple):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if wrap:
            self.socket = wrap(self.socket)
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __call__(self, *command):
        self.send(encode(*command))
        return self.read()

    def close(self):
        self._input.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def pipeline(self, commands):
        """Writes all the commands before reading any reply."""
        requests = [encode(*command) for command in commands]
        self.send(b"".join(requests))
        return [self.read() for _ in requests]

    def load(self, commands):
        """A pipeline in which no command may fail."""
        replies = self.pipeline(commands)
        errors = [reply for reply in replies if isinstance(reply, Error)]
        assert not errors, f"{len(errors)} commands failed, the first with {errors[0]}"
        return replies

    def read(self):
        line = self._input.readline()
        if not line:
            raise ConnectionResetError("the server closed the connection")
        assert line.endswith(b"\r\n"), f"unterminated reply {line!r}"
        mark, text = chr(line[0]), line[1:-2]
        match mark:
            case ":":
                return _integer(text)
            case "$":
                return None if text == b"-1" else self._read_bulk(text)
            case "+":
                return text.decode("latin-1")
            case "-":
                return Error(text.decode("latin-1"))
            case "*":
                return NULL_ARRAY if text == b"-1" else self._read_items(text)
            case "%":
                return self._read_map(text)
            case "~" | ">":
                return Typed(mark, self._read_items(text))
            case "=":
                return Typed(mark, self._read_bulk(text))
            case "_" | "," | "#" | "(":
                return Typed(mark, text or None)
        raise AssertionError(f"not a reply: {line!r}")

    def read_to_end(self):
        """Every byte until the server closes the connection."""
        chunks = []
        try:
            while chunk := self._input.read1(2 ** 20):
                chunks.append(chunk)
        except ConnectionResetError:
            pass  # Closing with unread input resets the connection.
        return b"".join(chunks)

    def info(self, *sections):
        """INFO as a dict of str."""
        reply = self("INFO", *sections)
        text = (reply.value[len("txt:"):] if isinstance(reply, Typed) else reply).decode()
        return dict(line.split(":", 1) for line in text.split("\r\n") if line and line[0] != "#")

    def config(self, name):
        return as_dict(self("CONFIG", "GET", name))[name.encode()].decode()

    def scan(self, *options, command=("SCAN",)):
        """Yields everything that a full iteration returns, repeats included."""
        cursor = b"0"
        while True:
            cursor, items = self(*command, cursor, *options)
            yield from items
            if cursor == b"0":
                return

    def _read_bulk(self, length):
        data = self._input.read(_integer(length))
        assert self._input.read(2) == b"\r\n", f"unterminated bulk string {data[:80]!r}"
        return data

    def _read_items(self, count):
        return [self.read() for _ in range(_integer(count))]

    def _read_map(self, count):
        pairs = [(self.read(), self.read()) for _ in range(_integer(count))]
        assert len(dict(pairs)) == len(pairs), f"a map repeats a key: {pairs!r}"
        return dict(pairs)
