"""From tests/e2e: python3 -m torture --sessions 10000 --kills 1000 --seed 1"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from harness import Perch

from torture.driver import FAULTS, Driver, Options


def parse_options():
    usual = Options()
    parser = argparse.ArgumentParser(
        prog="python3 -m torture",
        description="Runs sessions under faults, and exits with 1 if perch breaks a promise.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--sessions", type=int, default=usual.sessions, help="how many keys")
    add("--kills", type=int, default=usual.kills, help="the least number of SIGKILL faults")
    add("--seed", type=int, default=usual.seed, help="fixes the jobs and the draws of faults")
    add("--cgroup", choices=["auto", "off"], default=usual.cgroup, help="off under power loss")
    add("--faults", nargs="+", choices=FAULTS, default=usual.faults, help="what to draw from")
    add("--remove-markers", action="store_true", help="delete start markers: the run must fail")
    arguments = parser.parse_args()
    if arguments.sessions < 1 or arguments.kills < 0:
        parser.error("--sessions must be at least 1, and --kills at least 0")
    if arguments.kills and not {"daemon", "both", "power"} & set(arguments.faults):
        parser.error("--faults needs daemon, both or power, since only they can always kill")
    return Options(**{**vars(arguments), "faults": tuple(arguments.faults)})


def main():
    options = parse_options()
    # So that a run which is told to stop takes its processes with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    root = Path(tempfile.mkdtemp(prefix="perch-torture-")).resolve()
    report = Driver(Perch(root), options).run()
    print(report)
    if report.violations:
        print(f"The home, the ledger and the daemons' log are in {root}")
        return 1
    shutil.rmtree(root)
    return 0


if __name__ == "__main__":
    sys.exit(main())
