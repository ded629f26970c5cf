"""What the docs and examples tell users to import is public."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def exported_by(module):
    """Read from the source, since importing each framework would take seconds."""
    place = ROOT.joinpath("src", *module.split("."))
    source = (place / "__init__.py" if place.is_dir() else place.with_suffix(".py")).read_text(encoding="utf-8")
    listed = re.search(r"^__all__ = (\[.*?\])", source, re.MULTILINE | re.DOTALL)
    return ast.literal_eval(listed[1]) if listed else []


def test_the_docs_and_examples_import_only_public_names():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.py")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    imports = re.findall(r"from (tenure\.[\w.]+) import (\([^)]*\)|[\w, ]+)", text)
    named = {(module, name) for module, names in imports for name in re.findall(r"\w+", names)}
    assert ("tenure.personas", "route") in named
    assert [(module, name) for module, name in named if name not in exported_by(module)] == []
