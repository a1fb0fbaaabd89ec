"""`docker compose up` with no Docker: each service's own command and health check, as local processes.

Only paths, hosts and ports are replaced. PostgreSQL's command is its image's entrypoint, which is imitated.
Services of the gateway's image get only that image's packages; the worker gets those of the tests.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from tests.deploy import compose, images
from tests.deploy.disk import Disk
from tests.servers import LOOPBACK, WEED_PORTS, Server, binary, free_ports, postgres_account, weed_options

PROGRAMS = ("initdb", "weed", "valkey-server", "valkey-cli", "curl")


@contextmanager
def local_stack(folder):
    with postgres_account() as (database, account), Disk(folder / "objects") as disk:
        yield LocalStack(folder, database, account), disk


class LocalStack:
    """Its folders stand for the named volumes, and outlast each `up`."""

    def __init__(self, folder, database, account):
        self._folder, self._database, self._account = folder, database, account
        folders = [*(Path(binary(name)).parent for name in PROGRAMS), os.defpath]
        self._path = os.pathsep.join(map(str, folders))
        self._programs = {"gateway": images.install_gateway(folder / "image"), "worker": Path(sys.executable).parent}
        self._postgres_programs = Path(binary("initdb")).resolve().parent
        gateway, postgres, valkey, *self._weed_ports = free_ports(3 + len(WEED_PORTS))
        self.url = f"http://{LOOPBACK}:{gateway}"
        self._local = {
            **dict.fromkeys(["0.0.0.0", "@postgres", "//valkey", "//s3", "//gateway"], LOOPBACK),
            **{"8000": gateway, "5432": postgres, "6379": valkey, "8333": self._weed_ports[0]},
            **{"/keys": folder / "keys", "/signing": folder / "signing", "/data": folder / "objects"},
        }

    @contextmanager
    def up(self, **settings):
        """Yields the output of each service that runs to its end. The others run until the block ends."""
        self._services = compose.services(**settings)
        needs = {name: service.get("depends_on", {}) for name, service in self._services.items()}
        printed = {}
        with ExitStack() as started:
            for name in TopologicalSorter(needs).static_order():
                if self._services[name]["restart"] == "no":
                    printed[name] = self.execute(name, *self._command(name))
                else:
                    started.enter_context(self._start(name))
            yield printed

    def execute(self, name, *command):
        """As `docker compose exec NAME COMMAND`."""
        done = self._run(name, command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _start(self, name):
        kind, *check = map(self._localise, self._services[name]["healthcheck"]["test"])
        check = ["sh", "-c", *check] if kind == "CMD-SHELL" else check

        def healthy():
            return self._run(name, check).returncode == 0

        if name == "postgres":
            return Server(self._postgres(), healthy, stop=signal.SIGINT, **self._account)
        command = self._command(name)
        if name == "s3":
            # In a container, its inner ports are its own.
            command[-1] = " ".join([command[-1].rstrip(), *weed_options(self._weed_ports)[1:]])
        # SeaweedFS takes half a minute to stop in order, and has to outlast a crash anyway.
        stop = signal.SIGKILL if name == "s3" else signal.SIGTERM
        return Server(command, healthy, stop=stop, cwd=self._folder, env=self._environment(name))

    def _postgres(self):
        programs, given = self._postgres_programs, self._environment("postgres")
        if not (self._database / "data").exists():
            password = self._database / "password"
            password.write_bytes(Path(given["POSTGRES_PASSWORD_FILE"]).read_bytes())
            password.chmod(0o644)
            initdb = ["-U", given["POSTGRES_USER"], "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
            quiet = {"check": True, "stdout": subprocess.DEVNULL, **self._account}
            subprocess.run([programs / "initdb", "-D", "data", *initdb, "--no-locale", "--no-sync"], **quiet)
            create = f"CREATE DATABASE {given['POSTGRES_DB']}\n".encode()
            subprocess.run([programs / "postgres", "--single", "-D", "data", "postgres"], input=create, **quiet)
        return [programs / "postgres", "-D", "data", "-h", LOOPBACK, "-p", self._localise("5432"), "-k", ""]

    def _run(self, name, command):
        options = {"cwd": self._folder, "env": self._environment(name), "capture_output": True, "text": True}
        return subprocess.run(command, timeout=480, **options)

    def _command(self, name):
        return [self._localise(word) for word in compose.command(self._services[name])]

    def _environment(self, name):
        """Nothing is inherited, so a variable that the file forgets is missed here too."""
        given = self._services[name].get("environment", {})
        image = {"PATH": self._path, "HOME": str(self._folder), "HF_HUB_OFFLINE": "1"}
        if build := self._services[name].get("build"):
            image["PATH"] = os.pathsep.join([str(self._programs[build["target"]]), self._path])
        # Demo settings hold the test's own paths, which are local already.
        return image | {
            key: text if key.startswith("RATOON_DEMO") else self._localise(text) for key, text in given.items()
        }

    def _localise(self, text):
        def replace(found):
            before = re.match(r"@|//|", found[0])[0]
            return f"{before}{self._local[found[0]]}"

        return re.sub("|".join(map(re.escape, self._local)), replace, text)
