"""Measures Suanpan beside Redis and Valkey. docs/benchmarks.md gives the method."""

import argparse
import datetime
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import chart, report
from bench.harness import Harness
from bench.programs import BUILD, REDIS, ROOT, SUANPAN, VALKEY, Program, describe_machine, find_peers
from bench.results import Results
from bench.suites import (cluster, cold, collections, commands, conditions, durability, memory, migration,
                          operations, queries, replication, scale, scripts, speed, streams, threads, tool,
                          waste)

DOCS = ROOT / "docs"
LEAST_ROWS = 1000
# A power of two, so that a peer's hash table is as full as it would be with all the rows.
PEER_ROWS_DIVISOR = 8


@dataclass(frozen=True)
class Suite:
    run: Callable[[Harness], None]
    rows: int
    rounds: int = 5
    seconds: float = 1
    has_peers: bool = True
    page: str = "benchmarks.md"


SUITES = {
    "memory": Suite(memory.run, 20_000_000),
    "waste": Suite(waste.run, 1_000_000, rounds=3),
    "speed": Suite(speed.run, 10_000_000),
    "commands": Suite(commands.run, 500_000, rounds=3, seconds=0.03, page="benchmarks-commands.md"),
    "conditions": Suite(conditions.run, 1_000_000, rounds=3, seconds=0.06),
    "threads": Suite(threads.run, 2_000_000, rounds=3, seconds=0.4),
    "durability": Suite(durability.run, 5_000_000, rounds=3, seconds=2),
    "cold": Suite(cold.run, 100_000_000, rounds=3),
    "scale": Suite(scale.run, scale.ROWS, rounds=3, seconds=2, has_peers=False),
    "collections": Suite(collections.run, 5_000_000, seconds=0.2),
    "streams": Suite(streams.run, 2_000_000, seconds=0.3),
    "scripts": Suite(scripts.run, 1_000_000, seconds=0.5),
    "migration": Suite(migration.run, 3_000_000, rounds=3, seconds=0.5),
    "tool": Suite(tool.run, 1_000_000, rounds=1),
    "queries": Suite(queries.run, 20_000_000, rounds=3, seconds=0.4),
    "operations": Suite(operations.run, 5_000_000, rounds=3, seconds=0.5),
    "replication": Suite(replication.run, 20_000_000, rounds=3, seconds=0.5),
    "cluster": Suite(cluster.run, 20_000_000, rounds=3),
}


def suite_name(text: str) -> str:
    if text not in SUITES:
        raise argparse.ArgumentTypeError(f"the suites are {', '.join(SUITES)}")
    return text


def at_least(least: float, convert: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= convert(text) < 2**32:
            raise argparse.ArgumentTypeError(f"must be at least {least} and below 2^32")
        return convert(text)
    return number


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error))


def executable(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", type=suite_name, metavar="SUITE",
        help=f"any of {', '.join(SUITES)} (memory and speed; with --publish, none)")
    add("--only", type=pattern, default="", metavar="REGEX", help="only the rows whose names match")
    add("--alone", action="store_true", help="Suanpan without the peers")
    add("--rows", type=at_least(LEAST_ROWS, int), help="rows, keys or members (each suite has a default)")
    add("--peer-rows", type=at_least(LEAST_ROWS, int), help="for the memory suite (an eighth of --rows)")
    add("--rounds", type=at_least(1, int), help="runs on each server, of which the median counts")
    add("--seconds", type=at_least(0.01, float), help="the length of a run")
    add("--publish", action="store_true", help="write all saved results into docs/")
    add("--results", type=Path, default=BUILD / "results", metavar="DIR", help="for JSON and charts")
    add("--scratch", type=Path, default=BUILD, metavar="DIR", help="for the servers' files")
    add("--data", type=Path, default=ROOT.parent / "shared" / "data", metavar="DIR",
        help="holds the real sets")
    add("--suanpan", type=Path, default=BUILD / "suanpan-server", metavar="FILE")
    add("--redis", type=executable, default=os.environ.get("BENCH_REDIS"), metavar="FILE",
        help="or $BENCH_REDIS")
    add("--valkey", type=executable, default=os.environ.get("BENCH_VALKEY"), metavar="FILE",
        help="or $BENCH_VALKEY")
    arguments = parser.parse_args()

    arguments.suites = arguments.suites or ([] if arguments.publish else ["memory", "speed"])
    arguments.partial = arguments.alone or bool(arguments.only.pattern)
    if arguments.publish and arguments.partial:
        parser.error("--publish takes whole suites, so not --only or --alone")
    if arguments.peer_rows and "memory" not in arguments.suites:
        parser.error("--peer-rows applies only to the memory suite")
    if (arguments.rounds or arguments.seconds) and set(arguments.suites) <= {"memory"}:
        parser.error("--rounds and --seconds do not apply to the memory suite")
    return arguments


