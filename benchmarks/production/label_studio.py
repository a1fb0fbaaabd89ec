"""Label Studio's image import, as a second baseline: one process, on the same PostgreSQL and S3 servers."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psycopg

from tests import servers

LABELLING = """<View><Image name="image" value="$image"/>
<Choices name="label" toName="image"><Choice value="leaf"/></Choices></View>"""
# Left alone, it reports to its makers.
OFFLINE = {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "COLLECT_ANALYTICS": "0", "LATEST_VERSION_CHECK": "0"}


@contextmanager
def serving(environment, folder):
    """Yields the URL that takes one project's photos, and the `Authorization` header for it."""
    with psycopg.connect(os.environ["RATOON_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("CREATE DATABASE label_studio")
    database, s3 = (urlsplit(os.environ[f"RATOON_{name}_URL"]) for name in ("DATABASE", "S3"))
    variables = OFFLINE | {
        "HOME": str(folder),
        "LOG_LEVEL": "ERROR",
        "DJANGO_SETTINGS_MODULE": "label_studio.core.settings.label_studio",
        "DJANGO_DB": "default",
        "POSTGRE_NAME": "label_studio",
        "POSTGRE_HOST": database.hostname,
        "POSTGRE_PORT": str(database.port),
        "POSTGRE_USER": database.username,
        "POSTGRE_PASSWORD": database.password,
        "MINIO_STORAGE_ENDPOINT": f"http://{s3.hostname}:{s3.port}",
        "MINIO_STORAGE_BUCKET_NAME": s3.path.strip("/"),
        "MINIO_STORAGE_ACCESS_KEY": s3.username,
        "MINIO_STORAGE_SECRET_KEY": s3.password,
    }
    (port,), token = servers.free_ports(1), secrets.token_hex(16)
    account = ("--username", "bench@example.org", "--password", token, "--user-token", token)
    prepare = [environment / "bin/label-studio", "init", "first", "--quiet", *account, "--enable-legacy-api-token"]
    subprocess.run(prepare, env=variables, cwd=folder, check=True, stdout=sys.stderr)
    # Not `label-studio start`, which is Django's development server.
    (package,) = environment.glob("lib/*/site-packages/label_studio")
    command = [environment / "bin/gunicorn", "core.wsgi", f"--pythonpath={package}", "--threads=16"]
    command.append(f"--bind={servers.LOOPBACK}:{port}")
    url, authorisation = f"http://{servers.LOOPBACK}:{port}", f"Token {token}"
    with servers.Server(command, lambda: servers.answers(f"{url}/health/"), env=variables, cwd=folder):
        project = {"title": "plants", "label_config": LABELLING}
        made = httpx.post(f"{url}/api/projects/", json=project, headers={"Authorization": authorisation}, timeout=60)
        yield f"{url}/api/projects/{made.raise_for_status().json()['id']}/import", authorisation
