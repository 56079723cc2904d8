"""The package as a user gets it."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
from rig import ROOT, run_python

PROGRAM = """
import importlib.resources, sys, weir, weir.asgi, weir.wsgi
assert (importlib.resources.files("weir") / "py.typed").is_file() and weir.__file__.startswith(sys.prefix)
client = weir.connect(sys.argv[1], deadline_ms=20_000, connect_timeout_ms=20_000)
print(client.acquire("login", sys.prefix).remaining)
"""


@pytest.mark.parametrize("source", ["clone", "git URL"])
def test_pip_installs_it(node, tmp_path, source):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "sdk/python", clone / "sdk/python")
    shutil.copy(ROOT / ".gitignore", clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], check=True)
    if source == "clone":
        # With the oldest versions that it accepts.
        floors = re.findall(r'"(\w+)>=([\d.]+)', (clone / "sdk/python/pyproject.toml").read_text())
        wanted = [clone / "sdk/python", *(f"{name}=={version}.*" for name, version in floors)]
    else:
        wanted = [f"git+{clone.as_uri()}#subdirectory=sdk/python"]
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run([*pip, *wanted], check=True, env=env, timeout=300)
    assert run_python("-W", "ignore", "-c", PROGRAM, node.address, python=python, env=env) == "2\n"
