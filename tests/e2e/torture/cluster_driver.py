"""A seeded run on three nodes. Keys arrive before, during and after the faults of each round."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from cluster.rig import LEASE_SECONDS

from torture import jobs
from torture.checker import outcome_of
from torture.cluster_checker import check_cluster
from torture.cluster_client import ClusterClient
from torture.cluster_faults import HARMS, PARTITIONS, Faults, deal
from torture.driver import tally
from torture.history import History
from torture.node import Node

CLIENTS = 128
MAX_RUNNING = 4
# etcd looks for expired leases twice a second.
PAST_THE_LEASE = LEASE_SECONDS + 0.7


@dataclass(frozen=True)
class ClusterOptions:
    sessions: int = 270
    # Nine rounds deal every kind of fault.
    rounds: int = 9
    seed: int = 1
    # Gives one node another prefix in etcd, to show that the checker notices.
    split_prefix: bool = False


@dataclass
class ClusterReport:
    options: ClusterOptions
    partitions: Counter
    harms: Counter
    retries: Counter
    histories: list[History] = field(default_factory=list)
    seconds: float = 0
    launches: int = 0
    # How many of the leases that etcd had before a round were gone when its faults ended.
    lapses: int = 0
    elections: int = 0
    violations: list[str] = field(default_factory=list)

    def outcomes(self):
        return Counter(outcome_of(h.result)[0] for h in self.histories if h.result)

    def places(self):
        return Counter(f"on {h.result.node}" for h in self.histories if h.result)

    def __str__(self):
        return "\n".join(
            [
                f"seed        {self.options.seed}, {self.options.rounds} rounds",
                f"keys        {len(self.histories)} in {self.seconds:.0f} s",
                f"outcomes    {tally(self.outcomes())}",
                f"launches    {self.launches}",
                f"placed      {tally(self.places())}",
                f"retried     {self.retries.total()} starts: {tally(self.retries)}",
                f"unreachable {sum(h.was_unreachable for h in self.histories)} while watched",
                f"partitions  {self.partitions.total()}: {tally(self.partitions)}",
                f"harms       {self.harms.total()}: {tally(self.harms)}",
                f"etcd        {self.lapses} leases lapsed, {self.elections} elections",
                f"violations  {len(self.violations)}",
                *(f"  {violation}" for violation in self.violations),
            ]
        )


class ClusterDriver:
    def __init__(self, cluster, options):
        self.cluster = cluster
        self.options = options
        self.rng = random.Random(f"{options.seed}/faults")
        self.nodes = [Node(cluster.add(), max_running=MAX_RUNNING) for _ in range(3)]
        # The nodes that are to see each other.
        self.together = cluster.nodes[:2] if options.split_prefix else cluster.nodes
        if options.split_prefix:
            cluster.nodes[2].configure({"cluster": {"prefix": f"{cluster.prefix}-apart"}})
        jobs.prepare(cluster.shared)
        self.faults = Faults(cluster, self.nodes, self.rng)
        self.client = ClusterClient(cluster.nodes, cluster.shared, options.seed)
        self.report = ClusterReport(
            options, self.faults.partitions, self.faults.harms, self.client.retries
        )
        self.pool = ThreadPoolExecutor(CLIENTS)
        self.calls = []

    def run(self, tamper=lambda: None):
        """`tamper` is called once the keys have ended, while no daemon runs."""
        report = self.report
        try:
            self._start_daemons()
            began, term = time.monotonic(), self._term()
            self._torture()
            report.seconds, report.elections = time.monotonic() - began, self._term() - term
            # These daemons must find each other by themselves, before new ones take their place.
            self._await_ready()
            for node in self.nodes:
                self.faults.end(node, signal.SIGTERM)
            tamper()
            self._start_daemons()
            report.violations = check_cluster(self.cluster, self.nodes, report.histories)
        finally:
            self.client.close()
            self.pool.shutdown(cancel_futures=True)
            for node in self.nodes:
                node.close(report.histories)
        report.launches = len(jobs.launches(self.cluster.shared))
        return report

    def _start_daemons(self):
        for node in self.nodes:
            node.start()
        self._await_ready()

    def _await_ready(self):
        for node in self.nodes:
            node.perch.daemon = node.daemon
            node.perch.await_serving()
        self.cluster.await_ready(self.together)

    def _torture(self):
        sessions, rounds = self.options.sessions, self.options.rounds
        shapes, harms = deal(PARTITIONS, self.rng), deal(HARMS, self.rng)
        for number in range(1, rounds + 1):
            keys = sessions * number // (rounds + 1) - len(self.report.histories)
            self._round(next(shapes), next(harms), keys)
            self._tend(lambda: len(self.calls) <= CLIENTS // 2)
        # The last share meets a healed cluster, and any crash point that is still armed.
        while len(self.report.histories) < sessions:
            self._send()
        self._tend(lambda: not self.calls)

    def _round(self, shape, harm, keys):
        """Two faults that overlap in part, each struck into a burst of starts."""
        rng, leader = self.rng, self.cluster.etcd.leader()
        leases = self._leases()
        undoings = {}

        def strike(fault, kind):
            undoings[kind] = fault(kind, leader)

        def undo(kind):
            nonlocal leases
            if leases and (left := self._leases()) is not None:
                self.report.lapses += len(leases - left)
                leases &= left
            undoings[kind]()

        events = []
        for fault, kind in ((self.faults.part, shape), (self.faults.harm, harm)):
            start = rng.uniform(0.1, 0.7)
            end = start + PAST_THE_LEASE + rng.uniform(0, 0.3)
            if not kind.startswith("pause") and rng.random() < 0.4:
                end = start + rng.uniform(0.2, LEASE_SECONDS)
            events += [(start, partial(strike, fault, kind)), (end, partial(undo, kind))]
            events += [(start - rng.uniform(0, 0.03), self._send) for _ in range(keys // 5)]
        length = max(moment for moment, _ in events) + rng.uniform(0.2, 0.8)
        events += [(rng.uniform(0, length), self._send) for _ in range(keys - keys // 5 * 2)]
        events.append((length, lambda: None))

        previous = 0
        for moment, action in sorted(events, key=lambda event: event[0]):
            # From the previous event, so that a slow step shortens no fault.
            due = time.monotonic() + moment - previous
            self._tend(lambda due=due: time.monotonic() >= due)
            previous = moment
            action()

    def _send(self):
        histories = self.report.histories
        histories.append(History(jobs.cluster_job(self.options.seed, len(histories))))
        self.calls.append(self.pool.submit(self.client.finish, histories[-1]))

    def _tend(self, is_done):
        while True:
            self.faults.revive()
            for call in [call for call in self.calls if call.done()]:
                call.result()
                self.calls.remove(call)
            if is_done():
                return
            time.sleep(0.004)

    def _leases(self):
        """As a member has them that has applied the most. None if no member answers."""
        answers = [member.call("lease/leases", timeout=0.2) for member in self.cluster.etcd]
        if not (answers := [answer for answer in answers if answer]):
            return None
        latest = max(answers, key=lambda answer: int(answer["header"]["revision"]))
        return {lease["ID"] for lease in latest.get("leases", [])}

    def _term(self):
        return int(self.cluster.etcd.call("maintenance/status")["raftTerm"])
