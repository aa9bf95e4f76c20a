"""Results as Markdown."""

import re
from pathlib import Path

from bench.programs import SUANPAN
from bench.results import THROUGHPUT, Results, Row

# Past this share of its core, and busier than the server, the generator may be what was measured.
SATURATED = 0.9


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def value_cell(row: Row, server: str) -> str:
    if server in row.failures:
        return "failed"
    return figure(row.values[server]) if server in row.values else ""


def ratio_cell(row: Row) -> str:
    ratio = row.ratio()
    return f"{figure(ratio)}x" if ratio else ""


def target_cell(row: Row) -> str:
    if row.target_ratio is not None:
        target = f"{row.target_ratio:g}x"
    elif row.target_limit is not None:
        target = f"≤ {row.target_limit:.3g}"
    else:
        return ""
    return target + {True: ": met", False: ": **missed**", None: ""}[row.meets_target()]


def cpu_cell(row: Row, servers: list[str]) -> str:
    return " / ".join(figure(row.medians[name]["cpu_ns"]) if name in row.medians else "–" for name in servers)


def busy_cell(row: Row) -> str:
    if not (own := row.medians.get(SUANPAN)):
        return ""
    mark = " †" if own["load_busy"] > max(SATURATED, own["server_busy"]) else ""
    return f"{own['server_busy']:.0%} / {own['load_busy']:.0%}{mark}"


def progress_line(row: Row) -> str:
    parts = [f"{name} {figure(value)}" for name, value in row.values.items()]
    parts += [f"{name} failed: {reason}" for name, reason in row.failures.items()]
    return f"{row.name}: {', '.join(filter(None, [*parts, ratio_cell(row), target_cell(row)]))}"


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_|<\[])", r"\\\1", text)


def table(unit: str, rows: list[Row], servers: list[str]) -> str:
    header = [unit, *servers, "Ratio", "Target"]
    lines = [[escaped(row.name), *(value_cell(row, name) for name in servers), ratio_cell(row),
              target_cell(row)] for row in rows]
    if unit == THROUGHPUT:
        header += ["Server CPU, ns a command", "Busy: Suanpan / load"]
        lines = [[*line, cpu_cell(row, servers), busy_cell(row)] for line, row in zip(lines, rows)]
    widths = [max(3, *map(len, column)) for column in zip(header, *lines)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    return "\n".join(f"| {line[0].ljust(widths[0])} | {' | '.join(map(str.rjust, line[1:], widths[1:]))} |"
                     for line in (header, rule, *lines))


def markdown(results: Results) -> str:
    parts = [f"{', '.join(results.servers.values())}; {results.machine}; {results.date}.\n"
             f"`{results.command}`: {results.setting}."]
    parts += [table(unit, rows, list(results.servers)) for unit, rows in results.tables().items()]
    if any("†" in part for part in parts):
        parts.append("† The load generator was the busier side, so Suanpan's figure may be too low.")
    parts += map(escaped, results.notes)
    failures = [escaped(f"- {row.name}: {name} failed: {reason}")
                for row in results.rows for name, reason in row.failures.items()]
    return "\n\n".join(filter(None, [*parts, "\n".join(failures)]))


def replace_section(page: Path, suite: str, text: str) -> None:
    opening, closing = f"<!-- begin {suite} -->\n", f"<!-- end {suite} -->"
    before, _, rest = page.read_text().partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise SystemExit(f"{page} has no section between '{opening.strip()}' and '{closing}'")
    page.write_text(f"{before}{opening}{text}\n{closing}{after}")
