"""Every example in a docstring, in the manual and in examples/ runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuragged as gr

ROOT = Path(__file__).parent.parent
MODULES = [
    module.name
    for module in pkgutil.walk_packages(gr.__path__, "gpuragged.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text()
]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()
]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    results = doctest.testmod(importlib.import_module(name), extraglobs={"gr": gr, "np": np})
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page):
    """A block with >>> is checked like a docstring. Any other has only to run."""
    names = {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if ">>>" not in block:
            exec(compile(block, str(page), "exec"), names)
            continue
        test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
        assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
        names.update(test.globs)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem)
def test_examples(script, device, monkeypatch, capsys):
    if device == "cpu":
        monkeypatch.setattr(gr, "best_device", lambda: "cpu")
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    from gpuragged.ops import math

    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference.md").read_text()))
    assert set(gr.__all__) - set(math.__all__) <= listed
