import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from ratoon.errors import NotFound, Unavailable
from ratoon.stores import Stores
from ratoon.tables import Base


def test_the_migrations_equal_the_tables(either_database, stores):
    with stores.database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_processes_that_start_together_migrate_once(either_database):
    started = [subprocess.Popen([sys.executable, "-m", "ratoon_cli", "migrate"]) for _ in range(4)]
    assert [process.wait() for process in started] == [0] * 4


def test_a_database_from_a_newer_release_is_left_alone(stores):
    with stores.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Unavailable, match="newer Ratoon"):
        Stores()


def test_the_home_is_private(stores):
    assert stores.config.home.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("server", [None, "s3_url", "minio_url"])
def test_each_object_store_keeps_the_contract(server, request, monkeypatch):
    if server:
        monkeypatch.setenv("RATOON_S3_URL", request.getfixturevalue(server))
    with Stores() as stores:
        objects, large = stores.objects, bytes(range(256)) * 40_000
        for key, content in (("a/two", b"old"), ("a/two", large), ("a/one", b""), ("a/deeper/three", b"3")):
            objects.put(key, content)
        assert (objects.get("a/one"), objects.get("a/two")) == (b"", large)
        assert (objects.keys("a"), objects.keys("b")) == (["a/deeper/three", "a/one", "a/two"], [])
        for _ in range(2):
            objects.delete("a/one")
        with pytest.raises(NotFound):
            objects.get("a/one")


def test_a_wrong_s3_secret_is_named_and_not_shown(s3_url, monkeypatch):
    monkeypatch.setenv("RATOON_S3_URL", s3_url)
    monkeypatch.setenv("RATOON_S3_SECRET_KEY", "not-the-secret")
    with Stores() as stores, pytest.raises(Unavailable, match="refused") as caught:
        stores.objects.check()
    assert "not-the-secret" not in str(caught.value)
