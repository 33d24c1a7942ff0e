"""The manual's links lead somewhere, and its commands print what it shows."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"), ROOT / "tests/corpus/README.md"])
TRANSCRIPT = re.compile(r"^\$ rlmodel-studio (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?<!")\]\(([^):]+)\)', text_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_pages_that_messages_name_exist():
    sources = (text_of(file) for file in (ROOT / "rlmodel_studio").rglob("*.py"))
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def uses_the_projects_files(page):
    return re.search(r"^\$ rlmodel-studio \S+ (resources|tests)/", text_of(page), re.MULTILINE)


def timeless(text):
    """The text without the ages of trials, which grow by the day and widen their column."""
    return re.sub(r"(?:Last row|\d+ \w+ ago) +", "AGE ", text)


def run_transcripts(page, folder):
    """Runs each command of a page. Three dots in what it shows stand for anything."""
    for name in ("resources", "tests"):
        (folder / name).symlink_to(ROOT / name)
    for command, shown in TRANSCRIPT.findall(text_of(page)):
        arguments = [sys.executable, "-m", "rlmodel_studio", *shlex.split(command)]
        printed = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
        pattern = ".*".join(re.escape(part.strip("\n")) for part in timeless(shown).split("..."))
        assert re.fullmatch(pattern, timeless(printed.stdout).strip("\n"), re.DOTALL), (command, printed)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if uses_the_projects_files(page) and page.stem != "tutorial"], ids=lambda p: p.name
)
def test_commands_print_what_the_page_shows(page, tmp_path):
    run_transcripts(page, tmp_path)


def test_the_tutorial_ends_with_a_policy_that_balances_the_pole(tmp_path):
    page = ROOT / "docs/tutorial.md"
    run_transcripts(page, tmp_path)
    program, shown = re.search(r"```python\n(.*?)```\s*```\n(.*?)```", text_of(page), re.DOTALL).groups()
    played = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert played.stdout == shown, played.stderr
