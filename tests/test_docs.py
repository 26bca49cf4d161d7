"""Runs the examples of each page, in order, in a new folder that has a copy of examples/.

- A block whose first line is a comment with a file name (`# run.toml`, `// mine.c`) is saved as that file.
  A block of data gets its name after the language: ```json rows.jsonl
- A `python` block is run, and sees the names of the page's earlier blocks.
- In a `console` block, each `$` command must succeed and print the lines under it. `...` matches anything.
- Any other block (`sh`, `text`) is only shown.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT

HEAVY = {"trainers.md", "ray.md"}
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w./-]+\.\w+)\n")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_console(text, folder):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
        printed = " ".join((done.stdout + done.stderr).split())
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        for piece in re.split(r"\n|\.\.\.", shown):
            assert " ".join(piece.split()) in printed, f"{command}\n{done.stdout}{done.stderr}"


def run_page(page):
    names = {"__name__": "__page__"}
    for language, name, text in BLOCK.findall(page.read_text()):
        if name := name or (match[1] if (match := FILE_NAME.match(text)) else ""):
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            with open(name, "w") as file:
                file.write(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "console":
            run_console(text, ".")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.heavy] if page.name in HEAVY else [])
        for page in PAGES
        if re.search("^```(python|console)", page.read_text(), re.MULTILINE)
    ],
)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, __file__, page], cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    run_page(ROOT / sys.argv[1])
