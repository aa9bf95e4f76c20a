"""What a process holds, and how much processor time a run takes."""

import contextlib
import os
import time
from pathlib import Path

KB = 1024
# Memory that gives way to all other uses, by spilling.
ELASTIC = ["table_bytes", "cold_cache_bytes"]


def measure(node):
    process, info = Path(f"/proc/{node.server.process.pid}"), node.info()
    files = {}
    for path in node.server.dir.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            files[status.st_ino] = status.st_blocks * 512
    return {
        "resident_kb": int(info["used_memory_rss"]) // KB,
        "besides_rows_kb": (int(info["used_memory"]) - sum(int(info[name]) for name in ELASTIC)) // KB,
        "descriptors": len(os.listdir(process / "fd")),
        "threads": len(os.listdir(process / "task")),
        "mappings": (process / "maps").read_text().count("\n"),
        "disk_kb": sum(files.values()) // KB,
    }


class Pace:
    """Keeps the test and its servers together to a share of one core."""

    def __init__(self, servers, share):
        self._servers, self._share = servers, share
        self._start = time.monotonic() - self.cpu_seconds() / share

    def cpu_seconds(self):
        fields = [Path(f"/proc/{server.process.pid}/stat").read_text().split() for server in self._servers]
        ticks = sum(int(count) for line in fields for count in line[13:17])
        return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")

    def rest(self):
        time.sleep(min(max(self._start + self.cpu_seconds() / self._share - time.monotonic(), 0), 0.2))
