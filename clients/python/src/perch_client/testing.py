"""A throw-away daemon whose agents are the fake agent. It works with any test framework."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ._connection import Settings

_START_TIMEOUT = 60


class DaemonError(RuntimeError):
    """perch is not installed, or its daemon does not start or end."""


def script(*steps: Mapping[str, object]) -> str:
    """A prompt that makes the fake agent take these steps, such as `{"say": "Done."}`."""
    return json.dumps(steps)


def find_programs(directory: str | Path | None = None) -> tuple[Path, Path]:
    """perch and perch-fake-agent, from `directory`, or else $PERCH_BIN, or else PATH."""
    directory = directory or os.environ.get("PERCH_BIN")
    where = str(directory) if directory else None
    perch = shutil.which("perch", path=where)
    if perch is None:
        raise DaemonError(
            f"the program perch is not {f'in {where}' if where else 'on PATH'}. The package "
            "perch-client does not include it: install perch, or name the directory of its "
            "programs with PERCH_BIN, or with pytest's --perch-bin or perch_bin"
        )
    beside = str(Path(perch).resolve().parent)
    agent = shutil.which("perch-fake-agent", path=beside) or shutil.which(
        "perch-fake-agent", path=where
    )
    if agent is None:
        raise DaemonError(f"perch-fake-agent is not beside {perch}; install all of perch")
    return Path(perch).absolute(), Path(agent).absolute()


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        raise TypeError('write the config with dotted keys, as in {"queue.max_running": 2}')
    # JSON's strings, numbers, booleans and lists are TOML too, but for surrogate pairs and DEL.
    return json.dumps(value, ensure_ascii=False, default=os.fspath).replace("\x7f", "\\u007f")


class FakeDaemon:
    """A real daemon with its own home. Of your environment it gets PATH alone.

    `config` has dotted keys of config.toml, such as {"queue.max_running": 2}, and `variables` are
    added to the daemon's environment. It is running when the constructor returns. Linux only.
    """

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        variables: Mapping[str, str] | None = None,
        programs: str | Path | None = None,
    ) -> None:
        self.program, self._agent = find_programs(programs)
        self._process: subprocess.Popen[bytes] | None = None
        self._root = root = Path(tempfile.mkdtemp(prefix="perch-")).resolve()
        self._sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("_sweeper.py"), root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={},
            start_new_session=True,
        )
        self.home = root / "home"
        self.work = root / "work"
        """An empty directory for sessions to work in."""
        self.settings = Settings(f"unix:{self.home}/perch.sock")
        self._variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            **(variables or {}),
            "HOME": str(root / "user"),
            "TMPDIR": str(root / "tmp"),
            "PERCH_HOME": str(self.home),
            "PERCH_FAKE_RECORD": str(root / "launches.jsonl"),
        }
        try:
            for name in ("home", "work", "user", "tmp"):
                (root / name).mkdir(mode=0o700)
            self.configure(config or {})
            self.start()
        except BaseException:
            self.close()
            raise

    def configure(self, config: Mapping[str, object]) -> None:
        """Replaces the `config` that it was given, from the next start."""
        keys = {
            **{f"agents.{name}.binary": self._agent for name in ("claude", "codex", "opencode")},
            "http.listen": "off",
            "limits.stop_grace": "200ms",
            "queue.backoff": 0,
            **config,
        }
        passed = keys.get("environment.pass", [])
        if isinstance(passed, list | tuple):
            keys["environment.pass"] = [*passed, "PERCH_FAKE_RECORD"]
        lines = "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
        (self.home / "config.toml").write_text(lines, encoding="utf-8")

    def start(self, variables: Mapping[str, str] | None = None) -> None:
        """Starts the daemon after `kill`, with `variables` besides, and waits until it listens."""
        if self._process is not None and self._process.poll() is None:
            raise DaemonError("the daemon is already running")
        with (self.home / "daemon.log").open("ab") as log:
            self._process = process = subprocess.Popen(
                [self.program, "serve"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._root,
                env={**self._variables, **(variables or {})},
            )
        deadline = time.monotonic() + _START_TIMEOUT
        while not self._listens():
            if process.poll() is not None or time.monotonic() > deadline:
                raise DaemonError(f"the daemon did not start:\n{self.log()[-2000:]}")
            time.sleep(0.005)

    def kill(self) -> None:
        """Ends the daemon with SIGKILL. Its sessions go on."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def launches(self) -> list[dict[str, Any]]:
        """The `argv`, `cwd`, `environment`, `pid` and `prompt` of each launch of the fake agent."""
        record = self._root / "launches.jsonl"
        lines = record.read_bytes().split(b"\n")[:-1] if record.exists() else []
        return [json.loads(line) for line in lines]

    def log(self) -> str:
        return (self.home / "daemon.log").read_text(errors="replace")

    def close(self) -> None:
        """Ends the daemon and its sessions, and removes its files."""
        if self._sweeper.returncode is not None:
            return
        self.kill()
        _, complaint = self._sweeper.communicate(b"\n")
        if self._sweeper.returncode != 0:
            raise DaemonError(f"cannot clean up {self._root}: {complaint.decode(errors='replace')}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _listens(self) -> bool:
        with contextlib.ExitStack() as stack:
            # Through a descriptor, since the path may be too long for a socket's address.
            home = os.open(self.home, os.O_RDONLY)
            stack.callback(os.close, home)
            probe = stack.enter_context(socket.socket(socket.AF_UNIX))
            return probe.connect_ex(f"/proc/self/fd/{home}/perch.sock") == 0
