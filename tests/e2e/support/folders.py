"""What the tests of backup, restore, check and log share."""

import collections
import itertools
import shutil

import pytest

from .runner import Runner
from .wait import now_ms, wait_past, wait_until

SMALL_SEGMENTS = ("--log-segment-size", "64kb")
Line = collections.namedtuple("Line", "position time database mark kind rest")


def strings(client):
    keys = sorted(set(client.scan("COUNT", 1000)))
    return dict(zip(keys, client.load(("GET", key) for key in keys)))


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def segments(folder):
    return sorted(folder.glob("log-*"))


def snapshots(folder):
    return sorted(folder.glob("snapshot-*.snap"))


def position(client):
    return int(client.info("persistence")["log_position"])


def pass_a_moment(client):
    """A Unix time in milliseconds, after all that has been written and before all that will be."""
    moment = now_ms(client) + 1
    wait_past(client, moment)
    return moment


def fill_segments(server, count):
    """Writes until the log has rolled that many times. The server needs SMALL_SEGMENTS."""
    def newest():
        return int(segments(server.dir)[-1].name[len("log-"):].split(".")[0])

    client, goal = server.client(), newest() + count
    wait_until(lambda: client("SET", f"filler:{position(client)}", "x" * 33_000) and newest() >= goal,
               "the log has rolled")


def flip(file, offset, mask=0x10):
    with file.open("r+b") as stream:
        stream.seek(offset)
        byte = stream.read(1)[0]
        stream.seek(offset)
        stream.write(bytes([byte ^ mask]))


class Operator(Runner):
    """Runs the tool, and starts servers on the folders that it makes."""

    def __init__(self, run_tool, new_server, folder):
        self.run = run_tool
        self._new_server = new_server
        self._paths = (folder / f"folder-{number}" for number in itertools.count())

    def new_path(self):
        return next(self._paths)

    def copy(self, folder):
        return shutil.copytree(folder, self.new_path())

    def log(self, folder, *options):
        lines = [(line + " ").split(" ", 5) for line in self.succeed("log", folder, *options).splitlines()]
        return [Line(int(at), *middle, rest.rstrip(" ")) for at, *middle, rest in lines]

    def serve(self, *command):
        """A server on the folder that a command makes, which is given as its last argument."""
        server = self._new_server()
        self.said = self.succeed(*command, server.dir)
        return server.start()

    def restored(self, source, *options):
        """The strings in a restored folder."""
        server = self.serve("restore", *options, source)
        held = strings(server.client())
        server.stop()
        return held

    def refused_restore(self, source, *options):
        path = self.new_path()
        message = self.refusal("restore", source, path, *options)
        assert not list(path.parent.glob(f"{path.name}*"))
        return message


@pytest.fixture
def operator(run_tool, new_server, tmp_path):
    return Operator(run_tool, new_server, tmp_path)
