"""The device library against the published vectors, and a client that uses nothing of ours."""

import base64
import hashlib
import io
import json
import urllib.parse
import urllib.request
import zipfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import bsdiff4
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from ratoon_edge import offers, trust
from ratoon_edge.errors import Untrusted
from ratoon_sim import synthetic
from tests.harness import picture

VECTORS = json.loads((Path(__file__).parents[2] / "docs/device-vectors.json").read_text())


@pytest.mark.parametrize("case", VECTORS["manifests"]["cases"], ids=lambda case: case["name"])
def test_manifests(case):
    pin, result = trust.Pin(**VECTORS["manifests"]["pinned"]), "accepted"
    try:
        _, pin = trust.verify(case["jws"].encode(), pin, datetime.fromisoformat(VECTORS["manifests"]["now"]))
    except Untrusted as refusal:
        result = refusal.cause
    assert (result, pin.key["kid"]) == (case["result"], case["then_pinned"])


def test_buckets():
    found = [offers.bucket(one["salt"], one["device_id"]) for one in VECTORS["buckets"]]
    assert found == [one["bucket"] for one in VECTORS["buckets"]]
    spread = Counter(offers.bucket("herbs:2", str(device)) for device in range(20_000))
    assert (len(spread), min(spread.values()) > 150, max(spread.values()) < 250) == (100, True, True)


@pytest.mark.parametrize("case", VECTORS["routes"]["cases"], ids=lambda case: str(case["held"]))
def test_routes(case):
    given = VECTORS["routes"]
    patches = [offers.Patch("", "", **one) for one in given["patches"]]
    chain = offers.cheapest_chain(
        offers.Offer(given["version"], offers.File("", "", given["size"]), patches, None), case["held"]
    )
    assert [one.from_version for one in chain] + [one.to_version for one in chain[-1:]] == case["via"]


def test_the_patch():
    old, patch, new = (base64.b64decode(VECTORS["patch"][name]) for name in ("old", "patch", "new"))
    assert bsdiff4.patch(old, patch) == new


def test_a_minimal_client_needs_only_http_and_the_whole_file(released):
    def call(url, token, body=None, **headers):
        request = urllib.request.Request(url, body, {"Authorization": f"Bearer {token}", **headers})
        with urllib.request.urlopen(request) as response:
            return response.read()

    released.release()
    photo = synthetic.draw(3, 900)
    token = json.loads(call(f"{released.url}/devices", released.token("enrol"), b""))["token"]
    form = b'--part\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n%s\r\n--part--\r\n' % photo
    call(f"{released.url}/observations", token, form, **{"Content-Type": "multipart/form-data; boundary=part"})
    named = json.loads(call(f"{released.url}/manifest", token))["artifact"]
    model = call(urllib.parse.urljoin(f"{released.url}/manifest", named["url"]), token)
    assert hashlib.sha256(model).hexdigest() == named["sha256"]

    labels = zipfile.ZipFile(io.BytesIO(model)).read("labels.txt").decode().splitlines()
    run = Interpreter(model_content=model).get_signature_runner()
    scores = run(image=np.asarray(picture(photo).resize((32, 32)))[None])["probabilities"]
    assert (labels[scores.argmax()], len(released.queue())) == (synthetic.label(3), 1)
