"""Runs the Dockerfile's own install steps in a folder, with no Docker."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers import ROOT, binary


def steps(stage):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    body = dockerfile.split(f" AS {stage}\n")[1].split("\nFROM ")[0]
    return re.findall(r"^RUN (.*)", body, re.MULTILINE)


def run(commands, folder):
    """`folder` stands for the image's root. Its source is what .dockerignore lets through."""
    source = folder / "source"
    if not source.exists():
        source.mkdir(parents=True)
        for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    path = os.pathsep.join([str(Path(binary("uv")).parent), os.defpath])
    environment = os.environ | {"PATH": path, "UV_PYTHON": sys.executable, "UV_VENV_CLEAR": "1"}
    for command in commands:
        subprocess.run(["sh", "-ec", command.replace(" /", f" {folder}/")], cwd=source, env=environment, check=True)


def install_gateway(folder):
    """Returns the folder of programs of an environment that holds only what the gateway's image does."""
    run([*steps("wheel"), *steps("code"), *steps("gateway-packages")], folder)
    return shutil.copytree(folder / "code", folder / "opt/ratoon", dirs_exist_ok=True) / "bin"
