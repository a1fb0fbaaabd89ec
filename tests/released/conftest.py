"""What the released code leaves behind. That code makes it, once a session, from this repository's history."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from tests.servers import ROOT, unavailable

RELEASED_COMMIT = "129b15f"
SOURCE_FOLDERS = (".", "cli", "cloud_trainer", "edge_sim", "gateway", "migrations", "services")
HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def run_released(tmp_path_factory):
    """Runs Python with the released code in place of today's, and returns what it prints."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"the commit {RELEASED_COMMIT} is not here; these tests need a full git clone")
    source = tmp_path_factory.mktemp("source")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RATOON_")}
        environment |= {"RATOON_THREADS": "1", "HF_HUB_OFFLINE": "1"}
        environment |= {name: str(value) for name, value in variables.items()}
        environment["PYTHONPATH"] = os.pathsep.join(str(source / folder) for folder in SOURCE_FOLDERS)
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return done.stdout

    locations = run("-c", "import ratoon, ratoon_edge; print(ratoon.__file__); print(ratoon_edge.__file__)")
    assert all(Path(location).is_relative_to(source) for location in locations.splitlines())
    return run


@pytest.fixture(scope="session")
def originals(run_released, tiny, tmp_path_factory):
    """A folder with `home`, `backup` and `device`. Tests change only their own copies."""
    folder = tmp_path_factory.mktemp("originals")
    run_released(HERE / "make_installation.py", folder, json.dumps(tiny), RATOON_HOME=folder / "home")
    return folder


@pytest.fixture(scope="session")
def notes(originals):
    """The secrets and ids of that home, and the answers that its device gave."""
    return json.loads((originals / "notes.json").read_text())


@pytest.fixture(scope="session")
def original_postgres(run_released, originals, postgres_server, tmp_path_factory):
    """The name of a database into which the released code has moved that home."""
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE released")
    variables = {"RATOON_HOME": tmp_path_factory.mktemp("moved"), "RATOON_DATABASE_URL": f"{postgres_server}/released"}
    run_released("-m", "ratoon_cli", "restore", originals / "home", **variables)
    return "released"


@pytest.fixture(params=["sqlite", "postgresql"])
def old_home(request, isolated, originals, tmp_path, monkeypatch):
    """Makes a copy of that home the configured one, on each database. Today's code has not opened it yet."""
    home = shutil.copytree(originals / "home", tmp_path / "home")
    if request.param == "postgresql":
        (home / "ratoon.sqlite").unlink()
        server, template = request.getfixturevalue("postgres_server"), request.getfixturevalue("original_postgres")
        name = f"copy{os.urandom(6).hex()}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        monkeypatch.setenv("RATOON_DATABASE_URL", f"{server}/{name}")
    return home


@pytest.fixture
def old_device(originals, tmp_path):
    """A device's folder that holds version 2 and two unsent photos."""
    return shutil.copytree(originals / "device", tmp_path / "device")


@pytest.fixture
def sync_old_library(run_released, old_device, notes, tmp_path):
    """Has the released library sync that folder with a project, and then identify a photo."""

    def sync(project, photo):
        (tmp_path / "photo.jpg").write_bytes(photo)
        arguments = (old_device, project.url, notes["tokens"]["enrol"], tmp_path / "photo.jpg")
        return json.loads(run_released(HERE / "sync_device.py", *arguments))

    return sync
