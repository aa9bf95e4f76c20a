"""Prints docs/settings.md, from the server's --help: list_settings.py SERVER"""

import re
import subprocess
import sys
import textwrap

INTRODUCTION = """\
# Settings

`suanpan-server --help` prints the same. `make docs` generates this page.

```sh
suanpan-server [file.conf] [--name value ...]
```"""


def markdown(text: str) -> str:
    return re.sub(r"\b([a-z-]+\.md)(#[a-z-]+)?", r"[\1](\g<0>)", " ".join(text.split()))


def paragraph(text: str) -> str:
    return textwrap.fill(markdown(text), 120, break_on_hyphens=False, break_long_words=False)


def row(entry: str) -> str:
    heading, meaning = entry.split("\n", 1)
    name, default = heading.split(" ", 1)
    shown = {'""': "none", "...": "varies"}.get(default, f"`{default}`")
    return f"| `{name}` | {shown} | {markdown(meaning).removesuffix('.')} |"


def section(title: str, text: str) -> str:
    remark, *entries = re.split(r"^  --", text, flags=re.MULTILINE)
    table = "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *map(row, entries)])
    return "\n\n".join(filter(None, [f"## {title}", paragraph(remark), table]))


def main() -> None:
    usage = subprocess.run([sys.argv[1], "--help"], stdout=subprocess.PIPE, text=True, check=True).stdout
    _synopsis, _summary, *parts = usage.split("\n\n")
    print(INTRODUCTION)
    for part in parts:
        group = re.fullmatch(r"([^\n]+):\n(.*)", part, re.DOTALL)
        print("\n" + (section(group[1], group[2]) if group else paragraph(part)))


if __name__ == "__main__":
    main()
