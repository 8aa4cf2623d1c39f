"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *ROOT.glob("clients/*/README.md")]


def blocks(page, language):
    """A fragment that cannot run is marked `py` or `sh` instead."""
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def slow_unless_readme(page):
    return page if page == ROOT / "README.md" else pytest.param(page, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "page", [slow_unless_readme(page) for page in PAGES if blocks(page, "python")], ids=name
)
def test_the_python_on_a_page_runs(page, own_daemon, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")))
    env = os.environ | {"THREADD_HOME": str(own_daemon.home)}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=env, check=True)


@pytest.mark.slow
def test_the_commands_in_the_readme_run(own_daemon, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"THREADD_HOME": str(own_daemon.home), "HOME": str(tmp_path), "PATH": path}
    [script] = blocks(ROOT / "README.md", "bash")
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    assert "Move my flight" in output


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\((docs/[\w/-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {name(page) for page in MANUAL}
