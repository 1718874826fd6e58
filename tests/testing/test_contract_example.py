"""The adapter in the documentation keeps the contract."""

import re
from pathlib import Path

page = (Path(__file__).parents[2] / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")
example = {}
blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
exec("\n".join(block for block in blocks if "CliRunner" not in block), example)  # that one runs among the docs' tests

TestIntegration, TestRunner = example["TestIntegration"], example["TestRunner"]
