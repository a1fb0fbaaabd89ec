import unicodedata

import pytest

from ratoon import licences, nomenclature
from ratoon_sim import synthetic
from tests.harness import lay_out

CHECKLIST = """speciesKey,authorship,basionym,canonicalName,class,family,genus,scientificName,vernacularName,vietnameseName
2705275,(DC.) Stapf,Andropogon citratus DC.,Cymbopogon citratus,Liliopsida,Poaceae,Cymbopogon,Cymbopogon citratus (DC.) Stapf,Lemongrass,Sả; Sả chanh; Cà phéc (Tày)
2705276,(L.) Rendle,,Cymbopogon nardus,Liliopsida,Poaceae,Cymbopogon,Cymbopogon nardus (L.) Rendle,,"Sả, Sả Java"
"""  # noqa: E501


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Abelmoschus esculentus (L.) Moench", "abelmoschus  esculentus"),
        ("Piper betle L.", "Piper_betle"),
        ("Abroma augustum (L.) L.fil.", "Abroma augustum (L.) L. f."),
        ("Amblyomma americanum (Linnaeus, 1758)", "Amblyomma americanum Linnaeus, 1758"),
        ("Abrus fruticulosus Wall. ex Wight & Arn.", "Abrus fruticulosus"),
        ("Abrus mollis Hance", "Abrus mollis"),
        ("Brassica oleracea L. var. capitata", "Brassica oleracea var. capitata L."),
        ("Mentha \N{MULTIPLICATION SIGN}piperita L.", "Mentha x piperita"),
        ("Ficus Religiosa L.", "Ficus religiosa"),
        ("Datura metel Linn", "Datura metel"),
        ("Brugmansia x candida Pers.", "Brugmansia candida"),
        ("Azadirachta indica A. Juss", "Azadirachta indica A.Juss."),
        ("Mentha L.", "Mentha"),
    ],
)
def test_one_species(first, second):
    assert nomenclature.key(first) == nomenclature.key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Brassica oleracea var. capitata L.", "Brassica oleracea var. botrytis L."),
        ("Brassica oleracea L. f. alba", "Brassica oleracea"),
        ("Mangifera indica Kesar", "Mangifera indica Alphonso"),
        ("Rosa chinensis 'Mutabilis'", "Rosa chinensis"),
        ("Aloe vera Rust", "Aloe vera"),
        ("Cay Dua Can", "Cay Dua"),
        ("Mangifera indica L. Kesar", "Mangifera indica L. Alphonso"),
        ("Azadirachta indica A.Juss. Healthy", "Azadirachta indica"),
        ("Rosa Mr. Lincoln", "Rosa Dr. Huey"),
        ("Corn leaf Blight", "Corn leaf"),
        ("Tomato Leaf Mold", "Tomato Leaf"),
        ("Apple rust (Severe)", "Apple rust (Mild)"),
        ("Coffee leaf miner", "Coffee leaf rust"),
        ("Carex sp. A", "Carex sp. B"),
        ("Field trial 2019", "Field trial 2020"),
        ("Sả", "Sa"),
    ],
)
def test_two_classes(first, second):
    assert nomenclature.key(first) != nomenclature.key(second)


@pytest.fixture
def listed(plants, tmp_path):
    def load(text):
        (tmp_path / "list.csv").write_text(text)
        return plants.import_folder(tmp_path / "list.csv")

    return load


def test_every_name_of_a_species_leads_to_one_class(either_database, plants, listed, tmp_path):
    assert (listed(CHECKLIST).taxa, listed(CHECKLIST).unmatched) == (2, [])
    lemongrass, _ = plants.taxa()
    assert (lemongrass["names"], lemongrass["family"]) == ({"vi": "Sả", "en": "Lemongrass"}, "Poaceae")
    names = ["CYMBOPOGON CITRATUS", "Cymbopogon citratus Stapf", "Andropogon citratus", "2705275", "gbif:2705275"]
    names += [f"taxon:{lemongrass['id']}", "lemongrass", unicodedata.normalize("NFD", "Sả chanh"), "Cà phéc"]
    files = {f"{name}/a.jpg": number for number, name in enumerate([*names, "Sả"])}
    report = plants.import_folder(lay_out(tmp_path / "photos", files))
    assert (report.imported, report.unmatched) == (len(names), [])
    assert "Cymbopogon citratus or Cymbopogon nardus" in report.skipped[0].reason
    for number, name in enumerate([*names, str(lemongrass["id"])]):
        sent = plants.upload(synthetic.draw(1, number), label=name).json()
        assert plants.review(sent["id"]).json()["label"] == "Cymbopogon citratus"
    assert len(plants.taxa()) == 2


def test_numbered_folders_are_not_taken_for_taxon_ids(plants, listed, tmp_path):
    listed(CHECKLIST)
    plants.import_folder(lay_out(tmp_path / "photos", {f"{number}/a.jpg": number for number in (1, 2, 10)}))
    assert [one["name"] for one in plants.taxa()[2:]] == ["1", "10", "2"]


def test_a_checklist_describes_the_classes_that_are_there(plants, listed, tmp_path):
    plants.import_folder(lay_out(tmp_path / "photos", {"Lemongrass/a.jpg": 0, "2705276/a.jpg": 1, "Sả/a.jpg": 2}))
    assert listed(CHECKLIST).matched == {"Cymbopogon citratus": "Lemongrass"}
    assert [(one["name"], one["gbif_key"]) for one in plants.taxa()] == [
        *(("Cymbopogon nardus", 2705276), ("Lemongrass", 2705275), ("Sả", None))
    ]


