"""The reference pages are held to the code."""

import re
from pathlib import Path

from ratoon.config import Config
from ratoon.settings import Settings

ROOT = Path(__file__).parent.parent


def test_every_setting_and_variable_is_documented_as_it_is():
    page = (ROOT / "docs/configuration.md").read_text()
    for name, field in Settings.model_fields.items():
        default = "unset" if field.default is None else f"`{field.default}`"
        assert f"| `{name}` | {default} | {field.description} |" in page
    assert [name for name in Config.model_fields if f"`RATOON_{name.upper()}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name} links to {file}#{anchor}"
