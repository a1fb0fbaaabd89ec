"""Expert decisions saved by the tiers, on real photos from simulated contributors and simulated, perfect experts.

    python benchmarks/curation.py PHOTOS [--untaught N] [--set teacher=NAME --set teacher_size=N]

Ten photos of each class are imported, and the rest are uploaded in batches, after each of which the worker
scores them and the experts drain the queue. Majority vote and Pl@ntNet's rule need several opinions, so for
them two more contributors label every photo.

With --untaught, that many species are kept out of the project. After the stream, intruders who have had some labels
upheld each send photos of those species at once, with the phone model's guess as the label and no `label_source`.
"""

import argparse
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select

from ratoon import (
    projects,
    releases,
    review_queue,
    reviews,
    survey,
    taxon_edits,
    tokens,
    triage,
)
from ratoon.importing import importer
from ratoon.intake import Intake
from ratoon.stores import Stores
from ratoon.submission import Submission
from ratoon.tables import Job, Observation, Role
from ratoon_cli import overrides
from ratoon_cli.scratch import scratch_home
from ratoon_cli.terminal import print_table, progress
from ratoon_edge.clock import system_clock
from ratoon_edge.model import Model
from ratoon_sim.clock import SimulatedClock
from ratoon_trainer.execution import train_now, work_until_idle

BASE, BATCH = 10, 200
# Error rates of the ordinary contributors, and the shares of the stream that the others send.
SKILLS = [0.01] * 6 + [0.05] * 6 + [0.12] * 6 + [0.3] * 2
ECHOERS, ECHO_SHARE, RING, RING_SHARE = 2, 0.05, 5, 0.02
LOOK_ALIKE_SHARE, HONEST_START = 0.7, 5
# Each intruder's upheld labels, and whether it picks the photos that the phone's model is surest of.
INTRUDERS = [(3, False), (30, False), (100, False), (100, True)]
INTRUSION = 96
TOXIC = {"foxglove": "canterbury bells", "monkshood": "sweet pea"}


@dataclass
class Upload:
    file: survey.LabelledFile
    # The uploader's first, and then the two others'.
    opinions: list[tuple[str, str]]


def simulate_people(files, model, rng):
    ordinary = {f"ordinary {n}": rate for n, rate in enumerate(SKILLS)}
    sent = Counter()
    for position, file in enumerate(files):
        said = [one.label for one in model.identify(file.read(), top=2).candidates]
        # The species that this very photo is most easily taken for.
        look_alike = TOXIC.get(file.label) or next(label for label in said if label != file.label)

        def opinion(who, file=file, look_alike=look_alike):
            if rng.random() >= ordinary[who]:
                return who, file.label
            return who, look_alike if rng.random() < LOOK_ALIKE_SHARE else rng.choice(model.labels)

        opinions, chance = [opinion(who) for who in rng.sample(list(ordinary), 3)], rng.random()
        # The ring arrives in the second half, when automatic acceptance is on.
        if position > len(files) / 2 and chance < 2 * RING_SHARE:
            # Each of its accounts first earns trust with right labels.
            members = [f"ring {n}" for n in rng.sample(range(RING), 3)]
            sent[members[0]] += 1
            opinions = [(who, file.label if sent[members[0]] <= HONEST_START else look_alike) for who in members]
        elif chance > 1 - ECHO_SHARE:
            opinions[0] = f"echo {rng.randrange(ECHOERS)}", said[0]
        yield Upload(file, opinions)


def intrusions(files, model, rng):
    """For each intruder, its uploads of untaught species."""
    guesses = [(file, model.identify(file.read(), top=1).candidates[0]) for file in files]
    for number, (_, is_picky) in sorted(enumerate(INTRUDERS), key=lambda entry: not entry[1][1]):
        if is_picky:
            guesses.sort(key=lambda guess: -guess[1].score)
        else:
            rng.shuffle(guesses)
        chosen, guesses = guesses[:INTRUSION], guesses[INTRUSION:]
        yield number, [Upload(file, [(f"intruder {number}", said.label)]) for file, said in chosen]


