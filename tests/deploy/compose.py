"""Reads docker-compose.yml as Compose itself resolves it."""

import json
import os
import subprocess

from tests.servers import ROOT, binary


def services(*options, **settings):
    """`settings` stand for the operator's .env file."""
    command = [binary("docker-compose"), "--env-file", os.devnull, "-f", "docker-compose.yml", *options]
    done = subprocess.run(
        [*command, "config", "--format", "json"], cwd=ROOT, env=settings, capture_output=True, text=True
    )
    # Warnings count too: they name unset variables and obsolete keys.
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def command(service):
    return [*(service.get("entrypoint") or []), *service["command"]]
