"""Folders import one way only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import vdbert_hf

PACKAGE = Path(vdbert_hf.__file__).parent
# Each may import what stands on earlier lines, and nothing else.
LEVELS = [
    {"common"},
    {"model", "data", "regions", "ranking"},
    {"training", "pipeline", "conversion", "results"},
    {"registration", "attention"},
    {"plots"},
    {"cli"},
    {"__init__", "__main__"},
]


def test_imports_only_go_down():
    level = {name: number for number, names in enumerate(LEVELS) for name in names}
    upward = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = resolve_name("." * node.level + (node.module or node.names[0].name), ".".join(parts[:-1]))
                if (imported := module.split(".")[1]) != parts[1] and level[imported] >= level[parts[1]]:
                    upward.append((path.name, module))
    assert not upward
