"""Ends a test daemon and all that it started, and removes its directory.

Usage: _sweeper.py ROOT. It acts once its stdin has a byte or ends, so also if the test is killed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

KEEPER_PATIENCE = 10
PATIENCE = 30


def processes_of(root: Path) -> Iterator[tuple[int, bool]]:
    """Each process of the daemon under `root`, and whether it is a keeper."""
    home, user = os.fsencode(root / "home"), os.fsencode(root / "user")
    for entry in Path("/proc").iterdir():
        if not entry.name.isdigit():
            continue
        try:
            program, first, *_ = (entry / "cmdline").read_bytes().split(b"\0")
            variables = (entry / "environ").read_bytes().split(b"\0")
        except (OSError, ValueError):
            continue
        is_keeper = program.endswith(b"-keeper") and first.startswith(home + b"/")
        # The CLI may have started one, with the test's own HOME.
        is_daemon = first == b"serve" and b"PERCH_HOME=" + home in variables
        if is_keeper or is_daemon or b"HOME=" + user in variables:
            yield int(entry.name), is_keeper


def sweep(root: Path) -> None:
    start = time.monotonic()
    # A process shows nothing while it is in execve, so one empty look is not enough.
    empty_looks = 0
    while empty_looks < 2:
        processes = sorted(processes_of(root), key=lambda process: process[1])
        empty_looks = 0 if processes else empty_looks + 1
        elapsed = time.monotonic() - start
        if processes and elapsed > PATIENCE:
            sys.exit(f"cannot end the processes {[pid for pid, _ in processes]}")
        for pid, is_keeper in processes:
            # A keeper knows descendants that have no mark, and removes its cgroup.
            gently = is_keeper and elapsed < KEEPER_PATIENCE
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if gently else signal.SIGKILL)
        time.sleep(0.01)
    shutil.rmtree(root, ignore_errors=True)


if __name__ == "__main__":
    os.read(sys.stdin.fileno(), 1)
    sweep(Path(sys.argv[1]))
