"""Times one command on a data set that several share. bench/families.py lists the commands."""

import contextlib
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.generator import Generator, Options
from bench.harness import FAILURES, Harness, Outcome, explain
from bench.results import Sample
from bench.server import Server

PIPELINE = 64
CONNECTIONS = 50
MEMBER_IDS = 1_000_000
# In a command, this stands for what the server at hand gives as the DUMP of the data set's first key.
PAYLOAD = "<payload>"


@dataclass(frozen=True)
class Case:
    """A read runs for a time. A write runs for a count, so that all servers keep the same data."""
    command: str
    name: str = ""  # if not its words in capitals
    work: int = 1  # about how many plain commands its job is worth, by which its runs are shortened
    writes: bool = False
    once: bool = False  # it may meet no key twice
    allows_nil: bool = False
    listeners: tuple[str, ...] = ()  # what other connections have sent, which then only read

    @property
    def label(self) -> str:
        return self.name or " ".join(word for word in self.command.split() if word.isupper())


@dataclass(frozen=True)
class Group:
    """A data set, and its cases in order: each finds what the writes before it have left."""
    name: str
    keys: int
    load: tuple[str, ...]
    cases: tuple[Case, ...]
    load_passes: int = 1
    setup: tuple[tuple[str, ...], ...] = ()  # commands that are sent once


def data_options(group: Group) -> Options:
    return "--rows", group.keys, "--ids", max(group.keys, MEMBER_IDS)


def load(harness: Harness, server: Server, group: Group) -> None:
    for words in group.setup:
        server.call(*words)
    for command in group.load:
        harness.send(server, command, ("--load", *data_options(group), "--pipeline", PIPELINE * 4,
                                       "--requests", group.keys * group.load_passes))


@contextlib.contextmanager
def listening(server: Server, command: str) -> Iterator[None]:
    def drain() -> None:
        room = bytearray(1 << 20)
        while connection.recv_into(room):
            pass

    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{command}\r\n".encode())
        connection.recv(1)
        reader = threading.Thread(target=drain)
        reader.start()
        try:
            yield
        finally:
            connection.shutdown(socket.SHUT_RDWR)
            reader.join()


class Trial(contextlib.ExitStack):
    """The runs of one case."""

    def __init__(self, harness: Harness, group: Group, case: Case) -> None:
        super().__init__()
        self.harness, self.group, self.case = harness, group, case
        self.commands = case.command.count(" ; ") + 1  # in a request
        self.generators: dict[str, Generator] = {}
        self.sent: Counter[str] = Counter()
        total = max(harness.rows // 4 // case.work, PIPELINE * harness.rounds)
        self.each_round = max((min(total, group.keys) if case.once else total) // harness.rounds, 1)

    def first_key(self, server: Server) -> str:
        """Has the server say what the generator calls it."""
        key = self.group.load[0].split()[1]
        self.harness.send(server, f"SET first {key}", ("--load", *data_options(self.group), "--requests", 1))
        return str(server.call("GETDEL", "first").decode())

    def generator(self, server: Server) -> Generator:
        case, command = self.case, self.case.command
        owner = server.name if PAYLOAD in command else ""
        if owner not in self.generators:
            if owner:
                path = server.output.with_name("payload")
                path.write_bytes(server.call("DUMP", self.first_key(server)))
                command = command.replace(PAYLOAD, f"{{file:{path}}}")
            cycle = self.each_round * self.harness.rounds
            length = (("--ahead", cycle, "--requests", self.each_round) if case.writes else
                      ("--ahead", max(cycle, self.group.keys), "--seconds", self.harness.seconds))
            self.generators[owner] = self.enter_context(self.harness.generator(
                command, *data_options(self.group), *length, *["--allow-nil"] * case.allows_nil,
                "--connections", min(max(4 * CONNECTIONS // case.work, 2), CONNECTIONS),
                "--pipeline", PIPELINE // self.commands))
        return self.generators[owner]

    def run(self, server: Server) -> Sample:
        start = [f"--from={self.sent[server.name]}"] if self.case.writes else []
        self.sent[server.name] += self.each_round
        with contextlib.ExitStack() as listeners:
            for command in self.case.listeners:
                listeners.enter_context(listening(server, command))
            sample = self.generator(server).run(server, *start)
        sample["per_second"] *= self.commands
        sample["cpu_ns"] /= self.commands
        return sample

    def run_untimed(self, server: Server) -> None:
        try:
            for _ in range(self.harness.rounds):
                self.run(server)
        except FAILURES as error:
            server.failure = explain(error, server)


def measure(harness: Harness, group: Group, wants: Callable[[Case], bool]) -> Iterator[tuple[Case, Outcome]]:
    wanted = [case for case in group.cases if wants(case)]
    if not wanted:
        return
    with harness.servers(lambda server: load(harness, server, group)) as servers:
        for case in group.cases[:group.cases.index(wanted[-1]) + 1]:
            with Trial(harness, group, case) as trial:
                if case in wanted:
                    yield case, harness.alternate(servers, trial.run, quiet_seconds=0.004)
                elif case.writes:
                    for server in servers:
                        trial.run_untimed(server)
