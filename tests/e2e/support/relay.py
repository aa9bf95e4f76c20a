"""A TCP relay on loopback, which a test can cut, hold up, or have spoil a byte."""

import contextlib
import socket
import threading
import time

import pytest

from .server import HOST


class Relay:
    """Clients of `port` reach `target`. Counts and faults apply to what the target sends."""

    def __init__(self, target):
        self.target = target
        self.host = HOST
        self.delay_seconds = 0
        self.passed_bytes = 0
        self.cut_at = None  # a value of passed_bytes
        self.spoil_at = None
        self._open = True
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = []
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with contextlib.suppress(OSError, IndexError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def block(self):
        """Cuts, and lets nobody through until `unblock`."""
        self._open = False
        self.cut()

    def unblock(self):
        self._open = True

    def hold(self):
        """Keeps the connections, but passes nothing on until `release`."""
        self._flowing.clear()

    def release(self):
        self._flowing.set()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.block()
        self.release()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self.target.address) as far:
            self._sockets += [near, far]
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._open:
                upward = threading.Thread(target=self._pump, args=(near, far, lambda data: data), daemon=True)
                upward.start()
                self._pump(far, near, self._meddle)
                upward.join()

    def _pump(self, source, sink, treat):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(treat(data))
                if self.cut_at is not None and self.passed_bytes >= self.cut_at and treat == self._meddle:
                    self.cut_at = None
                    self.block()
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _meddle(self, data):
        time.sleep(self.delay_seconds)
        data = bytearray(data if self.cut_at is None else data[:self.cut_at - self.passed_bytes])
        if self.spoil_at is not None and self.spoil_at < self.passed_bytes + len(data):
            data[self.spoil_at - self.passed_bytes] ^= 0x10
            self.spoil_at = None
        self.passed_bytes += len(data)
        return data


@pytest.fixture
def relay_to():
    """relay_to(server) is a new Relay."""
    with contextlib.ExitStack() as relays:
        yield lambda server: relays.enter_context(contextlib.closing(Relay(server)))
