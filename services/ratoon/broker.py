"""Wakes workers through Celery. A message names only a lane: the jobs table says what there is to do."""

import logging

from celery import Celery

from ratoon.config import Config
from ratoon.tables import Lane

WORK = "ratoon.work"

log = logging.getLogger(__name__)


def celery_app(config: Config) -> Celery:
    app = Celery("ratoon", broker=config.broker(), set_as_current=False)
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
