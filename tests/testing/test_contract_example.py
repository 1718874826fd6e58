"""The adapter in the documentation keeps the contract."""

import re
from pathlib import Path

page = (Path(__file__).parents[2] / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")
example = {}
exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), example)

TestIntegration, TestRunner = example["TestIntegration"], example["TestRunner"]
