"""From tests/e2e: python3 -m torture --sessions 10000 --kills 1000 --seed 1"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from cluster.rig import standalone_cluster
from harness import Perch

from torture.cluster_driver import ClusterDriver, ClusterOptions
from torture.driver import FAULTS, Driver, Options


def make_parser():
    parser = argparse.ArgumentParser(
        prog="python3 -m torture",
        description="Runs sessions under faults, and exits with 1 if perch breaks a promise.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--cluster",
        action="store_true",
        default=argparse.SUPPRESS,
        help="three nodes on three etcd members; it has a --help of its own",
    )
    return parser


def parse_cluster_options():
    usual = ClusterOptions()
    parser = make_parser()
    add = parser.add_argument
    add("--sessions", type=int, default=usual.sessions, help="how many keys")
    add("--rounds", type=int, default=usual.rounds, help="each has two faults, for about 4 s")
    add("--seed", type=int, default=usual.seed, help="fixes the jobs and the draws of faults")
    add("--split-prefix", action="store_true", help="set one node apart: the run must fail")
    arguments = parser.parse_args()
    if arguments.sessions < 1 or arguments.rounds < 0:
        parser.error("--sessions must be at least 1, and --rounds at least 0")
    del arguments.cluster
    return ClusterOptions(**vars(arguments))


def parse_options():
    usual = Options()
    parser = make_parser()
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
    in_cluster = "--cluster" in sys.argv
    options = parse_cluster_options() if in_cluster else parse_options()
    # So that a run which is told to stop takes its processes with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    root = Path(tempfile.mkdtemp(prefix="perch-torture-")).resolve()
    if in_cluster:
        with standalone_cluster(root) as cluster:
            report = ClusterDriver(cluster, options).run()
    else:
        report = Driver(Perch(root), options).run()
    print(report)
    if report.violations:
        print(f"The home, the ledger and the daemons' log are in {root}")
        return 1
    shutil.rmtree(root)
    return 0


if __name__ == "__main__":
    sys.exit(main())
