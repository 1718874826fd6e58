import re
from importlib.metadata import version

import pytest

from tests.docs.cli_reference import PAGE, reference
from tests.support import ROOT, run_python

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_examples_run(page, server):
    result = run_python("\n".join(examples(page)))
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert "listed as failed" not in result.stderr and "paused" not in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_command_reference_is_current():
    def gist(text):
        """Commands and options, which unlike the layout do not depend on Typer's version."""
        return re.findall(r"^## .*|--[a-z][a-z-]*[a-z]\b", text, re.MULTILINE)

    page, advice = PAGE.read_text(encoding="utf-8"), "Run: uv run python tests/docs/cli_reference.py"
    assert gist(page) == gist(reference()), advice
    if f'name = "typer"\nversion = "{version("typer")}"' in (ROOT / "uv.lock").read_text(encoding="utf-8"):
        assert page == reference(), advice