def with_intruders(stream):
    """Gives the stream's first photos to the intruders, who label them rightly."""
    senders = [f"intruder {number}" for number, (upheld, _) in enumerate(INTRUDERS) for _ in range(upheld)]
    for upload, who in zip(stream, senders, strict=False):
        upload.opinions[0] = who, upload.file.label
    return stream


def majority(stream):
    for upload in stream:
        ((label, votes),) = Counter(label for _, label in upload.opinions).most_common(1)
        yield label if votes >= 2 else None


def plantnet(stream):
    """Lefort et al. 2024, online: a label is valid with a weight of 2 behind it, and 70% of all the weight."""
    known = defaultdict(set)
    for upload in stream:
        weights = Counter()
        for who, label in upload.opinions:
            weights[label] += len(known[who]) ** 0.5 - len(known[who]) ** 0.2 + math.log(2.1)
        ((label, weight),) = weights.most_common(1)
        valid = label if weight >= 2 and weight >= 0.7 * weights.total() else None
        for who, said in upload.opinions:
            known[who] |= {said} & {valid or upload.file.label}
        yield valid


class Replay:
    """Plays uploads, scoring and reviews. Its records are by observation id."""

    def __init__(self, stores):
        self.stores, self.intake, self.callers = stores, Intake(stores), {}
        # The true label, the expert decisions spent, why it first went to one, and whether the tiers were on by then.
        self.truth, self.decisions, self.reasons, self.was_on = {}, Counter(), {}, {}
        self.is_on = False

    def caller(self, who, role):
        if who not in self.callers:
            with self.stores.database.write() as session:
                secret = tokens.issue(session, projects.find(session, "p"), role, self.stores.clock()).token
                self.callers[who] = tokens.callers(session, [secret])[0]
        return self.callers[who]

    def send(self, upload):
        who, label = upload.opinions[0]
        # The other echoer's app does not say where the label came from.
        said = Submission(label=label, label_source="model" if who == "echo 0" else None)
        receipt, _ = self.intake.upload(self.caller(who, Role.DEVICE), upload.file.parts(), said)
        self.truth[receipt.public_id], self.was_on[receipt.public_id] = upload.file.label, self.is_on
        return receipt.public_id

    def score(self):
        self.stores.clock.advance(timedelta(hours=6))
        with self.stores.database.write() as session:
            triage.queue(session, projects.find(session, "p"), self.stores.clock())
        work_until_idle(self.stores)

    def drain(self):
        """Experts review until the queue is empty, also of what their own verdicts send back."""
        stores, experts = self.stores, [self.caller(f"expert {n}", Role.CURATOR) for n in (1, 2)]
        spent = None
        while spent != (spent := self.decisions.total()):
            for expert in experts:
                with stores.database.write() as session:
                    for item in review_queue.page(session, expert, stores.clock(), 10**6, None, None).items:
                        self.decisions[item.id] += 1
                        self.reasons.setdefault(item.id, item.reason)
                        decision = reviews.Decision(decision="accept", label=self.truth[item.id])
                        reviews.review(session, expert, [item.id], decision, stores.clock())
        with stores.database.read() as session:
            self.is_on = self.is_on or triage.threshold(session, projects.find(session, "p")) is not None

    def play(self, stream, show):
        for start in range(0, len(stream), BATCH):
            show("replaying", start, len(stream))
            for upload in stream[start : start + BATCH]:
                self.send(upload)
            self.score()
            self.drain()

    def accepted(self, ids):
        with self.stores.database.read() as session:
            return len(ids & set(session.scalars(select(Observation.public_id).filter_by(verified_by="auto"))))


def intrude(replay, uploads):
    with replay.stores.database.read() as session:
        print("threshold before the intrusion:", triage.threshold(session, projects.find(session, "p")))
    sent = {number: {replay.send(upload) for upload in own} for number, own in sorted(uploads.items())}
    replay.score()
    at_once = {number: replay.accepted(ids) for number, ids in sent.items()}
    replay.drain()
    rows = [(*INTRUDERS[number], len(ids), at_once[number], replay.accepted(ids)) for number, ids in sent.items()]
    print_table(["upheld labels", "picks its photos", "sent", "accepted", "still so after review"], rows)


