"""Runs the example and the code blocks of the manual."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import PACKAGE, REPOSITORY, commit_all, run

from perch_client.testing import script

PAGES = {"readme": PACKAGE / "README.md", "manual": REPOSITORY / "docs/python.md"}


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def fan_out(repository, prompts, output):
    tasks = output.with_suffix(".txt")
    tasks.write_text("\ufeff" + "".join(f"{prompt}\r\n" for prompt in prompts))
    example = [sys.executable, PACKAGE / "examples/fan_out.py", "job", repository, tasks, output]
    return subprocess.run(example, capture_output=True, text=True)


def test_the_example_collects_ten_diffs_and_runs_no_task_twice(perch_daemon, tmp_path):
    repository = perch_daemon.work
    commit_all(repository)
    files = {f"{number}.txt": f"task {number}\n" for number in range(1, 11)}
    prompts = [script({"write": {"path": p, "content": text}}) for p, text in files.items()]

    first = fan_out(repository, prompts, tmp_path / "first")
    again = fan_out(repository, [*prompts, script({"fail": "provider"})], tmp_path / "again")

    assert (first.returncode, again.returncode) == (0, 1), first.stderr + again.stderr
    assert "task 11: SESSION_STATE_FAILED" in again.stdout
    assert len({launch["cwd"] for launch in perch_daemon.launches()}) == 11
    assert len(perch_daemon.launches()) == 11
    assert list(repository.glob("*.txt")) == []
    run("git", "apply", *(tmp_path / "again").iterdir(), cwd=repository)
    assert {path.name: path.read_text() for path in repository.glob("*.txt")} == files


@pytest.mark.parametrize("perch_config", [{"api.listen": "127.0.0.1:0"}], ids=["tls"])
@pytest.mark.parametrize("page", PAGES)
def test_the_code_blocks_run(perch_daemon, monkeypatch, tmp_path, page):
    commit_all(perch_daemon.work)
    (perch_daemon.work / "clients").symlink_to(PACKAGE.parent)
    monkeypatch.chdir(perch_daemon.work)
    monkeypatch.setenv("PERCH_BIN", str(perch_daemon.program.parent))
    path = [perch_daemon.program.parent, os.path.dirname(sys.executable), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    address = json.loads(run("perch", "status", "--json"))["api"]["address"]
    names = {"__name__": "__main__"}
    tests = tmp_path / "test_page.py"

    for language, block in blocks_of(PAGES[page]):
        if language == "python" and "def test_" in block:
            tests.write_text(block)
            assert " passed" in run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path)
        elif language == "python":
            exec(block.replace("perch.example.com:7410", address), names)
        # install_test.py runs the others.
        elif not block.startswith("pip "):
            assert language == "sh"
            run("sh", "-e", "-c", block)

    assert perch_daemon.launches()
    assert tests.exists()
