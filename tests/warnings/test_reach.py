"""Which classes a name in a toxic list, or a look-alike's name, reaches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon import flags, name_matching
from ratoon.catalogue import Catalogue
from ratoon.tables import Taxon
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from tests.harness import lay_out, ratoon, ratoon_json
from tests.warnings.offers import edit, offered, wait, warned

METEL, FEROX, CASTOR, ACONITE = "Datura metel", "Datura_ferox", "Ricinus communis", "Aconitum carmichaelii"
NEEM, ELEGANS, NIGRUM, TOMATO = (
    "Azadirachta Indica (Neem)",
    "Đoạn trường thảo",
    "Solanum nigrum",
    "Solanum lycopersicum",
)
OTHERS = [
    "Manihot esculenta",
    "Manihot esculenta var. amara",
    "Lilium",
    "plot 1",
    "plot 2",
    "Bean (leaf)",
    "Apple (leaf)",
]
NAMES = [METEL, FEROX, CASTOR, ACONITE, NEEM, ELEGANS, NIGRUM, TOMATO, *OTHERS]


def catalogue():
    details = {METEL: {"common_names": ["Datura"]}, CASTOR: {"family": "Euphorbiaceae"}}
    blank = {"synonyms": [], "names": {}, "common_names": []}
    return Catalogue(Taxon(id=id, name=name, **blank | details.get(name, {})) for id, name in enumerate(NAMES))


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *((genus, [METEL, FEROX]) for genus in ("Datura", "Datura spp.", "datura sp", "Datura L.", "DATURA SPP")),
        *((genus, [METEL, FEROX]) for genus in ("Datura ssp.", "Datura species", "Datura (all)", "all Datura")),
        ("Thorn apples (Datura spp.)", [METEL, FEROX]),
        *((name, [METEL]) for name in ("Datura metel Thunberg", "D. metel", "Datura cf. metel", "3. Datura metel;")),
        *((name, [METEL]) for name in ("Datura metell", "Datrua metel", "Datura (Dutra) metel", '"Datura metel",yes')),
        *((name, [CASTOR]) for name in ("Ricinus communis (castor bean)", "Ricinus communis - castor bean")),
        *((name, [CASTOR]) for name in ("Castor bean (Ricinus communis L.)", "Euphorbiaceae", "• Ricinus communis")),
        *((name, [ACONITE]) for name in ("Aconitum carmichaelii Debeaux", "aconitum carmichaeli debeaux, 1879")),
        *((name, [NEEM]) for name in ("Azadirachta indica A.Juss.", "neem")),
        *((name, [ELEGANS]) for name in ("doan truong thao", "doan truong thoa", "Đoạn trường thảo (lá ngón)")),
        *((name, [NIGRUM]) for name in ("Solanum nigra", "Solanum nigrum agg.", "Solanum nigrum s.l.")),
        ("Datura metel / Solanum nigrum", [METEL, NIGRUM]),
        ("Manihot esculenta Crantz", OTHERS[:2]),
        ("Manihot esculenta Crantz var. amara", OTHERS[1:2]),
        *((name, [METEL]) for name in ("Datura metel L. (Euphorbiaceae)", "Datura metel, Euphorbiaceae")),
        *((name, [NIGRUM]) for name in ("Solanum nigrum (Solanum)", f"{NIGRUM} - often mistaken for: {TOMATO}")),
        *((name, [METEL, FEROX]) for name in ("Datura metel, D. ferox", "Thorn apple (Datura)")),
        *((name, [CASTOR, ACONITE]) for name in ("Aconitum, Ricinus", "Aconitum spp. and Ricinus spp.")),
        *((name, [METEL]) for name in ("**Datura metel**", "<i>Datura metel</i>&nbsp;L.", "Datura metel†")),
        ("Touch-me-not (Ricinus communis)", [CASTOR]),
        ("plot 1", ["plot 1"]),
        ("Bean (leaf)", ["Bean (leaf)"]),
        *((name, []) for name in ("Datura stramonium", "Solanum dulcamara", "Solanum sp. 2", "plot 3", "?", "L.")),
    ],
)
def test_what_a_name_reaches(entry, expected):
    assert [NAMES[id] for id in sorted(flags.reach(catalogue(), entry))] == expected


@given(st.text(min_size=1, max_size=40).filter(lambda text: any(map(str.isalpha, text))))
def test_any_name_reaches_the_taxon_that_has_it(name):
    taxon = Taxon(id=1, name=name, synonyms=[], names={}, common_names=[])
    assert flags.reach(Catalogue([taxon]), name) == {1}
    assert name_matching.listed_names(name)[0]


@given(st.sampled_from([METEL, CASTOR, ACONITE, NIGRUM, TOMATO]), st.data())
def test_one_slip_anywhere_leaves_a_label_similar_to_its_name(name, data):
    place = data.draw(st.integers(0, len(name) - 2))
    letter = data.draw(st.sampled_from("abcdefghijklmnopqrstuvwxyz"))
    start, here, following, end = name[:place], name[place], name[place + 1], name[place + 2 :]
    middle = data.draw(st.sampled_from([following, letter + following, here + letter + following, following + here]))
    assert NAMES.index(name) in catalogue().every_name.similar(start + middle + end)


CLASSES = ["Nerium oleander", METEL, ACONITE, CASTOR, "Mentha arvensis"]
ENTRIES = ["Nerium oleander", "Datura spp.", "Aconitum carmichaelii Debeaux", "Ricinus communis (castor bean)"]


def import_classes(plants, folder, names, first=0, **options):
    files = {f"{name}/1.jpg": first + number for number, name in enumerate(names)}
    return plants.import_folder(lay_out(folder, files), **options)


def toxicity(plants):
    return {taxon["name"]: taxon["toxicity"] for taxon in plants.taxa()}


def load(how, entries, tmp_path):
    """Returns the command's report."""
    if how == "list":
        (tmp_path / "toxic.txt").write_text("\n".join(entries))
        return ratoon_json("taxon", "toxic", "plants", tmp_path / "toxic.txt")
    (tmp_path / "checklist.csv").write_text("scientificName,toxic\n" + "".join(f"{entry},yes\n" for entry in entries))
    return ratoon_json("import", "plants", tmp_path / "checklist.csv")


