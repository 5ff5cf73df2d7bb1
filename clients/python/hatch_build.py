"""Generates the stubs while a wheel is built, and puts their sources into an sdist."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StubsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        protos = root / "proto" if is_sdist else (root / "../../proto").resolve()
        self._scratch = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            build_data["force_include"][str(protos / "perch/v1")] = "proto/perch/v1"
            return
        generate = [sys.executable, str(root / "generate_stubs.py")]
        subprocess.run([*generate, str(protos), self._scratch.name], check=True)
        build_data["force_include"][f"{self._scratch.name}/perch/v1"] = "perch/v1"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
