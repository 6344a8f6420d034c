"""Management commands, run in this process against a rig."""

import json
import shlex

from click.testing import CliRunner

from blueprints.commands import onceward


class Commands:
    def __init__(self, rig, monkeypatch):
        # The rig's store, so that commands share its clock.
        monkeypatch.setattr("blueprints.commands.management.Store", lambda settings: rig.store)
        self._runner = CliRunner(env=rig.environment)

    def run(self, line, stdin=""):
        text = stdin if isinstance(stdin, str | bytes) else json.dumps(stdin)
        return self._runner.invoke(onceward, shlex.split(line), input=text, catch_exceptions=False)

    def __call__(self, line, stdin=""):
        """The JSON of a command that must succeed."""
        done = self.run(f"{line} --json", stdin)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)
