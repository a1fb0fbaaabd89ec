import re
import shutil
import subprocess
import zipfile

from tests.deploy import images
from tests.servers import ROOT, binary


def read_wheel(folder):
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    return {name for name in names if ".dist-info/" not in name}, re.findall(r"Requires-Dist: ([\w-]+)", metadata)


def test_wheel_built_from_the_images_context_holds_every_package(tmp_path):
    images.run(images.steps("wheel"), tmp_path)
    files, _ = read_wheel(tmp_path / "wheel")
    tiers = {"cli", "edge", "gateway", "migrations", "sim", "trainer"}
    assert {name.partition("/")[0] for name in files} == {"ratoon", *(f"ratoon_{tier}" for tier in tiers)}
    migrations = {path.relative_to(ROOT / "migrations").as_posix() for path in (ROOT / "migrations").rglob("*.py")}
    assert migrations | {"ratoon_migrations/versions/0001_first_tables.py"} <= files


def test_device_library_builds_alone(tmp_path):
    source = shutil.copytree(ROOT / "edge_sim", tmp_path / "source")
    subprocess.run([binary("uv"), "build", "--wheel", "--out-dir", tmp_path, source], check=True)
    files, requirements = read_wheel(tmp_path)
    assert {name.partition("/")[0] for name in files} == {"ratoon_edge"}
    assert set(requirements) == {"ai-edge-litert", "bsdiff4", "httpx", "joserfc", "numpy", "pillow", "pillow-heif"}


def test_only_the_workers_image_has_torch(tmp_path):
    def packages(stage):
        export, _ = images.steps(stage)
        images.run([export], tmp_path)
        return set(re.findall(r"^([\w.-]+)==", (tmp_path / "source/requirements.txt").read_text(), re.MULTILINE))

    gateway, worker = packages("gateway-packages"), packages("worker-packages")
    assert {"ai-edge-litert", "celery", "fastapi", "minio", "psycopg-binary"} <= gateway < worker
    assert not [name for name in gateway if re.search("torch|nvidia|cuda|jax|triton", name)]
    assert {"litert-torch", "torch"} <= worker
    assert "tensorflow" not in worker
