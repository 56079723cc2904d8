"""Runs the manual's page from top to bottom, as one program."""

import re

from rig import PATIENCE_MS, ROOT, Node, run_python

PAGE = (ROOT / "docs/python.md").read_text()


def blocks(kind):
    return "\n".join(re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))


def test_each_block_runs_and_prints_what_it_says(tmp_path):
    (tmp_path / "weir.yaml").write_text(blocks("yaml"))
    with Node(tmp_path, rules="weir.yaml") as node:
        patient = f'"{node.address}", deadline_ms={PATIENCE_MS}, connect_timeout_ms={PATIENCE_MS}'
        output = run_python("-c", blocks("python").replace('"127.0.0.1:50051"', patient))
    assert output.splitlines() == re.findall(r"# prints: (.*)", PAGE)
