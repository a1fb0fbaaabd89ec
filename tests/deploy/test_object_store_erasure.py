"""Searches the files of a real SeaweedFS, started as docker-compose.yml starts it, for a photo that was erased."""

import os
import random
import signal
from contextlib import contextmanager
from pathlib import Path

import httpx

from ratoon.stores import Stores
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from tests import servers
from tests.deploy import compose
from tests.harness import Plants, eventually


@contextmanager
def object_store(folder):
    """Yields the URL of a bucket, and that of the master. Only paths, addresses and ports are replaced."""
    keys, data = folder / "keys", folder / "data"
    for path in (keys, data):
        path.mkdir()
    (keys / "ratoon_s3_access_key").write_text(servers.ACCESS_KEY)
    (keys / "ratoon_s3_secret_key").write_text(servers.SECRET_KEY)
    ports = servers.free_ports(len(servers.WEED_PORTS))
    *shell, script = compose.command(compose.services()["s3"])
    for theirs, ours in {"/keys": keys, "/data": data, "0.0.0.0": servers.LOOPBACK}.items():
        script = script.replace(theirs, str(ours))
    sockets = ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    script = " ".join([script.rstrip(), *servers.weed_options(ports), *sockets])
    environment = {"PATH": os.pathsep.join([str(Path(servers.binary("weed")).parent), os.defpath])}
    s3, master = (f"{servers.LOOPBACK}:{ports[servers.WEED_PORTS.index(name)]}" for name in ("s3.port", "master.port"))

    def is_ready():
        return servers.answers(f"http://{s3}/healthz")

    with servers.Server([*shell, script], is_ready, signal.SIGKILL, cwd=folder, env=environment):
        yield f"http://{servers.ACCESS_KEY}:{servers.SECRET_KEY}@{s3}/ratoon", f"http://{master}"


def is_in_files(folder, content):
    """Compaction replaces files, so one may be gone before it is read."""
    try:
        return any(content in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    except FileNotFoundError:
        return is_in_files(folder, content)


def test_an_erased_photo_leaves_the_volume_files_at_the_next_compaction(tmp_path, monkeypatch):
    rng = random.Random(0)
    # Random bytes, since SeaweedFS may compress any others.
    mark = rng.randbytes(2000)
    with object_store(tmp_path) as (bucket, master):
        monkeypatch.setenv("RATOON_S3_URL", bucket)
        with Stores() as stores, serving(stores) as url:
            plants = Plants(stores, url).create()
            others = [stores.photos("plants").put(rng.randbytes(200_000)) for _ in range(80)]
            sent = plants.upload(synthetic.draw(0, 0) + mark).json()
            assert is_in_files(tmp_path / "data", mark[500:564])
            plants.as_("device").delete(f"observations/{sent['id']}", params={"erase": True}).raise_for_status()
            plants.work()

            def is_gone_after_compaction():
                # What the master does every 15 minutes. With no threshold in the request, it uses its own.
                httpx.get(f"{master}/vol/vacuum", trust_env=False, timeout=60).raise_for_status()
                return not is_in_files(tmp_path / "data", mark[500:564])

            eventually(is_gone_after_compaction, seconds=30)
            assert all(len(stores.photos("plants").get(digest)) == 200_000 for digest in others)
