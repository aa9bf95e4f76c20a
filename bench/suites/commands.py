"""The throughput of nearly every data command, on small and large values."""

import statistics

from bench import cases, families
from bench.cases import CONNECTIONS, PIPELINE, Case, Group
from bench.harness import Harness
from bench.results import THROUGHPUT, Row

ROW_TARGET = 1.5
MEAN_TARGET = 2


def row_of(group: Group, case: Case) -> Row:
    return Row(f"{case.label}, {group.name}", THROUGHPUT, True, ROW_TARGET)


def record_mean(harness: Harness) -> None:
    rows = [row for row in harness.results.rows if row.unit == THROUGHPUT]
    if ratios := [ratio for row in rows if (ratio := row.ratio())]:
        harness.results.notes.append(
            f"Geometric mean of the ratios in {len(ratios)} of {len(rows)} throughput rows: "
            f"{statistics.geometric_mean(ratios):.2f}x (target {MEAN_TARGET}x). "
            f"The lowest is {min(ratios):.2f}x; {sum(ratio < ROW_TARGET for ratio in ratios)} are below "
            f"{ROW_TARGET}x, and {sum(ratio < 1 for ratio in ratios)} below 1x.")


def run(harness: Harness) -> None:
    harness.results.setting = (
        f"data sets of up to {harness.rows:,} keys or members, up to {CONNECTIONS} connections at pipeline "
        f"{PIPELINE}, the median of {harness.rounds} runs")
    for group in families.groups(harness.rows):
        for case, outcome in cases.measure(harness, group, lambda case: harness.wants(row_of(group, case))):
            harness.record(row_of(group, case), outcome, "per_second", scale=1e-3)
    record_mean(harness)
