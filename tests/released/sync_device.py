"""Syncs a device's folder with the released library, and prints what happened as JSON.

Arguments: the folder, the project's URL, the enrolment key, and a photo to identify afterwards.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import httpx

from ratoon_edge.device import Device


class Recording(httpx.HTTPTransport):
    def __init__(self):
        super().__init__()
        self.paths = []

    def handle_request(self, request):
        self.paths.append(request.url.path)
        return super().handle_request(request)


def main(folder, url, enrolment_key, photo):
    transport = Recording()
    with Device(folder, url, enrolment_key=enrolment_key, transport=transport) as device:
        report = device.sync()
        answer = device.identify(Path(photo).read_bytes())
        outcome = asdict(report) | {
            "version": device.version,
            "downloads": [kind for path in transport.paths for kind in ("artifacts", "patches") if f"/{kind}/" in path],
            "label": answer.candidates[0].label,
            "toxic_warnings": [warning.label for warning in answer.toxic_warnings],
        }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
