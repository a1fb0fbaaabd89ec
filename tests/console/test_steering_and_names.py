import pytest
from playwright.sync_api import expect

from ratoon_sim import synthetic
from tests.harness import eventually

PHONE = {"width": 390, "height": 800}


def overview(curator, project, name):
    page = curator(project, name, "admin", viewport=PHONE)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name="Overview").click()
    return page


def stable(project):
    return project.as_("admin").get("rollout").json()["stable"]


def test_two_admins_who_roll_back_the_same_version_go_back_once_and_can_reinstate_it(released, curator, tmp_path):
    assert [released.release() for _ in range(2)] == [2, 3]
    first, second = (overview(curator, released, name) for name in ("first", "second"))
    first.get_by_role("button", name="Roll back").dblclick()
    expect(first.get_by_text("Devices have not been told of this yet")).to_be_visible()
    first.screenshot(path=tmp_path / "unsigned.png", full_page=True)
    second.get_by_role("button", name="Roll back").click()
    expect(second.get_by_role("alert")).to_contain_text("this was meant for version 3")
    assert stable(released) == 2

    released.sweep()
    first.reload()
    expect(first.get_by_text("Devices have not been told of this yet")).to_have_count(0)
    first.get_by_role("button", name="Reinstate").click()
    expect(first.get_by_text("Version 4 is stable.")).to_be_visible()
    expect(first.get_by_role("button", name="Reinstate")).to_have_count(0)


@pytest.mark.parametrize(
    ("keys", "label", "state"),
    [(["Enter"], "Đoạn trường thảo", "pending"), (["ArrowDown"] * 2 + ["Enter"], "doan truong thao", "verified")],
)
def test_accepting_a_near_label_asks_which_plant_is_meant(plants, curator, tmp_path, keys, label, state):
    plants.as_("curator").post("taxa", json={"name": "Đoạn trường thảo"})
    plants.as_("admin").patch("taxa", json={"name": "Đoạn trường thảo", "toxicity": "toxic"})
    id = plants.upload(synthetic.draw(0, 0), label="doan truong thao").json()["id"]
    page = curator(plants, "first", viewport=PHONE)
    expect(page.locator(".option[data-key='6']")).to_contain_text("toxic")
    page.screenshot(path=tmp_path / "case.png")
    page.keyboard.press("a")
    expect(page.locator("#matches button")).to_have_count(2)
    expect(page.locator("#search input")).to_have_value("doan truong thao")
    page.screenshot(path=tmp_path / "search.png")
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#said")).to_contain_text(label)
    assert eventually(lambda: plants.as_("admin").get(f"observations/{id}").json()["state"]) == state
