"""A file system that a test may fill."""

import contextlib
import os
import subprocess

import pytest


@contextlib.contextmanager
def small_disk(directory):
    directory.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m,mode=700", "perch-test", directory]
    if subprocess.run(mount).returncode:
        pytest.skip("blocked: this user cannot mount a file system")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def fill(disk):
    """Returns the file that takes all the room."""
    filler = disk / "filler"
    with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert os.statvfs(filler).f_bavail == 0
    return filler
