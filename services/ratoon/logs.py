"""Logs as one JSON object a line, on stderr. Callers pass no token or position; a secret that slips in is masked."""

import json
import logging
import re
from datetime import UTC, datetime

SECRETS = re.compile(r"ratoon_[\w-]{43}|(?<=/welcome/)[\w-]+|(?<=://)[^/@\s\"]*:[^/@\s\"]+(?=@)")
# What every record has; anything else came as `extra`.
STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        line |= {name: value for name, value in vars(record).items() if name not in STANDARD}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return SECRETS.sub("***", json.dumps(line, default=str))


def configure() -> None:
    (handler := logging.StreamHandler()).setFormatter(_Json())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("ratoon", "ratoon_cli", "ratoon_gateway", "ratoon_trainer"):
        logging.getLogger(name).setLevel(logging.INFO)
