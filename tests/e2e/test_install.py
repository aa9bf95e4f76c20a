"""An installed tree, away from the build."""

import gzip
import os
import re
import subprocess


def output_of(*command, **keywords):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True,
                          **keywords).stdout


def test_an_installed_tree_runs_and_upgrades_in_place(build, new_process, tmp_path):
    def install(prefix):
        output_of("cmake", "--install", build, "--prefix", prefix,
                  env={**os.environ, "CMAKE_INSTALL_ALWAYS": "1"})

    def tool(*arguments):
        return output_of(prefix / "bin/suanpan", *arguments, cwd="/")

    install(tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    config = prefix / "share/suanpan/suanpan.conf"
    server = new_process(prefix / "bin/suanpan-server", ["--turn-file", ""], config).start()
    client = server.client()
    assert client.info()["engine_file"] == str(prefix / "lib/suanpan/suanpan-engine.so")
    assert client("INCR", "views:1") == 1

    # With its files replaced, the server goes on, takes the new engine, and finds the tool for an export.
    install(prefix)
    tool("-p", server.port, "upgrade", "", "--wait", 0)
    assert int(client.info()["engine_swaps"]) == 1
    assert client("INCR", "views:1") == 2
    tool("-p", server.port, "export", "--rdb", tmp_path / "dump.rdb")
    assert b"views:1" in (tmp_path / "dump.rdb").read_bytes()

    page = gzip.decompress((prefix / "share/man/man1/suanpan.1.gz").read_bytes()).decode()
    subcommands = re.findall(r"^  ([a-z]+) ", tool("--help"), re.MULTILINE)
    assert "import" in subcommands
    assert re.findall(r'^\.SH "SUANPAN (\w+)"', page, re.MULTILINE) == [name.upper() for name in subcommands]
