"""What a suite measured, how that compares with its targets, and its form on disk."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.programs import SUANPAN

Sample = dict[str, float]

THROUGHPUT = "Thousand commands a second"
MILLISECONDS = "Milliseconds"


@dataclass
class Row:
    name: str
    unit: str  # rows with the same unit share a table
    higher_is_better: bool = False
    target_ratio: float | None = None  # the least, over the better peer
    target_limit: float | None = None  # the most, for Suanpan's own figure

    # By server:
    values: dict[str, float] = field(default_factory=dict)
    medians: dict[str, Sample] = field(default_factory=dict)  # of all that each round measured
    rounds: dict[str, list[Sample]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def ratio(self) -> float | None:
        """How many times better Suanpan is than the better peer. Unknown if any of them failed."""
        own = self.values.get(SUANPAN)
        peers = [value for name, value in self.values.items() if name != SUANPAN]
        if own is None or not peers or self.failures or min(own, *peers) <= 0:
            return None
        return own / max(peers) if self.higher_is_better else min(peers) / own

    def meets_target(self) -> bool | None:
        if self.target_limit is not None and SUANPAN in self.values:
            return self.values[SUANPAN] <= self.target_limit
        if self.target_ratio is not None and (ratio := self.ratio()) is not None:
            return ratio >= self.target_ratio
        return None


@dataclass
class Results:
    suite: str
    date: str
    machine: str
    servers: dict[str, str]  # name: name and version
    command: str
    setting: str = ""
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def tables(self) -> dict[str, list[Row]]:
        """The rows by unit."""
        units = dict.fromkeys(row.unit for row in self.rows)
        return {unit: [row for row in self.rows if row.unit == unit] for unit in units}

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        saved["rows"] = [Row(**row) for row in saved["rows"]]
        return cls(**saved)
