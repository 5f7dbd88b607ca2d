"""The README's code and the example notebook run."""

import re

from tests.helpers import ROOT


def test_the_readmes_python_blocks(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = (re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S), {"spark": spark})
    for block in blocks:
        exec(block, names)
    assert names["audit"].gates["replay"].status == "passed" and (tmp_path / "policy.json").exists()


def test_the_notebook(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = []
    names = {"spark": spark, "displayHTML": pages.append}
    for cell in (ROOT / "examples" / "notebook.py").read_text().split("# COMMAND ----------"):
        exec(cell, names)
    assert names["audit"].passed and names["kept"].flipped < names["replaced"].flipped
    assert len(pages) == 3 and "Passed: similar people" in pages[1]
