"""Prints docs/commands.md, from the COMMAND DOCS of a server that it starts: list_commands.py SERVER"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis

Entry = dict[str, Any]

INTRODUCTION = """\
# Commands

Every command, as `COMMAND DOCS` describes it, but for the `HELP` subcommands. `make docs` generates this
page. [compatibility.md](compatibility.md) tells where a command differs from Redis's.
"""

# The server's groups, in the page's order.
HEADINGS = {
    "generic": "Keys and tables",
    "string": "Strings",
    "hash": "Hashes",
    "list": "Lists",
    "set": "Sets",
    "sorted-set": "Sorted sets",
    "stream": "Streams",
    "bitmap": "Bitmaps",
    "hyperloglog": "HyperLogLog",
    "geo": "Geo",
    "transactions": "Transactions",
    "pubsub": "Pub/sub",
    "scripting": "Scripts and functions",
    "connection": "Connections",
    "server": "The server",
    "cluster": "Clusters",
}


def ask_server(program: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "socket"
        options = ["--port", "0", "--unixsocket", str(socket), "--dir", folder, "--turn-file", ""]
        with subprocess.Popen([program, *options, "--loglevel", "warning"], stdout=sys.stderr) as server:
            try:
                while server.poll() is None:
                    try:
                        connection = redis.UnixDomainSocketConnection(str(socket), decode_responses=True)
                        connection.send_command("COMMAND", "DOCS")
                        return list(connection.read_response())
                    except redis.ConnectionError:
                        time.sleep(0.01)
            finally:
                server.terminate()
    sys.exit(f"{program} did not start")


def as_map(flat: list[Any]) -> Entry:
    return dict(zip(flat[::2], flat[1::2]))


def commands(docs: list[Any]) -> Iterator[tuple[str, Entry]]:
    """Subcommands stand in for their parent, unless it also runs without one."""
    for name, flat in sorted(as_map(docs).items()):
        entry = as_map(flat)
        if "subcommands" not in entry or not arguments(entry).startswith("subcommand"):
            yield name.upper().replace("|", " "), entry
        yield from commands(entry.get("subcommands", []))


def arguments(entry: Entry) -> str:
    return " ".join(as_map(argument)["name"] for argument in entry.get("arguments", []))


def row(name: str, entry: Entry) -> str:
    syntax = f"{name} {arguments(entry)}".rstrip()
    cells = (cell.replace("|", r"\|") for cell in (f"`{syntax}`", entry["summary"].removesuffix(".")))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    rows: dict[str, list[str]] = {group: [] for group in HEADINGS}
    for name, entry in commands(ask_server(sys.argv[1])):
        if not name.endswith(" HELP"):
            rows[entry["group"]].append(row(name, entry))
    print(INTRODUCTION, end="")
    for group, heading in HEADINGS.items():
        print(f"\n## {heading}\n", "| Command | Does |", "|---|---|", *rows[group], sep="\n")


if __name__ == "__main__":
    main()
