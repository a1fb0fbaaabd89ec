from playwright.sync_api import expect

from ratoon_sim import rosettes, synthetic
from tests.harness import eventually, ratoon, send

HOSTILE = "<img src=x onerror=alert(1)> \"{x}\" & 'y'"

expect.set_options(timeout=30_000)


def upload(project, species, numbers, **fields):
    fields = {"label": synthetic.label(species)} | fields
    return [project.upload(synthetic.draw(species, number), **fields).json()["id"] for number in numbers]


def record(project, id):
    return project.as_("admin").get(f"observations/{id}").json()


def shown(page):
    return page.locator("article:first-child")


def press(page, key, on):
    expect(shown(page)).to_have_attribute("data-id", on)
    page.keyboard.press(key)


def test_signing_in_and_out_resetting_and_removing(plants, curator):
    page = curator(plants, "Người duyệt")
    page.get_by_role("button", name="Sign out").click()
    page.goto(f"{plants.root}/")
    page.fill("[name=project]", "plants")
    page.keyboard.press("Enter")
    for password, heading in (("a wrong password", "Sign in"), ("a long password", "Review")):
        page.fill("[name=login]", "người DUYỆT")
        page.fill("[name=password]", password)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page).to_have_title(f"{heading} · plants")
    link = ratoon("curator", "reset", "plants", "Người duyệt").stdout.strip()
    page.reload()
    expect(page).to_have_title("Sign in · plants")
    ratoon("curator", "remove", "plants", "Người duyệt")
    page.goto(plants.root + link[link.index("/console") :])
    expect(page.get_by_role("alert")).to_contain_text("This link was used already")


