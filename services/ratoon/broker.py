"""Wakes workers through Celery. A message names only a lane: the jobs table says what there is to do."""

import logging
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from celery import Celery

from ratoon.config import Config
from ratoon.errors import Invalid
from ratoon.tables import Lane

WORK = "ratoon.work"
# The values of `ssl_cert_reqs` that Kombu knows. With any other it would fail at each connection.
CERTIFICATE_MODES = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")

log = logging.getLogger(__name__)


def celery_app(config: Config) -> Celery:
    # Kombu reads a semicolon as the start of a URL to fail over to.
    urls = [_verifying(url, config.broker_ca_file) for url in config.broker().split(";")]
    app = Celery("ratoon", broker=";".join(urls), set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if config.broker_url:
        app.conf.broker_transport_options = {"socket_connect_timeout": 5, "socket_timeout": 15}
    return app


def _verifying(url: str, ca_file: Path | None) -> str:
    """Adds to a `rediss://` URL the options that check the server's chain and name, which Kombu otherwise skips.

    They go in the URL because any `ssl_` option there, such as a client's certificate, replaces all given elsewhere.
    """
    if not url.lower().startswith("rediss://"):
        return url
    address, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    if ca_file:
        options["ssl_ca_certs"] = str(ca_file)
    options.update(parse_qsl(query))
    if options["ssl_cert_reqs"] not in CERTIFICATE_MODES:
        raise Invalid(f"RATOON_BROKER_URL has ssl_cert_reqs={options['ssl_cert_reqs']}; leave that option out")
    return f"{address}?{urlencode(options)}"


def queue_of(lane: Lane) -> str:
    """A queue for each lane, so that a message reaches a worker that serves it."""
    return f"ratoon.{lane}"


def wake(app: Celery, lane: Lane = Lane.RELEASE, times: int = 1) -> None:
    """Call after the commit. A lost message only delays the job until the next sweep."""
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            for _ in range(times):
                app.send_task(WORK, [lane.value], queue=queue_of(lane), connection=connection)
    except Exception as error:  # Each transport has errors of its own.
        log.warning("could not wake a worker: %s", error)
