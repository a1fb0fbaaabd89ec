import random

from ratoon import guards, projects, taxa, taxon_edits
from ratoon.tables import Observation
from ratoon_sim import synthetic


def test_a_search_of_the_project_finds_what_a_look_at_each_observation_does(either_database, plants):
    rng, now = random.Random(0), plants.stores.clock()
    for number in range(40):
        plants.upload(synthetic.draw(0, number))
    with plants.stores.database.write() as session:
        project = projects.find(session, "plants")
        ids = [taxa.add(session, project, f"Mentha {letter * 3}").id for letter in "abcdefghijklm"]
        for name in ("Mentha aaa", "Mentha bbb"):
            taxon_edits.change(session, project, name, taxon_edits.Changes(names={"en": "mint"}), now)
        taxon_edits.merge(session, project, "Mentha ccc", "Mentha lll", now)
        labels = [None, "mint", "MENTHA CCC", "Mentha ddd L.", f"taxon:{ids[4]}", "100% 'odd' $1"]
        every = session.query(Observation).all()
        for one in every:
            one.proposed_label, one.taxon_id = rng.choice(labels), rng.choice([None, *ids])
            one.suggestions = [[rng.choice([int, float])(id), rng.choice([0.01, 0.5])] for id in rng.sample(ids, 2)]
        current = sorted({taxa.current(session, id).id for id in ids})
        for among in [*({id} for id in current), set(current[::3]), {ids[0], *range(1000, 2000)}]:
            expected = {one.id: one.group_id for one in every if guards.suspected(session, one) & among}
            assert guards.suspects(session, project, among) == expected != {}
