"""The manual, and the config file that is installed, say what the server does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.resp import as_dict

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("topic", ["commands", "settings"])
def test_a_generated_page_is_up_to_date(build, topic):
    script = [sys.executable, ROOT / "scripts" / f"list_{topic}.py", build / "suanpan-server"]
    page = subprocess.run(script, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert page == (ROOT / "docs" / f"{topic}.md").read_text(), "run `make docs`"


def test_every_setting_has_a_meaning():
    assert "(null)" not in (ROOT / "docs" / "settings.md").read_text()


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    listed, broken = set(), []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page == PAGES[0]:
                listed.add(target)
    assert broken == []
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= listed


def test_the_comments_of_the_config_file_are_the_defaults(build, client, start_server, tmp_path):
    installed = (build / "packaging" / "suanpan.conf").read_text()
    defaults = {name: value for name, value in re.findall(r"^# ([a-z-]+) (.+)", installed, re.MULTILINE)
                if value != "..."}
    file = tmp_path / "defaults.conf"
    file.write_text("".join(f"{name} {value}\n" for name, value in defaults.items()))
    names = defaults.keys() - {"port"}
    plain, spelled_out = (as_dict(each("CONFIG", "GET", *names))
                          for each in (client, start_server(config_file=file).client()))
    assert len(plain) > 100
    assert spelled_out == plain