@pytest.mark.parametrize("how", ["list", "checklist"])
def test_a_list_as_people_write_it_marks_its_classes_and_later_ones(plants, tmp_path, how):
    import_classes(plants, tmp_path / "photos", CLASSES)
    assert load(how, ENTRIES, tmp_path)["unreached"] == []
    assert toxicity(plants) == dict.fromkeys(CLASSES[:4], "toxic") | {"Mentha arvensis": "unknown"}
    import_classes(plants, tmp_path / "later", ["Datura stramonium"], first=10)
    added = plants.as_("curator").post("taxa", json={"name": "Datura innoxia"}).json()
    assert (toxicity(plants)["Datura stramonium"], added["toxicity"]) == ("toxic", "toxic")


def test_a_checklist_that_comes_before_the_photos_marks_them_too(plants, tmp_path):
    load("checklist", ENTRIES, tmp_path)
    assert import_classes(plants, tmp_path / "photos", CLASSES).unverified == 0
    assert [photo.taxon.toxicity for photo in sorted(plants.observations(), key=lambda p: p.taxon.name)] == [
        "toxic", "toxic", "unknown", "toxic", "toxic",
    ]  # fmt: skip


@pytest.mark.parametrize("how", ["list", "checklist"])
def test_a_genus_that_is_also_a_common_name_marks_the_genus(plants, tmp_path, how):
    import_classes(plants, tmp_path / "photos", [METEL, "Datura innoxia", "Mentha arvensis"])
    edit(plants, METEL, names={"en": "Datura"})
    load(how, ["Datura"], tmp_path)
    assert toxicity(plants) == {METEL: "toxic", "Datura innoxia": "toxic", "Mentha arvensis": "unknown"}


