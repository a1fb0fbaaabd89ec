"""Where this installation keeps its state, read from `RATOON_*` variables and secret files."""

import os
from pathlib import Path

import platformdirs
from pydantic import Field, FilePath, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ratoon.errors import Invalid

DATABASE_FILE = "ratoon.sqlite"


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RATOON_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("ratoon"))
    public_url: HttpUrl | None = None
    database_url: str | None = Field(None, repr=False)
    database_password: SecretStr | None = None
    broker_url: str | None = Field(None, repr=False)
    broker_password: SecretStr | None = None
    broker_ca_file: FilePath | None = None
    s3_url: str | None = Field(None, repr=False)
    s3_access_key: str | None = None
    s3_secret_key: SecretStr | None = None
    s3_region: str | None = None
    keys_dir: Path | None = None
    threads: int = Field(default_factory=lambda: os.cpu_count() or 1, ge=1)
    sweep_seconds: float = Field(5.0, gt=0)
    lease_seconds: float = Field(60.0, gt=0)
    checkpoint_seconds: float = Field(300.0, gt=0)
    training_processes: int = Field(1, ge=1, le=16)
    token_rate: int = Field(12_000, ge=1)
    enrolment_rate: int = Field(6000, ge=1)
    sign_in_rate: int = Field(60, ge=1)
    webhook_url: HttpUrl | None = Field(None, repr=False)
    webhook_secret: SecretStr | None = None
    s3_public_url: HttpUrl | None = None

    @classmethod
    def embedded(cls, home: Path) -> "Config":
        """All in this folder, whatever the environment says."""
        return cls.model_construct(home=home)

    def model_post_init(self, _: object) -> None:
        self.home = self.home.expanduser().absolute()

    def keys_folder(self) -> Path:
        return self.keys_dir or self.home / "keys"

    def url(self, path: str) -> str:
        return str(self.public_url or "http://127.0.0.1:8000").rstrip("/") + path

    def database(self) -> URL:
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.home / DATABASE_FILE))
        url = _url("RATOON_DATABASE_URL", self.database_url, self.database_password)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite":
            raise Invalid(f"RATOON_DATABASE_URL names {url.drivername}; use a postgresql:// or sqlite:// URL")
        return url

    def broker(self) -> str:
        if self.broker_url is None:
            return f"sqla+sqlite:///{self.home / 'broker.sqlite'}"
        if self.broker_password is None:
            return self.broker_url
        url = _url("RATOON_BROKER_URL", self.broker_url, self.broker_password)
        return url.set(username=url.username or "").render_as_string(hide_password=False)


def load_config() -> Config:
    try:
        return Config(_secrets_dir=os.environ.get("RATOON_SECRETS_DIR") or None)
    except ValidationError as error:
        finding = error.errors()[0]
        raise Invalid(f"RATOON_{str(finding['loc'][0]).upper()}: {finding['msg']}") from error


def _url(name: str, text: str, password: SecretStr | None) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError) as error:
        raise Invalid(f"{name} is not a URL of the form scheme://user:password@host:port/name") from error
    return url.set(password=password.get_secret_value()) if password else url
