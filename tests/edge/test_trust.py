import base64
import json
from datetime import timedelta

import httpx
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from ratoon_sim import synthetic
from tests.harness import Meddler, Plants, ratoon, ratoon_json

DAY = timedelta(days=1)


def unpadded(text):
    return base64.urlsafe_b64decode(text + "==")


def signed(project):
    return project.as_("curator").get("manifest.jws").content


def serving_instead(content):
    def swap(request, response):
        if request.url.path.endswith("manifest.jws"):
            return httpx.Response(200, content=content, headers={"Date": response.headers["Date"]})

    return Meddler(swap)


def test_the_jws_is_the_readable_manifest_signed_with_es256(released):
    header, payload, signature = signed(released).decode().split(".")
    assert unpadded(payload) == released.as_("curator").get("manifest").content
    assert json.loads(unpadded(header))["alg"] == "ES256"
    jwk, raw = ratoon_json("key", "show", "plants"), unpadded(signature)
    assert "d" not in jwk
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\4" + unpadded(jwk["x"]) + unpadded(jwk["y"]))
    der = encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:]))
    key.verify(der, f"{header}.{payload}".encode(), ec.ECDSA(hashes.SHA256()))


@pytest.mark.parametrize("fault", ["tampered", "replayed", "expired", "oversized", "another project's"])
def test_a_bad_manifest_is_refused_and_the_model_kept(released, start, clock, fault):
    released.stores.clock = clock
    first = signed(released)
    released.release()
    start(released).sync()
    released.release()
    header, payload, signature = signed(released).split(b".")
    changed = base64.urlsafe_b64encode(unpadded(payload.decode()).replace(b'"version": 3', b'"version": 4')).rstrip(
        b"="
    )
    bad, cause = {
        "tampered": (b".".join([header, changed, signature]), "not signed by the pinned key"),
        "replayed": (first, "was seen before"),
        "expired": (signed(released), "expired"),
        "oversized": (signed(released) + b" " * 10**7, "more than 100000 bytes"),
        "another project's": (signed(Plants(released.stores, released.root, "other").create()), "not signed by"),
    }[fault]
    clock.advance(31 * DAY if fault == "expired" else DAY)
    device = start(released, serving_instead(bad))
    assert cause in device.sync().errors[0]
    assert (device.version, device.identify(synthetic.draw(1, 900)).candidates[0].label) == (2, synthetic.label(1))
    released.sweep()
    assert start(released).sync().updated


def test_the_sweep_signs_again_long_before_expiry_and_status_warns_if_it_does_not(released, clock):
    released.stores.clock = clock
    sequences = []
    for days in (0, 5, 5):
        clock.advance(days * DAY)
        released.sweep()
        sequences.append(released.manifest()["sequence"])
    assert sequences[0] == sequences[1] < sequences[2]
    clock.advance(16 * DAY)
    assert "unless the sweep signs" in released.status().warnings[-1]
    metrics = httpx.get(f"{released.root}/metrics").text
    (expiry,) = (line.split()[1] for line in metrics.splitlines() if line.startswith("ratoon_manifest_expiry"))
    assert float(expiry) == pytest.approx((clock() + 14 * DAY).timestamp(), abs=5)


def test_a_device_follows_rotations_that_it_slept_through(released, start):
    shipped = ratoon_json("key", "show", "plants")
    start(released, public_key=shipped).sync()
    for _ in range(2):
        ratoon("key", "rotate", "plants")
    for _ in range(2):
        released.release()
        assert start(released, public_key=shipped).sync().updated
    assert len(list((released.stores.config.home / "keys").iterdir())) == 1


def test_a_lost_key_is_never_silently_replaced_and_devices_need_the_new_one(released, start):
    start(released).sync()
    for file in (released.stores.config.home / "keys").iterdir():
        file.unlink()
    assert "signing key of plants is not at" in ratoon("train", "plants", check=False).stderr
    assert ratoon("key", "rotate", "plants", check=False).returncode == 1
    new = ratoon_json("key", "rotate", "plants", "--lost")
    released.release()
    assert "not signed by the pinned key" in start(released).sync().errors[0]
    assert start(released, public_key=new).sync().updated
