"""Builds the real projection driver around weights that are on trial, and runs it."""

import os
import shlex
import subprocess
from pathlib import Path

from corpus import Case

WEIGHTS = Path("artifacts/projection/ranker/weights.inc")
SOURCES = (
    "artifacts/projection/*/*.cc",
    "artifacts/projection/credentials.cc",
    "base/files.cc",
    "base/status.cc",
    "base/text.cc",
    "tests/artifacts/projection/driver.cc",
)
LIBRARIES = ("absl_statusor", "absl_str_format", "absl_flat_hash_map", "absl_hash", "re2")


class Pipeline:
    def __init__(self, repository: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._driver = scratch / "driver"
        # The scratch directory comes first, so that its weights hide the shipped ones.
        self._compiler = [
            *shlex.split(os.environ.get("CXX", "c++")),
            *("-std=c++20", "-O2", "-DNDEBUG", f"-I{scratch}", f"-I{repository}"),
        ]
        self._weights_source = repository / WEIGHTS.with_suffix(".cc")
        sources = sorted(path for pattern in SOURCES for path in repository.glob(pattern))
        self._objects = [self._compile(path) for path in sources if path != self._weights_source]
        flags = subprocess.check_output(["pkg-config", "--libs", *LIBRARIES], text=True)
        self._libraries = shlex.split(flags)

    def _compile(self, source: Path) -> Path:
        output = self._scratch / f"{source.parent.name}_{source.stem}.o"
        subprocess.run([*self._compiler, "-c", source, "-o", output], check=True)
        return output

    def use_weights(self, weights: str) -> None:
        (self._scratch / WEIGHTS).parent.mkdir(parents=True, exist_ok=True)
        (self._scratch / WEIGHTS).write_text(weights)
        objects = [*self._objects, self._compile(self._weights_source)]
        subprocess.run(
            [*self._compiler, *objects, *self._libraries, "-o", self._driver], check=True
        )

    def excerpt(self, case: Case, budget: int) -> str:
        failed = str(case.failed).lower()
        command = [str(self._driver), "--budget", str(budget), f"--failed={failed}"]
        output = subprocess.check_output(command, input=case.text.encode())
        if len(output) > budget:
            raise ValueError(f"{case.name}: {len(output)} bytes exceed the budget of {budget}")
        return output.decode()