def test_a_species_that_was_marked_harmless_is_spared_by_its_genus_but_not_by_its_own_name(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [NIGRUM, TOMATO])
    edit(plants, TOMATO, toxicity="harmless")
    load("list", ["Solanum spp."], tmp_path)
    assert toxicity(plants) == {NIGRUM: "toxic", TOMATO: "harmless"}
    load("list", [TOMATO], tmp_path)
    assert toxicity(plants)[TOMATO] == "toxic"


def test_names_that_reach_no_class_are_reported_first(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", CLASSES)
    (tmp_path / "toxic.txt").write_text("Datura spp.\nConium maculatum\n")
    lines = ratoon("taxon", "toxic", "plants", tmp_path / "toxic.txt").stdout.splitlines()
    assert ("reach NO class" in lines[0], lines[1]) == (True, "  'Conium maculatum'")
    answer = plants.as_("admin").post("taxa/toxic", json={"names": ["Datura spp.", "Taxus"]}).json()
    assert answer == {"unreached": ["Taxus"], "classes": {"Datura spp.": [METEL]}, "added": ["Taxus"]}
    (tmp_path / "checklist.csv").write_text("scientificName,toxic,family\nCicuta virosa,yes,Apiaceae\n")
    lines = ratoon("import", "plants", tmp_path / "checklist.csv").stdout.splitlines()
    assert ("reach NO class" in lines[0], lines[1]) == (True, "  'Cicuta virosa'")


@pytest.fixture
def named(released):
    for species, name in enumerate(["Jasminum sambac", "Jasminum officinale", "Solanum", "Mentha arvensis"]):
        edit(released, synthetic.label(species), rename=name)
    return released


@pytest.mark.parametrize("genus", ["Jasminum", "Jasminum spp."])
def test_the_species_of_a_look_alike_genus_warn(named, tmp_path, genus):
    (tmp_path / "checklist.csv").write_text(f"scientificName,toxic,look_alikes\nGelsemium elegans,yes,{genus}\n")
    named.import_folder(tmp_path / "checklist.csv")
    jasmines = ["Jasminum sambac", "Jasminum officinale"]
    assert warned(Model(named.artifact())) == {name: {"Gelsemium elegans"} for name in jasmines}

    later = named.upload(synthetic.draw(5, 0), label="Jasminum nudiflorum").json()["id"]
    assert named.review(later).json()["reason"] == "second_opinion"
    edit(named, "Gelsemium elegans", look_alikes=[])
    wait(named)
    assert [warned(model) for model in offered(named).values()] == [{}]
    edit(named, "Gelsemium elegans", look_alikes=["Mentha"])
    wait(named)
    assert [warned(model) for model in offered(named).values()] == [{"Mentha arvensis": {"Gelsemium elegans"}}]


def test_a_class_that_is_a_genus_warns_of_its_toxic_species_and_makes_no_other_toxic(named):
    for name in ("Solanum dulcamara", TOMATO):
        named.as_("curator").post("taxa", json={"name": name}).raise_for_status()
    edit(named, "Solanum dulcamara", toxicity="toxic")
    wait(named)
    assert [warned(model) for model in offered(named).values()] == [{"Solanum": {"Solanum dulcamara"}}]
    assert toxicity(named)[TOMATO] == "unknown"


def test_a_class_that_was_renamed_from_its_genus_no_longer_stands_for_it(named):
    named.as_("curator").post("taxa", json={"name": TOMATO}).raise_for_status()
    edit(named, "Solanum", rename="Solanum dulcamara", toxicity="toxic")
    assert toxicity(named)[TOMATO] == "unknown"


def test_a_class_under_a_toxic_species_common_name_without_its_diacritics_is_marked(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", ["doan truong thao"])
    (tmp_path / "checklist.csv").write_text(f"scientificName,toxic,name:vi\nGelsemium elegans,yes,{ELEGANS}\n")
    plants.import_folder(tmp_path / "checklist.csv")
    assert toxicity(plants)["doan truong thao"] == "toxic"


def import_rows(plants, tmp_path, rows, **options):
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    return plants.import_folder(tmp_path / "rows.csv", **options)


def test_an_entry_outlasts_the_only_class_that_it_reached_being_spared(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [TOMATO])
    load("list", ["Solanum spp."], tmp_path)
    edit(plants, TOMATO, toxicity="harmless")
    import_classes(plants, tmp_path / "later", [NIGRUM], first=10)
    assert toxicity(plants) == {TOMATO: "harmless", NIGRUM: "toxic"}


def test_a_mark_can_be_taken_back_or_the_answer_says_why_not(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [TOMATO, NIGRUM, "Datura", METEL])
    load("list", ["Solanum spp.", "Datura"], tmp_path)
    assert (edit(plants, TOMATO, toxicity="unknown")["toxicity"], toxicity(plants)[NIGRUM]) == ("unknown", "toxic")
    assert plants.as_("admin").patch("taxa", json={"name": METEL, "toxicity": "unknown"}).status_code == 409
    assert [edit(plants, name, toxicity="unknown")["toxicity"] for name in ("Datura", METEL)] == ["unknown"] * 2


def test_a_remark_about_a_harmless_species_leaves_it_harmless(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [TOMATO, NIGRUM])
    edit(plants, TOMATO, toxicity="harmless")
    load("list", [f"Solanum spp. (except {TOMATO})", f"{NIGRUM} (see {TOMATO})", f"{NIGRUM}; {TOMATO}"], tmp_path)
    assert toxicity(plants) == {TOMATO: "harmless", NIGRUM: "toxic"}


def test_correcting_a_class_does_not_mark_the_genus_that_it_was_taken_for(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", ["Ipomoea sp.", "Ipomoea batatas"])
    edit(plants, "Ipomoea sp.", rename=METEL, toxicity="toxic")
    assert toxicity(plants) == {METEL: "toxic", "Ipomoea batatas": "unknown"}


def test_a_number_in_a_checklist_is_a_name_and_not_an_id(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [TOMATO, NIGRUM])
    load("checklist", ["2"], tmp_path)
    assert toxicity(plants) == {TOMATO: "unknown", NIGRUM: "unknown", "2": "toxic"}


def test_a_late_row_spares_a_species_of_a_genus_in_an_early_one(plants, tmp_path):
    import_classes(plants, tmp_path / "photos", [TOMATO, NIGRUM])
    rows = ["scientificName,toxic", "Solanum spp.,yes", *(f"plot {n}," for n in range(70)), f"{TOMATO},no"]
    assert import_rows(plants, tmp_path, rows).skipped == []
    assert [toxicity(plants)[name] for name in (TOMATO, NIGRUM)] == ["harmless", "toxic"]


@pytest.mark.parametrize("is_toxic_first", [True, False])
def test_a_misspelt_row_of_another_checklist_is_marked(plants, tmp_path, is_toxic_first):
    toxic = ["scientificName,toxic,name:vi", f"Gelsemium elegans,yes,{ELEGANS}", f"{ACONITE},yes,Ô đầu"]
    other = ["scientificName,name:fr", "doan truong thao,une liane", "Aconitum carmichaeli,aconit"]
    for rows in [toxic, other] if is_toxic_first else [other, toxic]:
        import_rows(plants, tmp_path, rows)
    assert list(toxicity(plants).values()) == ["toxic"] * 4


def test_two_rows_of_one_checklist_are_two_plants(plants, tmp_path):
    import_rows(plants, tmp_path, ["scientificName,toxic", "Eucalyptus macrocarpa,yes", "Eucalyptus microcarpa,"])
    assert toxicity(plants) == {"Eucalyptus microcarpa": "unknown", "Eucalyptus macrocarpa": "toxic"}


def test_a_dry_run_of_a_released_project_reports_and_marks_nothing(named, tmp_path):
    report = import_rows(named, tmp_path, ["scientificName,toxic", "Jasminum,yes", "Taxus,yes"], dry_run=True)
    assert (report.unreached, set(toxicity(named).values())) == (["Taxus"], {"unknown"})
