"""A server process, Suanpan or Redis, with a port and a folder of its own."""

import re
import signal
import socket
import subprocess

from .resp import Client, Error
from .wait import PATIENCE_SECONDS, wait_until

HOST = "127.0.0.1"
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def assert_no_sanitizer_report(output):
    assert not SANITIZER_REPORT.search(output), f"a sanitizer reported:\n{output}"


def reserve_port():
    """A socket that is bound but never listens.

    While it is open the kernel gives its port to nobody else, yet a server can bind it with SO_REUSEADDR.
    So parallel tests never race for a port, even across a restart.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((HOST, 0))
    return reservation


class Server:
    """`options` and `config_file` may be changed between runs; the port and `dir` stay.

    `launcher` is a command, such as prlimit, that will exec the server. `address` is where clients go.
    """

    def __init__(self, program, folder, options, config_file=None):
        self.program = program
        self.launcher = []
        self.config_file = config_file
        self.dir = folder / "data"
        self.dir.mkdir(parents=True)
        self._reservation = reserve_port()
        self.host, self.port = self._reservation.getsockname()
        self.options = ["--port", self.port, "--dir", self.dir, *options]
        self.address = (self.host, self.port)
        self.process = None
        self._output_file = folder / "output.txt"
        self._clients = []

    @property
    def output(self):
        """What the latest run has written to stdout and stderr."""
        return self._output_file.read_text(errors="replace")

    def client(self, protocol=2):
        """A new connection, which is closed when the server stops."""
        client = Client(self.address)
        self._clients.append(client)
        if protocol != 2:
            assert client("HELLO", protocol)[b"proto"] == protocol
        return client

    def spawn(self):
        assert not self.process, "the server is already running"
        config = [self.config_file] if self.config_file else []
        arguments = [*self.launcher, self.program, *config, *self.options]
        with self._output_file.open("wb") as output:
            self.process = subprocess.Popen([str(argument) for argument in arguments], cwd=self.dir.parent,
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def start(self):
        """Returns once the server has recovered its data."""
        self.spawn()
        wait_until(self._is_ready, "the server is ready")
        return self

    def fail_to_start(self):
        """Expects the start to be refused, with an exit code rather than a crash. Returns the output."""
        self.spawn()
        code = self.wait()
        assert code > 0, f"expected a refusal, got exit code {code}:\n{self.output}"
        return self.output

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.wait()
        expected = -how if how == signal.SIGKILL else 0
        assert code == expected, f"exit code {code} after {how.name}:\n{self.output}"

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, kill=False):
        self.stop(signal.SIGKILL if kill else signal.SIGTERM)
        return self.start()

    def wait(self):
        """Waits for the process to end, and returns its exit code."""
        process, self.process = self.process, None
        try:
            code = process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
            process.wait()
            while self._clients:
                self._clients.pop().close()
        assert_no_sanitizer_report(self.output)
        return code

    def close(self):
        with self._reservation:
            if self.process:
                self.stop()

    def _is_ready(self):
        if self.process.poll() is not None:
            raise AssertionError(f"the server did not start (exit code {self.wait()}):\n{self.output}")
        try:
            with Client(self.address) as client:
                reply = client("PING")
        except (ConnectionRefusedError, FileNotFoundError):
            return False
        return not (isinstance(reply, Error) and reply.code == "LOADING")
