from tests.harness import as_words, picture, ratoon_json


def test_a_larger_k_sends_fewer_bytes_and_leaves_older_models(tiny, tmp_path):
    options = ["--devices", 12, "--days", 45, "--k", "1,3", "--profile", "town,rural", "--use", 1]
    settings = (f"--set={word}" for word in as_words(tiny | {"gate_tolerance": 1}))
    often, seldom = ratoon_json("fleet", *options, "-o", tmp_path / "fleet.png", *settings)["seasons"]
    assert [[one["day"] for one in season["releases"]] for season in (often, seldom)] == [[0, 14, 28, 42], [0, 42]]
    assert often["whole_file_bytes"] / 2 > often["mean_bytes"] > seldom["mean_bytes"]
    assert often["mean_model_age_days"] < seldom["mean_model_age_days"]
    assert often["adoption"][-1]["4"] >= 9
    assert picture((tmp_path / "fleet.png").read_bytes()).width > 1000