def test_a_checklist_says_when_two_classes_are_one_species(plants, listed, tmp_path):
    files = {"Cymbopogon citratus/a.jpg": 0, "Andropogon citratus/a.jpg": 1}
    plants.import_folder(lay_out(tmp_path / "photos", files))
    (skipped,) = listed(CHECKLIST).skipped
    assert (skipped.where, "taxon merge" in skipped.reason) == ("list.csv, line 2", True)


def test_flags_come_from_a_table_and_are_never_taken_back_by_one(plants, listed):
    listed(CHECKLIST)
    flags = "Name;Toxic;Look-alikes;Sensitive\nGelsemium elegans;yes;Lemongrass, Jasminum nervosum;\nSả Java;no;;x\n"
    assert [one.label for one in listed(flags).unmatched] == ["Gelsemium elegans", "Jasminum nervosum"]
    lemongrass, nardus, toxic, jasmine = plants.taxa()
    assert (toxic["toxicity"], sorted(toxic["look_alikes"])) == ("toxic", [lemongrass["id"], jasmine["id"]])
    assert (nardus["toxicity"], nardus["sensitive"], lemongrass["toxicity"]) == ("harmless", True, "unknown")
    assert plants.as_("admin").get("settings").json()["toxic_list"] == "loaded"
    report = listed("name,toxic\nGelsemium elegans (Gardner & Champ.) Benth.,no\nLemongrass,slightly\n")
    assert ["taxon set" in one.reason or "'slightly'" in one.reason for one in report.skipped] == [True, True]
    assert plants.taxa() == [lemongrass, nardus, toxic, jasmine]


@pytest.mark.parametrize(
    ("licence", "excluded", "is_out"),
    [
        ("CC_BY_NC_4_0", "cc by-nc", True),
        ("http://creativecommons.org/licenses/by-nc-sa/4.0/legalcode", "CC-BY-NC", True),
        ("Creative Commons Attribution-NonCommercial-NoDerivs 3.0", "CC-BY-ND", True),
        ("CC-BY-NC", "CC-BY-NC-4.0", True),
        ("(c) A, some rights reserved (CC BY-NC)", "CC-BY-NC", True),
        ("CC-BY-NC4.0", "CC-BY-NC", True),
        ("Attribution-NonCommercial License", "CC-BY-NC", True),
        ("CC-BY-4.0", "CC-BY-NC", False),
        ("http://creativecommons.org/publicdomain/zero/1.0/", "CC0", True),
        ("CC0", "CC-BY", False),
        ("© All Rights Reserved", "all-rights-reserved", True),
    ],
)
def test_which_licences_an_exclusion_covers(licence, excluded, is_out):
    assert licences.is_excluded(licences.spelt(licence), [licences.spelt(excluded)]) == is_out


@pytest.mark.parametrize(
    ("folder", "table"),
    [
        ("Gelsemium elegans", "Name,Category,Toxic (yes/no)\nGelsemium elegans,Vine,yes"),
        ("Lá_ngón", "name,scientific_name,toxic\nLá ngón,Gelsemium elegans,yes"),
        ("Na", "label,scientific_name,toxic\nNa,Annona squamosa,yes"),
        ("Nerium Oleander (Oleander)", 'species,"toxic\n(to people)"\nNerium oleander L.,yes'),
        ("Datura metel var. fastuosa", "name,toxic\nDatura metel,yes"),
        ("Aconitum napellus", "name,toxic\nAconitum,yes"),
        ("Abrus mollis", "scientific_name,toxic\nAbrus mollis Unlisted,yes"),
        ("Melia azedarach", "genus,species,toxic\nMelia,Azedarach,yes"),
    ],
)
def test_a_toxic_flag_reaches_its_class(plants, listed, tmp_path, folder, table):
    plants.import_folder(lay_out(tmp_path / "photos", {f"{folder}/a.jpg": 0, "mint/a.jpg": 1}))
    assert not listed(table).skipped
    assert [one["toxicity"] for one in plants.taxa()[:2]] == ["toxic", "unknown"]
    assert plants.as_("admin").get("settings").json()["toxic_list"] == "loaded"


def test_a_toxic_list_that_meets_no_class_does_not_count_but_still_flags_later_ones(plants, listed, tmp_path):
    plants.import_folder(lay_out(tmp_path / "first", {"Lá ngón/a.jpg": 0}))
    listed("name,toxic,sensitive\nGelsemium elegans,yes,yes")
    assert plants.as_("admin").get("settings").json()["toxic_list"] == "missing"
    plants.verify(0, [1], label="Gelsemium elegans var. alba")
    assert (plants.taxa()[-1]["toxicity"], plants.taxa()[-1]["sensitive"]) == ("toxic", True)


@pytest.mark.parametrize(
    "table",
    [
        "scientific_name,synonyms\nSolanum americanum Mill.,Solanum nigrum Lesch. ex Dunal\nSolanum nigrum L.,",
        "genus,species\nSalvia,officinalis L.\nMelissa,officinalis L.",
        "species,scientific_name\nNightshade,Solanum nigrum\nNightshade,Atropa belladonna",
        "label,scientific_name,gbif_key\nrust,Coffea arabica,2895345\nphoma,Coffea arabica,2895345",
        "label,name_en\nNeem,\nAzadirachta indica,Neem",
    ],
)
def test_what_two_rows_share_does_not_make_them_one(plants, listed, table):
    assert (listed(table).skipped, listed(table).skipped, len(plants.taxa())) == ([], [], 2)
