"""What is expected of a run of the tool."""


class Runner:
    """For a class whose `run` returns a CompletedProcess."""

    def succeed(self, *arguments, **keywords):
        result = self.run(*arguments, **keywords)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def refusal(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stderr
