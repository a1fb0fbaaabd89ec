"""Writes docs/device-vectors.json anew, with fresh keys. Run it only when the device specification changes."""

import base64
import hashlib
import json
from pathlib import Path

import bsdiff4
from joserfc import jws
from joserfc.jwk import ECKey

PATH = Path(__file__).parents[2] / "docs/device-vectors.json"
FIRST, SECOND, STRANGER = (ECKey.generate_key("P-256", auto_kid=True) for _ in range(3))


def sign(key, kind, /, **payload):
    return jws.serialize_compact({"alg": "ES256", "typ": f"ratoon-{kind}", "kid": key.kid}, json.dumps(payload), key)


def manifest(key=FIRST, kind="manifest", **changes):
    fields = {"project": "herbs", "sequence": 11, "expires_at": "2027-02-01T00:00:00+00:00", "rotations": []}
    return sign(key, kind, **fields | {"version": 0, "artifact": None, "patches": []} | changes)


def rotation(old, new, project="herbs"):
    return sign(old, "rotation", project=project, key=new.as_dict(private=False))


def manifests():
    header, payload, signature = manifest().split(".")
    unsigned = base64.urlsafe_b64encode(b'{"alg":"none","typ":"ratoon-manifest"}').decode().rstrip("=")
    cases = [
        ("newer", manifest(), "accepted", FIRST),
        ("the same again", manifest(sequence=10), "accepted", FIRST),
        ("older", manifest(sequence=9), "replayed", FIRST),
        ("expired", manifest(expires_at="2027-01-01T00:00:00+00:00"), "expired", FIRST),
        ("another project's", manifest(project="trees"), "project", FIRST),
        ("another key's", manifest(STRANGER), "signature", FIRST),
        ("tampered", f"{header}.{manifest(version=9).split('.')[1]}.{signature}", "signature", FIRST),
        ("unsigned", f"{unsigned}.{payload}.", "signature", FIRST),
        ("of the wrong type", manifest(kind="rotation"), "signature", FIRST),
        ("after a rotation", manifest(SECOND, rotations=[rotation(FIRST, SECOND)]), "accepted", SECOND),
        ("by the retired key", manifest(FIRST, rotations=[rotation(FIRST, SECOND)]), "signature", FIRST),
        ("after a stranger's rotation", manifest(SECOND, rotations=[rotation(STRANGER, SECOND)]), "signature", FIRST),
        (
            "after another project's rotation",
            manifest(SECOND, rotations=[rotation(FIRST, SECOND, "trees")]),
            "project",
            FIRST,
        ),
    ]
    return {
        "pinned": {"project": "herbs", "key": FIRST.as_dict(private=False), "sequence": 10},
        "now": "2027-01-15T00:00:00+00:00",
        "cases": [
            {"name": name, "jws": text, "result": result, "then_pinned": key.kid} for name, text, result, key in cases
        ],
    }


def buckets():
    pairs = [
        (f"herbs:{version}", f"00000000-0000-4000-8000-00000000000{device}")
        for version in (2, 3)
        for device in range(3)
    ]
    digests = [hashlib.sha256(f"{salt}:{device}".encode()).hexdigest() for salt, device in pairs]
    return [
        {"salt": salt, "device_id": device, "sha256": digest, "bucket": int(digest[:8], 16) % 100}
        for (salt, device), digest in zip(pairs, digests, strict=True)
    ]


def routes():
    sizes = {(1, 2): 300, (2, 3): 300, (3, 4): 300, (2, 4): 700, (4, 5): 150, (3, 5): 400}
    patches = [{"from_version": old, "to_version": new, "size": size} for (old, new), size in sizes.items()]
    cases = [([], []), ([4], [4, 5]), ([3], [3, 5]), ([2], [2, 3, 5]), ([1], []), ([1, 4], [4, 5]), ([9], [])]
    return {
        "version": 5,
        "size": 1000,
        "patches": patches,
        "cases": [{"held": held, "via": via} for held, via in cases],
    }


def patch():
    old, new = bytes(range(200)), bytes(range(100)) + b"a new class" + bytes(range(101, 201))
    parts = {"old": old, "patch": bsdiff4.diff(old, new), "new": new}
    return {name: base64.b64encode(content).decode() for name, content in parts.items()}


def answers():
    """The expected answers are worked by hand."""
    names = [
        "Mentha arvensis",
        "Mentha spicata",
        "Ocimum basilicum",
        "Solanum dulcamara",
        "Daucus carota",
        "Solanum nigrum",
    ]
    families = ["Lamiaceae"] * 3 + ["Solanaceae", "Apiaceae", "Solanaceae"]
    taxa = [
        {"id": id, "name": name, "toxicity": "unknown", "genus": name.split()[0], "family": family}
        for id, (name, family) in enumerate(zip(names, families, strict=True), 1)
    ]
    taxa[0]["names"], taxa[3]["toxicity"], taxa[4]["resembles"] = {"vi": "Bạc hà"}, "toxic", [7]
    mint, flat = [0.99, 0.004, 0.003, 0.001, 0.001, 0.001], [0.2, 0.19, 0.18, 0.17, 0.16, 0.1]
    nightshade, hemlock = [names[3], None], ["Conium maculatum", names[4]]
    cases = [
        ("a species", [mint], None, "species", names[0], [0], []),
        ("in the user's language", [mint], "vi-VN", "species", "Bạc hà", [0], []),
        ("a genus", [[0.45, 0.54, 0.007, 0.001, 0.001, 0.001]], None, "genus", "Mentha", [1, 0], []),
        ("a family", [[0.5, 0.09, 0.407, 0.001, 0.001, 0.001]], None, "family", "Lamiaceae", [0, 2], []),
        ("unsure", [[0.6, 0.001, 0.001, 0.001, 0.396, 0.001]], None, "unsure", None, [0, 4], [hemlock]),
        ("a toxic outsider", [[0.976, 0.001, 0.001, 0.02, 0.001, 0.001]], None, "species", names[0], [0], [nightshade]),
        ("unknown", [flat], None, "unknown", None, [0, 1, 2, 3, 4], [nightshade, hemlock]),
        ("one blurred photo", [mint, flat], None, "species", names[0], [0], [nightshade, hemlock]),
        ("one lucky photo", [mint, *[flat] * 4], None, "unknown", None, [0], [nightshade, hemlock]),
    ]
    keys = ("case", "photos", "locale", "kind", "name", "candidates", "toxic_warnings")
    return {
        "taxa": taxa,
        "other_toxic_taxa": [{"id": 7, "name": "Conium maculatum", "toxicity": "toxic", "genus": "Conium"}],
        "leads": [6.0] * 6,
        "thresholds": {"shortlist": 0.15, "unknown": 0.3, "confident": 0.8, "toxic_warning": 0.01},
        "cases": [dict(zip(keys, one, strict=True)) | {"candidates": [names[n] for n in one[5]]} for one in cases],
    }


if __name__ == "__main__":
    vectors = {
        "manifests": manifests(),
        "buckets": buckets(),
        "routes": routes(),
        "patch": patch(),
        "answers": answers(),
    }
    PATH.write_text(json.dumps(vectors, indent=1) + "\n")
