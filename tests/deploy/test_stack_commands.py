import stat
import subprocess
import sys

from ratoon import projects
from ratoon.config import load_config
from ratoon_cli import processes
from ratoon_gateway.server import serving


def run(*arguments):
    command = [sys.executable, "-m", "ratoon_cli", "stack", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def read(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_secrets_are_distinct_private_and_what_the_settings_read(tmp_path, monkeypatch):
    assert run("secrets", tmp_path / "keys").returncode == 0
    monkeypatch.setenv("RATOON_SECRETS_DIR", str(tmp_path / "keys"))
    config = load_config()
    hidden = (config.database_password, config.broker_password, config.s3_secret_key)
    loaded = {config.s3_access_key, *(secret.get_secret_value() for secret in hidden)}
    assert len(loaded) == 4
    assert loaded == set(read(tmp_path / "keys").values())
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "keys").iterdir()} == {0o440}


def test_only_a_missing_secret_is_generated_again(tmp_path):
    run("secrets", tmp_path)
    before = read(tmp_path)
    (tmp_path / "ratoon_broker_password").unlink()
    assert run("secrets", tmp_path).returncode == 0
    after = read(tmp_path)
    assert after.pop("ratoon_broker_password") != before.pop("ratoon_broker_password")
    assert after == before


def test_with_the_demo_off_nothing_is_seeded(stores, monkeypatch):
    monkeypatch.setenv("RATOON_DEMO", "off")
    monkeypatch.setenv("RATOON_PUBLIC_URL", "https://plants.example.org")
    with serving(stores) as url:
        printed = run("seed", url).stdout
    assert "Ratoon is at https://plants.example.org," in printed
    assert "ratoon token create NAME --role admin" in printed
    with stores.database.read() as session:
        assert projects.names(session) == []


def test_a_seeding_that_failed_is_taken_up_with_the_new_settings(stores, tiny):
    def seed(weights):
        return run("seed", url, "--set", f"backbone={tiny['backbone']}", "--set", f"backbone_weights={weights}")

    with serving(stores) as url, processes.child("worker"):
        for weights in ("absent.safetensors", "also-absent.safetensors"):
            failed = seed(weights)
            assert failed.returncode == 1
            assert f"backbone_weights is {weights}, and the worker has no such file" in failed.stderr
