"""Runs fuzz targets one after another, and tells how far each came.

    make fuzz ARGS='--seconds 60 log cold'

Inputs that reach new code are kept in build/fuzz/corpus, and the next run goes on from them.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from seeds import sow

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CORPUS = BUILD / "fuzz/corpus"
TARGETS = re.findall(r"X\((\w+), (?:true|false)\)", (ROOT / "tests/fuzz/fuzz.h").read_text())[:-1]
# Short inputs run faster, and a change to one is likelier to matter.
LONGEST_INPUTS = {"zone": 4096, "cold": 2048, "queries": 256, "patterns": 256, "csv": 256}


def last_number(label: str, text: str) -> int:
    return int(["0", *re.findall(rf"{label}: (\d+)", text)][-1])


def fuzz(target: str, seconds: int) -> bool:
    (CORPUS / target).mkdir(exist_ok=True)
    report = BUILD / f"fuzz/{target}.txt"
    command = [BUILD / "fuzz/fuzz", f"--target={target}", f"-max_total_time={seconds}", "-timeout=30",
               f"-max_len={LONGEST_INPUTS.get(target, 1024)}", "-entropic=0",
               f"-artifact_prefix={BUILD}/fuzz/{target}-", "-print_final_stats=1", "-print_funcs=0",
               CORPUS / target, CORPUS / f"{target}-seeds"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with report.open("w") as output, tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        passed = subprocess.run(command, cwd=folder, stdout=output, stderr=output).returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)

    text = report.read_text(errors="replace")
    runs, edges = last_number("executed_units", text), last_number("cov", text)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    verdict = "passed" if passed else f"FAILED: see {report}"
    print(f"{target:10}{runs:12,} runs{cpu_seconds:6.0f} s of CPU{edges:8,} edges  {verdict}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default all: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target named {unknown.pop()}")

    sow(BUILD, CORPUS)
    sys.exit(not all([fuzz(target, options.seconds) for target in options.targets or TARGETS]))


if __name__ == "__main__":
    main()
