import doctest
import re
import shlex
import shutil

import pytest

from nbgui.tables.project import load_project
from tests.support.samples import PROJECT_ROOT

PAGES = [PROJECT_ROOT / "README.md", PROJECT_ROOT / "CHANGELOG.md", *sorted(PROJECT_ROOT.glob("docs/*.md"))]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(PROJECT_ROOT / "resources", tmp_path / "resources", ignore=shutil.ignore_patterns("*.npz"))
    monkeypatch.chdir(tmp_path)


def test_documented_commands_succeed(cli, checkout):
    lines = re.findall(r"^nbgui (?!digits)(.*)", (PROJECT_ROOT / "docs/commands.md").read_text("utf-8"), re.MULTILINE)
    assert len(lines) >= 6
    assert {line: cli(*shlex.split(line))[0] for line in lines} == dict.fromkeys(lines, 0)


def test_library_examples_pass(checkout):
    failed, tried = doctest.testfile(str(PROJECT_ROOT / "docs/library.md"), module_relative=False, encoding="utf-8")
    assert tried > failed == 0


def test_example_project_loads(write):
    (example,) = re.findall(r"```json(.*?)```", (PROJECT_ROOT / "docs/formats.md").read_text("utf-8"), re.DOTALL)
    assert load_project(write(example, "birds.nbgui")).spec.splits.folds == 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    def is_resolvable(name, anchor):
        target = page.parent / name if name else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    assert [link for link in links if not is_resolvable(*link)] == []