def find_programs(arguments: argparse.Namespace) -> list[Program]:
    for path in (arguments.suanpan, BUILD / "suanpan-load"):
        if not os.access(path, os.X_OK):
            sys.exit(f"{path} is not a program: run make first")
    alone = arguments.alone or not any(SUITES[name].has_peers for name in arguments.suites)
    peers = [] if alone else find_peers({REDIS: arguments.redis, VALKEY: arguments.valkey})
    if not peers and not alone:
        sys.exit("No peer was found: install redis-server, or pass --redis, --valkey or --alone")
    return [Program(SUANPAN, arguments.suanpan.absolute()), *peers]


def repeating_command(name: str, arguments: argparse.Namespace) -> str:
    """What gives the same run on another machine, so without this one's paths."""
    words = [name]
    for option in ("rows", "peer_rows", "rounds", "seconds"):
        if value := getattr(arguments, option):
            words += [f"--{option.replace('_', '-')}", str(value)]
    words += ["--only", arguments.only.pattern] if arguments.only.pattern else []
    words += ["--alone"] if arguments.alone else []
    return f"python3 -m bench {shlex.join(words)}"


def run_suite(name: str, arguments: argparse.Namespace, programs: list[Program], cores: list[int]) -> Results:
    suite = SUITES[name]
    rows = arguments.rows or suite.rows
    programs = programs if suite.has_peers else programs[:1]
    results = Results(name, datetime.date.today().isoformat(), describe_machine(),
                      {program.name: program.describe() for program in programs},
                      repeating_command(name, arguments))
    path = arguments.results / ("partial" if arguments.partial else "") / f"{name}.json"
    suite.run(Harness(programs, BUILD / "suanpan-load", arguments.scratch.absolute(), arguments.data,
                      server_core=cores[-1], load_core=cores[0], only=arguments.only, rows=rows,
                      peer_rows=arguments.peer_rows or max(rows // PEER_ROWS_DIVISOR, LEAST_ROWS),
                      rounds=arguments.rounds or suite.rounds, seconds=arguments.seconds or suite.seconds,
                      results=results))
    if results.rows:
        results.save(path)
        print(f"\n## {name.capitalize()}\n\n{report.markdown(results)}\n", flush=True)
        chart.draw(results, path.with_suffix(".svg"))
        print(f"Saved {path} and its chart", file=sys.stderr)
    return results


def run_suites(arguments: argparse.Namespace) -> bool:
    """Returns whether every workload ran."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("The benchmark needs two cores: one for the server and one for the load")
    programs = find_programs(arguments)
    os.sched_setaffinity(0, cores[:-1])
    rows = [row for name in arguments.suites for row in run_suite(name, arguments, programs, cores).rows]
    if not rows:
        sys.exit(f"No row that can run matches '{arguments.only.pattern}'")
    return not any(row.failures for row in rows)


def publish(folder: Path) -> None:
    paths = [path for name in SUITES if (path := folder / f"{name}.json").exists()]
    if not paths:
        sys.exit(f"{folder} holds no results: run a suite first")
    for results in map(Results.load, paths):
        image = f"charts/{results.suite}.svg"
        chart.draw(results, DOCS / image)
        text = f"{report.markdown(results)}\n\n![Chart of the {results.suite} results]({image})"
        report.replace_section(DOCS / SUITES[results.suite].page, results.suite, text)
        print(f"Published {results.suite}, measured on {results.date}", file=sys.stderr)


def main() -> int:
    # As an exception, so that the servers are stopped and their files removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = parse_arguments()
    try:
        succeeded = run_suites(arguments) if arguments.suites else True
    except KeyboardInterrupt:
        sys.exit("Interrupted")
    if arguments.publish:
        publish(arguments.results)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
