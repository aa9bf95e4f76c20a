"""Checks that each #include in src/ points down the list of folders in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYOUT = "docs/architecture.md"


def violations(folders: list[str], path: Path) -> Iterator[str]:
    own = path.parts[1]
    if own not in folders:
        yield f"{path}: src/{own}/ is not listed in {LAYOUT}"
        return
    allowed = folders[folders.index(own):]
    for number, line in enumerate((ROOT / path).read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*"([^/"]+)/', line)
        if include and include[1] not in allowed:
            yield f"{path}:{number}: {include[1]}/ is not below {own}/ in {LAYOUT}"


def main() -> None:
    folders = re.findall(r"^\| `src/(\w+)/` \|", (ROOT / LAYOUT).read_text(), re.MULTILINE)
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob("src/*/**/*.[ch]"))
    sys.exit("\n".join(found for path in paths for found in violations(folders, path)) or None)


if __name__ == "__main__":
    main()
