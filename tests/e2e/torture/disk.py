"""Power loss: rebuilds a home from what tests/power_loss/shadow_disk.cc saw being synced."""

import os
import shutil
import subprocess
import time

from harness import BIN

LIBRARY = BIN.parent / "lib/libperch-shadow-disk.so"


def has_address_sanitizer():
    program = (BIN / "perch-keeper").read_bytes()
    return b"__asan_init" in program


class Disk:
    """Puts a node's home on a shadow disk. Syncs of names that match `unsynced` do nothing."""

    def __init__(self, node, unsynced=""):
        assert LIBRARY.exists(), f"{LIBRARY} is missing: build the target `tests`"
        self.node = node
        self.home = node.perch.home
        self.shadow = node.perch.root / "shadow"
        self.variables = {
            "LD_PRELOAD": str(LIBRARY),
            "PERCH_CRASH_DISK": str(self.home),
            "PERCH_CRASH_SHADOW": str(self.shadow),
        }
        node.variables = {**self.variables, "PERCH_CRASH_UNSYNCED": unsynced}
        self._sync_everything()

    def is_off(self):
        """Whether a crash point has turned the power off."""
        return (self.shadow / "off").exists()

    def lose_power(self):
        """Ends every process, and leaves in the home only what was synced."""
        off = time.monotonic()
        (self.shadow / "off").touch()
        self.node.kill_everything()
        shutil.rmtree(self.home)
        self._restore("d", "root", self.home)
        shutil.rmtree(self.shadow)
        self._sync_everything()
        self.node.power_losses.append((off, time.monotonic()))

    def _restore(self, kind, identity, path):
        record = self.shadow / identity
        content = record.read_bytes() if record.exists() else b""
        if kind == "f":
            path.write_bytes(content)
            return
        path.mkdir(mode=0o700)
        for entry in content.split(b"\0")[:-1]:
            kind, identity, name = os.fsdecode(entry).split(" ", 2)
            self._restore(kind, identity, path / name)

    def _sync_everything(self):
        self.shadow.mkdir()
        self.write_back(self.home)

    def write_back(self, tree):
        """Makes `tree` durable as it is now, which a file system may do at any time."""
        subprocess.run(
            ["find", tree, "-type", "d,f", "-exec", "sync", "{}", "+"],
            env={"PATH": os.environ["PATH"], **self.variables},
            check=True,
        )
