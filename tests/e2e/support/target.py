"""What the tests of the operator's tool share. It speaks plain Redis, so they run against both servers."""

import pytest


class Target:
    """A server, with the tool aimed at it."""

    def __init__(self, server, run_tool, folder):
        self.server = server
        self.client = server.client()
        self.folder = folder
        self._run_tool = run_tool

    def run(self, *arguments, **keywords):
        return self._run_tool("-h", self.server.host, "-p", self.server.port, *arguments, **keywords)

    def succeed(self, *arguments, **keywords):
        result = self.run(*arguments, **keywords)
        assert result.returncode == 0, result.stderr
        return result

    def file(self, content):
        path = self.folder / "input.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, content, *options, into="post:*"):
        return self.succeed("import", self.file(content), "--into", into, *options)

    def refusal(self, content, *options, into="post:*"):
        """The message with which an import is refused. It must have changed nothing."""
        before = self.contents()
        result = self.run("import", self.file(content), "--into", into, *options)
        assert result.returncode > 0, result.stdout
        assert self.contents() == before
        return result.stderr

    def export(self, pattern="post:*", *options):
        return self.succeed("export", "--csv", "--from", pattern, *options, text=False).stdout

    def contents(self):
        """Every key: a hash as a dict, a string as a str."""
        def text(raw):
            return raw.decode(errors="surrogateescape")

        keys = list(set(self.client.scan("COUNT", 1000)))
        types = self.client.load(("TYPE", key) for key in keys)
        values = self.client.load(("HGETALL" if kind == "hash" else "GET", key)
                                  for key, kind in zip(keys, types))
        return {text(key): text(value) if isinstance(value, bytes)
                else dict(zip(map(text, value[::2]), map(text, value[1::2])))
                for key, value in zip(keys, values)}


@pytest.fixture(params=["server", "oracle"], ids=["suanpan", "redis"])
def target(request, run_tool, tmp_path):
    return Target(request.getfixturevalue(request.param), run_tool, tmp_path)