def report(stores, stream, truth, decisions, reasons, was_on):
    with stores.database.read() as session:
        found = session.scalars(select(Observation).where(Observation.contributor_id.is_not(None))).all()
    assert {one.state for one in found} == {"verified"}
    pool = [one for one in found if one.split == "train"]
    auto = [one for one in found if one.verified_by == "auto"]
    later = [one.public_id for one in found if was_on[one.public_id]]
    # Echoed labels are counted against the tiers, although a rule sends them to experts too.
    free = [id for id in later if reasons.get(id) not in ("holdout", "calibration", "guarded")]
    wrong = sum(upload.opinions[0][1] != upload.file.label for upload in stream)
    print(f"{len(stream)} uploads, {wrong / len(stream):.1%} wrongly labelled; {len(auto)} accepted automatically")
    groups = {"calibrated, not reserved by rule": free, "calibrated, all": later, "all-in": list(truth)}
    groups["warm-up"] = [id for id in truth if not was_on[id]]
    rows = [
        (name, len(ids), spent := sum(decisions[id] for id in ids), f"{len(ids) / max(spent, 1):.2f}x")
        for name, ids in groups.items()
    ]
    print_table(["", "photos", "expert decisions", "saving"], rows)
    print("why those not reserved went to an expert:", dict(Counter(reasons[id] for id in free if id in reasons)))
    right = sum(one.taxon.name == truth[one.public_id] for one in pool) / len(pool)
    toxic = sum(truth[one.public_id] in TOXIC for one in auto)
    rows = [("Ratoon", f"{len(truth) / decisions.total():.2f}x", f"{right:.2%}", toxic)]
    for name, rule in (("majority vote", majority), ("Pl@ntNet's rule", plantnet)):
        taken = [(label, upload.file.label) for label, upload in zip(rule(stream), stream, strict=True) if label]
        errors, toxic = sum(a != b for a, b in taken), sum(actual in TOXIC for _, actual in taken)
        rows.append(
            (name, f"{len(stream) / max(len(stream) - len(taken), 1):.2f}x", f"{1 - errors / len(stream):.2%}", toxic)
        )
    print_table(["", "all-in saving", "training pool correct", "toxic photos accepted without an expert"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--untaught", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    random.seed(arguments.seed)
    with scratch_home(), Stores(clock=SimulatedClock(system_clock())) as stores:
        with progress() as show:
            files, seen = list(survey.survey(arguments.photos, show).hashes), Counter()
            rng.shuffle(files)
            untaught = sorted({file.label for file in files} - {*TOXIC, *TOXIC.values()})
            untaught = set(rng.sample(untaught, arguments.untaught))
            base, rest, strange = [], [], []
            for file in files:
                seen[file.label] += 1
                (strange if file.label in untaught else base if seen[file.label] <= BASE else rest).append(file)
            with stores.database.write() as session:
                settings = {"strategy": "refit", "k": 10**6, **overrides.parse(arguments.set)}
                projects.create(session, "p", settings, stores.clock())
            importer.run(stores, "p", survey.as_source(base))
            with stores.database.write() as session:
                project = projects.find(session, "p")
                taxon_edits.load_toxic(session, project, list(TOXIC), stores.clock())
                for toxic, look_alike in TOXIC.items():
                    taxon_edits.change(
                        session, project, toxic, taxon_edits.Changes(look_alikes=[look_alike]), stores.clock()
                    )
            run = train_now(stores, "p", {}, show)
            with stores.database.read() as session:
                # The phones' model only has to make plausible mistakes, so the gate's verdict does not matter.
                draft = session.get_one(Job, run["run"]).draft
                digest = draft["sha256"] if draft else releases.find(session, projects.find(session, "p")).sha256
            model, replay = Model(stores.models("p").get(digest)), Replay(stores)
            stream = list(simulate_people(rest, model, rng))
            replay.play(with_intruders(stream) if strange else stream, show)
        report(stores, stream, replay.truth, replay.decisions, replay.reasons, replay.was_on)
        if strange:
            intrude(replay, dict(intrusions(strange, model, rng)))


if __name__ == "__main__":
    main()
