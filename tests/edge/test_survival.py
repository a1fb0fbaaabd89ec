"""Whatever fails and whenever, a device still identifies a photo, and later converges."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.harness import Meddler


def assert_it_survived(folder, project, version):
    device = Device(folder, project.url, transport=Meddler())
    assert device.identify(synthetic.draw(1, 900)).candidates[0].label == synthetic.label(1), folder.name
    for _ in range(2):
        device = Device(folder, project.url, transport=Meddler())
        device.sync()
    assert (device.version, device.outbox.waiting()) == (version, []), folder.name
    assert max((folder / "models").glob("*.tflite")).read_bytes() == project.artifact()


@pytest.mark.parametrize("route", ["patch", "whole file"])
def test_a_device_is_killed_at_every_step_of_an_update(released, start, tmp_path, route):
    device = start(released)
    device.sync()
    device.capture(synthetic.draw(0, 500))
    # Further behind than any chain of patches reaches.
    for _ in range(1 if route == "patch" else 8):
        version = released.release()
    subprocess.run(
        [sys.executable, Path(__file__).with_name("killed.py"), tmp_path / "device", released.url], check=True
    )
    killed = sorted(tmp_path.glob("killed-*"))
    assert len(killed) > 50
    assert {Device(folder, released.url, transport=Meddler()).version for folder in killed} == {1, version}
    for folder in killed:
        assert_it_survived(folder, released, version)
    assert len(released.queue()) == 1


@pytest.mark.parametrize("damage", ["flip a bit", "cut off", "empty", "delete"])
def test_each_file_is_corrupted_in_turn(released, start, tmp_path, damage):
    device, rng = start(released), random.Random(damage)
    device.sync()
    released.release()
    device.sync()
    version = released.release()
    (patch,) = (one for one in released.manifest()["patches"] if one["from_version"] == 2)
    (tmp_path / f"device/models/{patch['sha256']}.part").write_bytes(
        released.as_("curator").get(patch["url"]).content[:99]
    )
    device.capture(synthetic.draw(0, 500))
    files = [path.relative_to(tmp_path / "device") for path in (tmp_path / "device").rglob("*") if path.is_file()]
    assert len(files) == 6
    for number, name in enumerate(sorted(files)):
        folder = shutil.copytree(tmp_path / "device", tmp_path / f"damaged-{number}")
        content = bytearray((folder / name).read_bytes())
        place = rng.randrange(len(content))
        content[place] ^= 1 << rng.randrange(8)
        (folder / name).write_bytes({"flip a bit": content, "cut off": content[:place]}.get(damage, b""))
        if damage == "delete":
            (folder / name).unlink()
        assert_it_survived(folder, released, version)
