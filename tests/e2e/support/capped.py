"""A server with little memory."""

import pytest

from .resp import Error


@pytest.fixture
def start_capped(new_server, pytestconfig):
    """start_capped(memory, *options) is a server that has that much memory, as if in a container.

    Linux does not enforce the limit on resident memory, so tests check `peak_bytes`. The limit on
    mappings, which jemalloc keeps when it frees, ends a server that would take the whole machine.
    """
    if pytestconfig.getoption("swap_engine"):
        pytest.skip("most of the memory would be the sanitizer's")

    def start(memory, *options):
        server = new_server(*options)
        server.launcher = ["prlimit", f"--rss={memory}", f"--data={2 * memory + 2 ** 30}"]
        return server.start()
    return start


def peak_bytes(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def is_refusal(reply, words):
    return isinstance(reply, Error) and words in reply.text
