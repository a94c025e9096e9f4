import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import grimp
from packaging.utils import canonicalize_name

from tests.deploy.environments import ROOT
from tests.deploy.images import DEPENDENCIES

NOT_DEPENDENCIES = {"timeomni", "vllm"}  # the package itself, and its extra


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_whatever_the_service_imports_is_declared():
    imported = {name for path in (ROOT / "service").rglob("*.py") for name in imported_by(path)}
    providers = packages_distributions()
    undeclared = [
        name
        for name in imported - sys.stdlib_module_names - NOT_DEPENDENCIES
        if not DEPENDENCIES.keys() & map(canonicalize_name, providers.get(name, ()))
    ]
    assert undeclared == []


def test_whatever_the_plugin_imports_is_linted_for_the_python_of_vllms_image():
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    listed = set()
    for pattern in patterns:
        folder, names = pattern.removeprefix("service/").removesuffix("}.py").split("{")
        listed |= {(folder + name).removesuffix("/__init__").replace("/", ".") for name in names.split(",")}
    graph = grimp.build_graph("timeomni", cache_dir=None)
    assert {imported for name in listed for imported in graph.find_upstream_modules(name)} <= listed
