"""The data sets that several suites load."""

from dataclasses import dataclass

from bench.generator import Options

TEXT_KEY = "session:{id|word}"
SET_TEXT = f"SET {TEXT_KEY} {{text:32}}"
INCR = "INCR likes:{id}"


@dataclass(frozen=True)
class Dataset:
    commands: tuple[str, ...]  # each is sent once for each row
    options: Options = ()
    keys_per_row: int = 1


COUNTERS = Dataset(("SET likes:{id} {count}",))
HASHES = Dataset(("HSET post:{id} reposts {count} comments {count} likes {count} views {count}",))
TEXTS = Dataset((SET_TEXT,))
