"""Real PostgreSQL, Valkey and S3 servers for the tests, each started once, on free loopback ports."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import pytest
import redis

ROOT = Path(__file__).parent.parent
LOOPBACK = "127.0.0.1"
START_SECONDS = 120
ACCESS_KEY, SECRET_KEY = "ratoon-test", secrets.token_hex(16)
WEED_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def binary(*names):
    """The first of these programs that is installed. Without one the test skips, unless skips are forbidden."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    local = [ROOT / ".servers/bin", *ROOT.glob(".uv/*/bin")]
    folders = os.pathsep.join(map(str, [os.environ.get("PATH", ""), *local, *debian]))
    for name in names:
        if found := shutil.which(name, path=folders):
            return found
    unavailable(f"{' or '.join(names)} is not on PATH or in .servers/bin")


def unavailable(missing):
    if os.environ.get("RATOON_TEST_NO_SKIP") == "1":
        pytest.fail(missing, pytrace=False)
    pytest.skip(missing)


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class Server:
    """Runs for the length of a block, which starts once `ready()` is true. It can be killed and started again."""

    def __init__(self, command, ready, stop=signal.SIGTERM, url=None, **options):
        self.command, self.ready, self.url, self._stop, self._options = command, ready, url, stop, options

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile(suffix=".log")
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.send_signal(self._stop)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.kill()
        self._log.close()

    def start(self):
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        self.process = subprocess.Popen(self.command, start_new_session=True, **streams, **self._options)
        deadline = time.monotonic() + START_SECONDS
        while not self.ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{self.command} did not start:\n{self.output()[-4000:]}", pytrace=False)
            time.sleep(0.1)

    def signal(self, number):
        """To it and to its children."""
        for process in [self.process.pid, *children(self.process.pid)] * (self.process.poll() is None):
            with suppress(ProcessLookupError):
                os.kill(process, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def output(self):
        return Path(self._log.name).read_text(errors="replace")


def children(process_id):
    listed = subprocess.run(["pgrep", "-P", str(process_id)], capture_output=True, text=True)
    return [int(line) for line in listed.stdout.split()]


def gateway(command=("-m", "ratoon_cli", "gateway"), **options):
    (port,) = free_ports(1)
    url = f"http://{LOOPBACK}:{port}"
    return Server(
        [sys.executable, *command, "--port", str(port)], lambda: answers(f"{url}/healthz"), url=url, **options
    )


def worker(*arguments, **options):
    return Server([sys.executable, "-m", "ratoon_cli", "worker", *arguments], lambda: True, **options)


@contextmanager
def postgres_account(parent=None):
    """Yields a folder, and the `subprocess` options that run as its owner. PostgreSQL refuses to run as root."""
    with tempfile.TemporaryDirectory(prefix="ratoon-postgres-", dir=parent) as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(folder), options


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _fresh_name():
    return f"test{secrets.token_hex(6)}"


@contextmanager
def postgres(parent=None, syncs=False):
    programs = Path(binary("initdb")).resolve().parent
    (port,) = free_ports(1)
    password = secrets.token_hex(16)
    url = f"postgresql://ratoon:{password}@{LOOPBACK}:{port}"

    def ready():
        try:
            psycopg.connect(f"{url}/postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    with postgres_account(parent) as (folder, account):
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        initdb = ["-D", "data", "-U", "ratoon", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale"]
        subprocess.run([programs / "initdb", *initdb, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **account)
        command = [
            programs / "postgres",
            "-D",
            "data",
            "-h",
            LOOPBACK,
            "-p",
            str(port),
            "-k",
            "",
            *["-F"] * (not syncs),
        ]
        # SIGTERM would wait for every client to leave.
        with Server(command, ready, signal.SIGINT, url, **account) as server:
            yield server


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server.url


@pytest.fixture
def postgres_url(postgres_server):
    name = _fresh_name()
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


def valkey(folder):
    program = binary("valkey-server", "redis-server")
    (port,) = free_ports(1)
    password = secrets.token_hex(16)
    url = f"redis://:{password}@{LOOPBACK}:{port}/0"

    def ready():
        try:
            with redis.Redis.from_url(url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    command = [program, "--bind", LOOPBACK, "--port", str(port), "--requirepass", password, "--save", ""]
    return Server(command, ready, url=url, cwd=folder)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def redis_url(redis_server):
    with redis.Redis.from_url(redis_server) as client:
        client.flushall()
    return redis_server


def weed_options(ports):
    """Options that put the parts of `weed server` on these ports, S3 on the first."""
    return [f"-{name}={port}" for name, port in zip(WEED_PORTS, ports, strict=True)]


@contextmanager
def seaweed(parent=None):
    program = binary("weed")
    ports = free_ports(len(WEED_PORTS))
    port = ports[0]
    # Not `weed mini`, which also starts admin and WebDAV services.
    command = [
        *(program, "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"),
        *("-s3", "-s3.port.iceberg=0", "-master.peers=none", *weed_options(ports)),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        # Every bucket takes volumes of its own, and every test takes a bucket.
        *("-volume.max=10000", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"),
    ]
    environment = os.environ | {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    health = f"http://{LOOPBACK}:{port}/healthz"
    with _s3(command, health, port, environment, parent) as server:
        yield server


@contextmanager
def _s3(command, health, port, environment, parent):
    url = f"http://{ACCESS_KEY}:{SECRET_KEY}@{LOOPBACK}:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="ratoon-s3-", dir=parent) as folder,
        # An orderly stop takes half a minute, and the data is thrown away.
        Server(command, lambda: answers(health), signal.SIGKILL, url, cwd=folder, env=environment) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with seaweed() as server:
        yield server.url


@pytest.fixture
def s3_url(s3_server):
    """Names a bucket on SeaweedFS that does not exist yet; Ratoon creates it."""
    return f"{s3_server}/{_fresh_name()}"


@contextmanager
def minio(parent=None):
    program = binary("minio")
    (port,) = free_ports(1)
    command = [program, "server", "--address", f"{LOOPBACK}:{port}", "--certs-dir", "certs", "data"]
    environment = os.environ | {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    health = f"http://{LOOPBACK}:{port}/minio/health/cluster"
    with _s3(command, health, port, environment, parent) as server:
        yield server


@pytest.fixture(scope="session")
def minio_server():
    with minio() as server:
        yield server.url


@pytest.fixture
def minio_url(minio_server):
    return f"{minio_server}/{_fresh_name()}"