def test_reviewing_by_keyboard_with_undo_search_and_a_new_species(released, curator):
    upload(released, 1, range(100, 106), label=synthetic.label(0))
    released.as_("admin").patch("taxa", json={"name": synthetic.label(2), "names": {"vi": "Sả chanh"}})
    released.sweep()
    released.work()
    ids = [item["id"] for item in released.queue()]
    page = curator(released, "first")
    expect(page.locator("article")).to_have_count(3)
    page.wait_for_function("() => document.querySelector('article:nth-child(2) figure img').naturalWidth > 0")
    press(page, "z", ids[0])
    expect(shown(page).locator("figure")).to_have_class("zoomed")

    press(page, "a", ids[0])
    press(page, "u", ids[1])
    press(page, "1", ids[0])
    press(page, "r", ids[1])
    press(page, "/", ids[2])
    page.keyboard.type("sa ch")
    expect(page.locator("#matches button")).to_have_count(2)
    page.keyboard.press("Enter")
    press(page, "/", ids[3])
    page.keyboard.type("Ocimum")
    expect(page.locator("#matches button")).to_have_count(1)
    for key in ("Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    press(page, "x", ids[4])
    press(page, "a", ids[4])
    press(page, "s", ids[5])
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    eventually(lambda: record(released, ids[4])["state"] == "verified")
    records = [record(released, id) for id in ids]
    assert [one["state"][0] for one in records] == list("vrvvvp")
    assert [records[n]["label"] for n in (0, 2, 3)] == [synthetic.label(1), synthetic.label(2), "Ocimum"]
    assert [one["fit_to_train"] for one in records[3:5]] == [True, False]


def test_a_review_that_cannot_be_saved_comes_back(plants, curator):
    ids = upload(plants, 0, range(2))
    page = curator(plants, "first")
    page.route("**/reviews", lambda route: route.abort())
    press(page, "a", ids[0])
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    expect(shown(page)).to_have_attribute("data-id", ids[0])


def test_the_grid_accepts_a_page_and_undoes_it(plants, curator):
    page = curator(plants, "first")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    ids, _ = upload(plants, 0, range(27)), upload(plants, 1, range(2))
    page.get_by_role("link", name="Grid").click()
    page.get_by_role("link", name=synthetic.label(0)).click()
    page.wait_for_load_state()
    for key in ("ArrowRight", "ArrowRight", "Space"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("a")
    expect(page.locator("#tiles img")).to_have_count(3)
    assert [record(plants, id)["state"][0] for id in ids] == list("vp" + "v" * 22 + "ppp")
    page.keyboard.press("u")
    expect(page.locator("#tiles img")).to_have_count(24)
    assert plants.status().observations["verified"] == 0


def test_the_grid_leaves_unticked_what_the_model_disputes_or_is_toxic(released, curator):
    page = curator(released, "first")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    def ticked(seed):
        ids = [upload(released, species, [seed], label=synthetic.label(0))[0] for species in (0, 1)]
        released.sweep()
        released.work()
        page.goto(f"{released.root}/console/plants/grid?label={synthetic.label(0)}")
        return [page.is_checked(f"[value='{id}']") for id in ids]

    assert ticked(100) == [True, False]
    released.as_("admin").post("taxa/toxic", json={"names": [synthetic.label(0)]})
    assert ticked(101) == [False, False]


def test_consensus_on_a_toxic_species(released, curator):
    released.as_("admin").post("taxa/toxic", json={"names": [synthetic.label(0)]})
    (id,) = upload(released, 0, [100])
    first = curator(released, "first")
    expect(shown(first)).to_contain_text("toxic")
    press(first, "a", id)
    expect(first.locator("#said")).to_contain_text("another expert has to agree")
    second = curator(released, "second")
    expect(shown(second)).to_contain_text("independent opinion")
    expect(shown(second)).not_to_contain_text("first")
    press(second, "a", id)
    expect(second.locator("#said")).to_contain_text("Verified")
    assert record(released, id)["state"] == "verified"


def test_an_admin_rolls_back_and_a_curator_cannot(released, curator):
    released.release()
    admin, other = curator(released, "admin", "admin"), curator(released, "other")
    for page in (admin, other):
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#rollout")).to_contain_text("Version 2 is stable")
    expect(other.get_by_role("button", name="Roll back")).to_have_count(0)
    admin.on("dialog", lambda dialog: dialog.accept())
    admin.get_by_role("button", name="Roll back").click()
    expect(admin.locator("#rollout")).to_contain_text("Version 1 is stable")
    released.sweep()
    assert released.manifest()["version"] == 1


def test_users_text_stays_text_in_vietnamese_too(plants, curator):
    plants.as_("device").patch("contributors/me", json={"name": HOSTILE})
    ids = upload(plants, 0, range(2), label=HOSTILE)
    page = curator(plants, HOSTILE, locale="vi-VN")
    expect(shown(page)).to_contain_text("Tên đề xuất")
    press(page, "a", ids[0])
    expect(page.locator("#said")).to_have_text(f"Đã xác minh: {HOSTILE}")
    press(page, "/", ids[1])
    page.keyboard.type("img")
    expect(page.locator("#matches i").first).to_have_text(HOSTILE)
    page.keyboard.press("Escape")
    for link in ("Lưới", HOSTILE, "Tổng quan", "English"):
        page.get_by_role("link", name=link).click()
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page).to_have_title("Overview · plants")


def test_a_curator_sees_the_modalities_side_by_side_and_corrects_the_count(leaves, curator):
    ids = [
        send(leaves, rosettes.draw(n), count=count, domain=HOSTILE).json()["id"]
        for n, count in enumerate((7, 7, 7, ""))
    ]
    page = curator(leaves, "first")
    page.wait_for_function("() => document.querySelector('article:first-child div:nth-child(3) img')?.naturalWidth > 0")
    boxes = [one.bounding_box() for one in shown(page).locator("figure").all()]
    assert (len({box["y"] for box in boxes}), len({box["x"] for box in boxes})) == (1, 3)
    expect(shown(page)).to_contain_text(HOSTILE)
    for id, keys in zip(ids, (["a"], ["+", "+", "-", "a"], ["1", "2", "Enter"], ["a", "0", "a"]), strict=True):
        for key in keys:
            press(page, key, id)
    eventually(lambda: record(leaves, ids[3])["state"] == "verified")
    assert [record(leaves, id)["count"] for id in ids] == [7, 8, 12, 0]
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("Exact counts by release")).to_be_visible()
