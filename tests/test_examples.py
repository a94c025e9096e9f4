"""Runs the `sh` and `python` blocks of the README and the docs that use the service or a table command.

A page's blocks run in order, and its Python blocks share their names. `<!-- not run: REASON -->` on the line before
a block leaves it out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT, ADDRESS = Path(__file__).parents[1], "http://127.0.0.1:8000"
BLOCK = re.compile(r"(<!-- not run: .+ -->\s*)?^```(sh|python)\n((?s:.*?))^```", re.MULTILINE)
COMMAND = re.compile(r"\btimeomni (forecast|impute|understand|backtest|finetune|suite)\b")


def examples(page):
    blocks = [(language, code) for left_out, language, code in BLOCK.findall(page.read_text()) if not left_out]
    return [
        (language, code) for language, code in blocks if language == "python" or ADDRESS in code or COMMAND.search(code)
    ]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page)]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, service_url, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in examples(page):
        code = code.replace(ADDRESS, service_url)
        if language == "python":
            exec(code, names)
            continue
        script = f'curl() {{ command curl --fail-with-body "$@"; }}\n{code}'
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, code + done.stdout + done.stderr
