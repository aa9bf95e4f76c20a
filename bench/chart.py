"""Results as an SVG chart: a panel of bars for each table."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.programs import KVROCKS, REDIS, SUANPAN, VALKEY
from bench.report import figure
from bench.results import Results, Row

COLOURS = {SUANPAN: "#c8452d", REDIS: "#5b6b7c", VALKEY: "#a9b6c2", KVROCKS: "#7c8f5b"}
ROW_INCHES = 0.42
# A longer table is drawn as its ratios, at the height of SUMMARY_ROWS.
MOST_ROWS = 100
SUMMARY_ROWS = 8


def draw_panel(axes: Axes, unit: str, rows: list[Row], servers: list[str]) -> None:
    thickness = 0.84 / len(servers)
    for order, server in enumerate(servers):
        offset = (order - (len(servers) - 1) / 2) * thickness
        values = {at + offset: row.values[server] for at, row in enumerate(rows) if server in row.values}
        bars = axes.barh(list(values), list(values.values()), thickness, color=COLOURS[server])
        axes.bar_label(bars, [figure(value) for value in values.values()], padding=3, fontsize=7)
    axes.set_title(f"{unit} ({'more' if rows[0].higher_is_better else 'less'} is better)", loc="left")
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xticks([])
    axes.margins(x=0.08)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_ratios(axes: Axes, unit: str, rows: list[Row]) -> None:
    ratios = sorted(ratio for row in rows if (ratio := row.ratio()))
    axes.bar(range(len(ratios)), [ratio - 1 for ratio in ratios], 1, bottom=1, color=COLOURS[SUANPAN])
    axes.set_title(f"{unit}, over the better peer's: {len(ratios)} rows from worst to best", loc="left")
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.grid(axis="y")
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    # Text stays text, and the same results give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "suanpan", "font.size": 9})
    tables = results.tables()
    heights = [len(rows) if len(rows) <= MOST_ROWS else SUMMARY_ROWS for rows in tables.values()]
    chart = Figure(figsize=(9, ROW_INCHES * (sum(heights) + len(tables) + 1)), layout="constrained")
    panels = chart.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (unit, rows) in zip(panels, tables.items()):
        if len(rows) > MOST_ROWS:
            draw_ratios(axes, unit, rows)
        else:
            draw_panel(axes, unit, rows, list(results.servers))
    chart.suptitle(" ")  # keeps a line free for the legend
    chart.legend(handles=[Patch(color=COLOURS[name], label=label) for name, label in results.servers.items()],
                 loc="upper center", ncols=len(results.servers), frameon=False, borderaxespad=0)
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.savefig(path, metadata={"Date": None})
