"""`python -m tests.console.screenshots FOLDER`: every console page at desktop and tablet width, on synthetic leaves."""

import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from ratoon.stores import Stores
from ratoon_cli.scratch import scratch_home
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from tests.console.conftest import QUIET
from tests.harness import Plants
from tests.servers import binary

SCREENS = {"desktop": (1366, 860, "en"), "tablet": (820, 1180, "vi")}


def populate(plants, scratch):
    plants.create(strategy="refit", image_size=96, teacher="mobilenetv4_conv_small.e2400_r224_in1k", teacher_size=96)
    plants.import_folder(synthetic.write_folder(scratch / "photos", species=6, photos=20))
    for species, family in enumerate(["Synthetaceae", "Fictaceae"] * 3):
        changes = {"name": synthetic.label(species), "family": family, "names": {"vi": f"lá mô phỏng {species + 1}"}}
        plants.as_("admin").patch("taxa", json=changes | ({"toxicity": "toxic"} if species == 5 else {}))
    train_now(plants.stores, "plants", {})
    Device(scratch / "device", plants.url, token=plants.token("device")).sync()
    plants.verify(1, range(200, 203), label=synthetic.label(2))
    plants.verify(3, range(200, 212))
    plants.release()
    place = {"latitude": 21.0285, "longitude": 105.8048, "captured_at": "2026-05-01T07:30:00+07:00"}
    plants.upload(synthetic.draw(5, 300), label=synthetic.label(0), **place)
    for number in range(300, 320):
        plants.upload(synthetic.draw(0 if number % 7 else 3, number), label=synthetic.label(0), **place)
    plants.sweep()
    plants.work()


def main(folder):
    with scratch_home() as scratch, Stores() as stores, serving(stores) as url, sync_playwright() as playwright:
        populate(plants := Plants(stores, url), scratch)
        browser = playwright.chromium.launch(executable_path=binary("chromium"), args=QUIET)
        link = plants.as_("admin").post("curators", json={"name": "curator", "role": "admin"}).json()["link"]
        for screen, (width, height, locale) in SCREENS.items():
            page = browser.new_page(viewport={"width": width, "height": height}, locale=locale)

            def shoot(name, path=None, page=page, screen=screen):
                if path:
                    page.goto(url + path)
                page.wait_for_load_state("networkidle")
                page.screenshot(path=folder / f"{screen}-{name}.png", full_page=name == "overview")

            shoot("front", "/")
            shoot("error", "/console/plants/welcome/old")
            shoot("sign-in", "/console/plants/sign-in")
            shoot("welcome", link[link.index("/console") :])
            page.fill("[name=password]", "a long password")
            page.keyboard.press("Enter")
            page.wait_for_selector("article")
            shoot("review")
            page.keyboard.type("/la mo")
            page.wait_for_selector("#matches button")
            shoot("search")
            shoot("grids", "/console/plants/grid")
            shoot("grid", f"/console/plants/grid?label={synthetic.label(0)}")
            shoot("overview", "/console/plants/")
            link = plants.as_("admin").post("curators/reset", params={"curator": "curator"}).json()["link"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
