"""A stranger could have written each adapter: it imports only what the guide lists."""

import ast
import importlib
import re

import pytest

from tests.docs.test_docs import PAGES
from tests.support import ROOT

GUIDE = (ROOT / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")
PUBLIC = re.findall(r"^\| `(ace[\w.]*)` \|", GUIDE.partition("## Public names")[2].partition("\n## ")[0], re.MULTILINE)


def private_imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("ace.") and each.name not in PUBLIC)
        elif isinstance(node, ast.ImportFrom) and not node.level and node.module.partition(".")[0] == "ace":
            yield from (f"{node.module}.{each.name}" for each in node.names if not is_public(node.module, each.name))


def is_public(module, name):
    return module in PUBLIC and name in importlib.import_module(module).__all__


@pytest.mark.parametrize(
    "adapter", ["browser-use", "claude", "coding-agents", "langchain", "openai-agents", "openclaw", "pydantic-ai"]
)
def test_an_adapter_uses_only_public_names(adapter):
    files = list((ROOT / "packages" / f"ace-{adapter}").rglob("*.py"))
    assert files and not [name for file in files for name in private_imports(file.read_text(encoding="utf-8"))]


def test_the_docs_use_only_public_names():
    pattern = re.compile(r"^from ace\b.*\w$", re.MULTILINE)
    lines = [line for page in PAGES for line in pattern.findall(page.read_text(encoding="utf-8"))]
    assert lines and not list(private_imports("\n".join(lines)))


def test_other_imports_are_noticed():
    source = "import ace.store\nfrom ace.cli.common import say\nfrom ace.cli import say, confirm"
    assert list(private_imports(source)) == ["ace.store", "ace.cli.common.say", "ace.cli.confirm"]
