"""Plays seeded random histories of a project. After every step, each model on offer says what the project knows."""

import random
from contextlib import ExitStack
from datetime import timedelta

import pytest

from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.upkeep import backups
from ratoon_edge.model import Model
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Plants, lay_out, ratoon
from tests.warnings.offers import edit, frugal_device, offered, sure_answer, wait

SEEDS = range(4)
GENERA = ["Datura", "Jasminum", "Mentha"]


class History:
    """Each public method is a step. The steps keep their own account of what people have said is toxic or alike."""

    def __init__(self, project, rng, folder, stack):
        self.project, self.rng, self.folder, self.stack = project, rng, folder, stack
        self.numbers = iter(range(1000))
        self.toxic, self.pairs = set(), set()
        self.refused_run = None
        self._connect_devices()

    def mark(self):
        taxon = self._any_taxon()
        edit(self.project, taxon["name"], toxicity="toxic")
        self.toxic.add(taxon["id"])

    def mark_genus(self):
        genus = self._any_taxon()["name"].split()[0]
        if genus in GENERA:
            self._post("taxa/toxic", json={"names": [f"{genus} spp."]})
            self.toxic |= {taxon["id"] for taxon in self._live() if taxon["name"].startswith(genus)}

    def pair(self):
        toxic, name = self._any_taxon(), self._new_name()
        self._post("taxa", json={"name": name, "new_taxon": True})
        untaught = edit(self.project, name, toxicity="toxic", look_alikes=[toxic["name"]])
        self.toxic.add(untaught["id"])
        self.pairs.add((toxic["id"], untaught["id"]))

    def rename(self):
        locale = self.rng.choice(["vi", "en", "fr"])
        edit(
            self.project, self._any_taxon()["name"], rename=self._new_name(), names={locale: f"lá {next(self.numbers)}"}
        )

    def merge(self):
        old, new = self.rng.sample(self._live(), 2)
        if len(self._live()) > 3:
            self._post("taxa/merge", json={"name": old["name"], "into": new["name"]})

    def import_checklist(self):
        toxic, other = self.rng.sample(self._live(), 2)
        path = self.folder / f"checklist{next(self.numbers)}.csv"
        path.write_text(f"scientificName,toxic,look_alikes\n{toxic['name']},yes,{other['name']}\n")
        assert self.project.import_folder(path).skipped == []
        self.toxic.add(toxic["id"])
        self.pairs.add((other["id"], toxic["id"]))

    def import_class(self):
        species, name = 4 + next(self.numbers), self._new_name()
        files = {f"{name}/{number}.jpg": synthetic.draw(species, number) for number in range(6)}
        self.project.import_folder(lay_out(self.folder / f"photos{species}", files), new_taxa=True)

    def refuse(self):
        self.import_class()
        result = train_now(self.project.stores, "plants", {"size_budget_mb": 0.001})
        assert not result["released"]
        self.refused_run = result["run"]

    def override(self):
        """Lets a candidate out that was described before the steps since its refusal."""
        self.project.work()
        if not self.refused_run:
            self.refuse()
            self.mark()
        self._post(f"runs/{self.refused_run}/override", json={"reason": "a test"}, may_conflict=True)
        self.project.work()
        self.refused_run = None

    def stage(self):
        """A canary has been seen, so what is released stays in a rollout, or waits for one."""
        self.project.work()
        self.refuse()
        self.override()

    def steer(self):
        self._post(f"rollout/{self.rng.choice(['pause', 'resume', 'promote', 'promote'])}", may_conflict=True)

    def roll_back(self):
        self._post("rollout/rollback", may_conflict=True)

    def reinstate(self):
        reverted = self.project.as_("admin").get("rollout").json()["reverted"]
        if reverted:
            self._post(f"releases/{self.rng.choice(sorted(reverted))}/reinstate", may_conflict=True)
            self.project.work()

    def restore(self):
        """Backs up with a warning not yet delivered, and goes on in a new home."""
        self.mark()
        number, clock = next(self.numbers), self.project.stores.clock
        backup = self.folder / f"backup{number}"
        backups.backup(self.project.stores, backup, lambda *_: None)
        stores = self.stack.enter_context(Stores(Config.embedded(self.folder / f"home{number}"), clock))
        backups.restore(stores, backup, lambda *_: None)
        self.project = Plants(stores, self.stack.enter_context(serving(stores)))
        self._connect_devices()

    def _connect_devices(self):
        self.devices = [
            self.stack.enter_context(frugal_device(self.project, self.folder / channel, channel=channel))
            for channel in ("stable", "canary")
        ]
        for device in self.devices:
            device.sync()

    def _live(self):
        return [taxon for taxon in self.project.taxa() if not taxon["merged_into"]]

    def _any_taxon(self):
        return self.rng.choice(self._live())

    def _new_name(self):
        return f"{self.rng.choice(GENERA)} {''.join(self.rng.choices('bcdfghklmnprst', k=8))}a"

    def _post(self, path, may_conflict=False, **options):
        answer = self.project.as_("admin").post(path, **options)
        assert answer.is_success or (may_conflict and answer.status_code == 409), answer.text


def expected_warnings(history, taxa, class_id):
    """The toxic taxa that a sure answer of this class has to warn of, by what the history's people said."""

    def now(taxon_id):
        return taxa[taxon_id]["merged_into"] or taxon_id

    toxic = {now(taxon_id) for taxon_id in history.toxic}
    alike = {now(toxic_id) for other_id, toxic_id in history.pairs if now(other_id) == now(class_id)}
    return toxic & ({now(class_id)} | alike)


def check(history):
    taxa = {taxon["id"]: taxon for taxon in history.project.taxa()}
    for model in offered(history.project).values():
        for index, described in enumerate(model.description["taxa"]):
            current = taxa[taxa[described["id"]]["merged_into"] or described["id"]]
            assert (model.labels[index], described["toxicity"]) == (current["name"], current["toxicity"])
            assert current["names"].items() <= model.rules.taxa[index].names.items()
            warned = {warning.label for warning in sure_answer(model, index).toxic_warnings}
            assert warned >= {taxa[toxic]["name"] for toxic in expected_warnings(history, taxa, described["id"])}
    assert not any("warn of" in warning or "no device" in warning for warning in history.project.status().warnings)

    for device, channel in zip(history.devices, ("stable", "canary"), strict=True):
        assert device.sync().errors == []
        model = Model(max((history.folder / channel / "models").glob("*.tflite")).read_bytes())
        for index, described in enumerate(model.description["taxa"]):
            expected = expected_warnings(history, taxa, described["id"])
            assert bool(sure_answer(model, index).toxic_warnings) >= bool(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_model_on_offer_carries_the_current_description(seed, request, artifact, tiny, photo_folder, tmp_path):
    if seed % 2:
        project = request.getfixturevalue("plants")
        project.set(**tiny, strategy="refit")
        project.import_folder(photo_folder)
        (tmp_path / "adopted.tflite").write_bytes(artifact)
        ratoon("model", "import", "plants", tmp_path / "adopted.tflite")
    else:
        project = request.getfixturevalue("released")
    project.set(k=1000, triage=False)
    rng = random.Random(seed)
    steps = [name for name in vars(History) if not name.startswith("_")] * 2
    rng.shuffle(steps)
    with ExitStack() as stack:
        history = History(project, rng, tmp_path, stack)
        for step in steps:
            print(step)
            getattr(history, step)()
            wait(history.project, timedelta(minutes=1))
            check(history)
