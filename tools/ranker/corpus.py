"""Labelled logs: reading them, grouping them by project, and judging an excerpt of one."""

import gzip
import json
import lzma
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

CONTROL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
CHECKOUT = re.compile(r"(?:Syncing repository: |git clone [^\n]*?github\.com/)([\w.-]+/[\w.-]+)")
TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")
STEP_START = re.compile(r"\$ |##\[group\]Run ")
STEP_END = re.compile(r"The command .*exited with|##\[error\]Process completed|Done\. Your build")
CI_MARKUP = re.compile(r"travis_(?:time|fold):\S*|##\[\w+\]")
UNPACK: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.decompress, ".xz": lzma.decompress}


@dataclass(frozen=True)
class Case:
    name: str
    project: str
    failed: bool
    facts: tuple[str, ...]
    text: str


def normalise(text: str) -> str:
    return " ".join(CONTROL_CODE.sub("", text).split())


def recall(case: Case, excerpt: str) -> float:
    shown = normalise(excerpt)
    return sum(fact in shown for fact in case.facts) / len(case.facts)


def project_of(name: str, text: str) -> str:
    """The repository that the log checks out, or else its name without the final number."""
    checkout = CHECKOUT.search(text)
    project = checkout[1].removesuffix(".git") if checkout else name.rpartition("-")[0]
    return project.lower()


def read_cases(directory: Path) -> list[Case]:
    cases = []
    for line in (directory / "cases.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        path = directory / row["file"]
        text = UNPACK.get(path.suffix, bytes)(path.read_bytes()).decode(errors="replace")
        facts = tuple(map(normalise, row["facts"]))
        cases.append(Case(row["id"], project_of(row["id"], text), row["failed"], facts, text))
    return cases


def assign_folds(cases: list[Case], folds: int, seed: int | None = None) -> list[int]:
    """Deals the projects out in turn, in the order of their names or shuffled by `seed`."""
    projects = sorted({case.project for case in cases})
    if seed is not None:
        random.Random(seed).shuffle(projects)
    return [projects.index(case.project) % folds for case in cases]


def without_ci(case: Case) -> Case:
    """The output of the step that holds the longest fact, as a pipe would have caught it."""
    lines = [
        TIMESTAMP.sub("", CONTROL_CODE.sub("", line).rstrip("\r").rpartition("\r")[2])
        for line in case.text.split("\n")
    ]
    longest = max(case.facts, key=len)
    anchor = next((i for i, line in enumerate(lines) if longest in " ".join(line.split())), None)
    if anchor is None:
        return replace(case, text="")
    begin = next((i + 1 for i in reversed(range(anchor)) if STEP_START.match(lines[i])), 0)
    end = next((i for i in range(anchor, len(lines)) if STEP_END.match(lines[i])), len(lines))
    return replace(case, text="".join(CI_MARKUP.sub("", line) + "\n" for line in lines[begin:end]))
