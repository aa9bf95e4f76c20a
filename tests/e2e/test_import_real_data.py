"""suanpan import on data sets that are kept outside the project. Without them these tests are skipped."""

import csv
import subprocess

import pytest
import redis


@pytest.mark.parametrize("name", ["weibo_2024.csv", "stackexchange_travel.csv"])
def test_real_counts_are_read_back_exactly(real_data, target, scaled, tmp_path, name):
    lines = (real_data / name).read_text().splitlines(keepends=True)
    lines = lines[:scaled(len(lines))]
    (tmp_path / name).write_text("".join(lines))
    header, *rows = csv.reader(lines)
    target.succeed("import", tmp_path / name, "--into", "post:*")
    host, port = target.server.address

    with redis.Redis(host, port, decode_responses=True) as client:
        assert client.dbsize() == len(rows)
        pipeline = client.pipeline(transaction=False)
        for row in rows:
            pipeline.hgetall(f"post:{row[0]}")
        assert pipeline.execute() == [dict(zip(header[1:], row[1:])) for row in rows]

    commands = "".join(f"HMGET post:{row[0]} {' '.join(header[1:])}\n" for row in rows)
    printed = subprocess.run(["redis-cli", "-h", host, "-p", str(port)], input=commands, text=True,
                             capture_output=True, check=True).stdout
    assert printed.split() == [cell for row in rows for cell in row[1:]]

    exported = list(csv.reader(target.export().decode().splitlines()))
    assert exported == [header, *sorted(rows, key=lambda row: int(row[0]))]


def test_a_crawlers_file(real_data, target):
    target.load((real_data / "import/crawler.csv").read_bytes(),
                "--id", "id", "--columns", "点赞数=likes,转发数=reposts")
    assert [post["likes"] for _, post in sorted(target.contents().items())] == ["4", "94", "0"]


def test_a_spreadsheets_file(real_data, target):
    target.load((real_data / "import/spreadsheet.csv").read_bytes())
    assert [set(post) for _, post in sorted(target.contents().items())] == [{"likes", "reposts"}, {"reposts"}]


@pytest.mark.parametrize("name, row, phrase", [
    ("mangled_ids.csv", "row 2", "digits are lost"), ("rounded_counts.csv", "row 3", '"2.2万"')])
def test_damaged_files(real_data, target, name, row, phrase):
    message = target.refusal((real_data / "import" / name).read_bytes())
    assert row in message and phrase in message
