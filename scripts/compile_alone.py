"""Parses each batched source by itself, since a batch hides an include that a file lacks."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands(build: Path) -> Iterator[list[str]]:
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.parent.name != "Unity" or unit.is_relative_to(build / "proto"):
            continue
        words = shlex.split(entry["command"])
        sources = re.findall(r'^#include "(.*)"$', unit.read_text(), re.MULTILINE)
        if len(sources) > 1:
            for source in sources:
                yield [*words[: words.index("-o")], "-fsyntax-only", source]


def main() -> int:
    build = Path(sys.argv[1]).absolute()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        codes = list(pool.map(lambda words: subprocess.call(words, cwd=build), commands(build)))
    return int(any(codes))


if __name__ == "__main__":
    sys.exit(main())
