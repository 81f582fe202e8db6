"""Imports point one way."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import bnpzoo

ROOT = Path(bnpzoo.__file__).parent
LAYERS = """_common _arviz data hyperpriors gaussian priors bases operators likelihoods terms solvers
planning programs blocks models sets engines storage posterior smoothing problems theory
studies cli""".split()  # noqa: SIM905


def imports():
    """Each module's own modules, wherever in the file it imports them."""
    files = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
        for path in ROOT.rglob("*.py")
    }
    graph = {}
    for name, path in files.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name(
                    "." * node.level + (node.module or ""), name.rpartition(".")[0]
                )
                for alias in node.names:
                    options = f"{source}.{alias.name}", f"{source}.{alias.name}.__init__", source
                    found.add(next((own for own in options if own in files), f"{source}.__init__"))
        graph[name] = found
    return graph


def test_no_modules_import_each_other():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 100


def test_a_folder_imports_only_from_those_before_it():
    for name, sources in imports().items():
        if name not in ("bnpzoo.__init__", "bnpzoo.__main__"):
            rank = LAYERS.index(name.split(".")[1])
            assert all(LAYERS.index(source.split(".")[1]) <= rank for source in sources), name
