"""What can be done to a cluster, and undone. A round deals one fault from each of two decks."""

import signal
from collections import Counter

from torture.crash_plan import CLUSTER_POINTS, DAEMON_POINTS, CrashPlan

PARTITIONS = (
    "node from all",
    "node from etcd",
    "node from nodes",
    "node from one node",
    "leader from members",
    "node and leader from the rest",
    "each member from the others",
    "replies to a node",
    "random one-way links",
)
# Every deck of these has both of the cluster's points, and one of the daemon's.
HARMS = (
    "pause daemon",
    "pause leader",
    "kill daemon",
    "kill daemon and keepers",
    "kill leader",
    "kill all members",
    *CLUSTER_POINTS,
    "daemon point",
)


def deal(deck, rng):
    """Every card once, in a random order, again and again."""
    while True:
        yield from rng.sample(deck, len(deck))


class Faults:
    """`nodes` are torture's, one over each of the cluster's. Each fault returns its undoing."""

    def __init__(self, cluster, nodes, rng):
        self.cluster = cluster
        self.nodes = nodes
        self.rng = rng
        self.partitions = Counter()
        # A crash point counts when it fires, not when it is armed.
        self.harms = Counter()
        self._held_down = set()

    def part(self, shape, leader):
        cluster, members = self.cluster, self.cluster.etcd.members
        node, *others = self.rng.sample(cluster.nodes, len(cluster.nodes))
        followers = [member for member in members if member is not leader]
        sides = {
            "node from all": [(node, [others, members])],
            "node from etcd": [(node, members)],
            "node from nodes": [(node, others)],
            "node from one node": [(node, others[0])],
            "leader from members": [(leader, followers)],
            "node and leader from the rest": [([node, leader], [others, followers])],
            "each member from the others": [(leader, followers), followers],
        }
        if shape == "replies to a node":
            # Its claims are made, and it does not learn so.
            cluster.network.drop([others, members], node)
        elif shape == "random one-way links":
            parties = [*cluster.nodes, *members]
            for _ in range(6):
                cluster.network.drop(*self.rng.sample(parties, 2))
        else:
            for one, other in sides[shape]:
                cluster.partition(one, other)
        self.partitions[shape] += 1
        return cluster.heal

    def harm(self, kind, leader):
        node = self.rng.choice(self.nodes)
        if kind == "daemon point":
            # Few sessions are cancelled, so that point would stay armed for long.
            kind = self.rng.choice([p for p in DAEMON_POINTS if p != "daemon.after_cancel"])
        if kind in DAEMON_POINTS + CLUSTER_POINTS:
            return self._arm(node, CrashPlan(kind, 2, self.rng.getrandbits(32)))
        self.harms[kind] += 1
        if kind == "pause daemon":
            node.daemon.send_signal(signal.SIGSTOP)
            return lambda: node.daemon.send_signal(signal.SIGCONT)
        if kind == "pause leader":
            leader.pause()
            return leader.resume
        if kind in ("kill leader", "kill all members"):
            killed = [leader] if kind == "kill leader" else self.cluster.etcd.members
            for member in killed:
                member.kill()
            return lambda: [member.start() for member in killed]
        return self._kill(node, with_keepers=kind == "kill daemon and keepers")

    def revive(self):
        """Starts each daemon again that a crash point has ended."""
        for node in self.nodes:
            if node not in self._held_down and node.daemon.poll() is not None:
                self.end(node, None)
                node.start()
            assert len(node.surprises) < 10, node.surprises

    def end(self, node, signal_number):
        """Returns the daemon's plan, if that has yet to fire."""
        if not node.end_daemon(signal_number):
            return node.plan
        self.harms[node.plan.point] += 1
        return None

    def _arm(self, node, plan):
        """A daemon reads its plan as it starts. It prefers a node with no plan yet to fire."""
        node = next((other for other in [node, *self.nodes] if not other.plan), node)
        self.end(node, signal.SIGKILL)
        self.harms["kill daemon"] += 1
        node.start(plan)
        return lambda: None

    def _kill(self, node, with_keepers):
        plan = self.end(node, signal.SIGKILL)
        if with_keepers:
            node.kill_keepers(node.keepers())
        self._held_down.add(node)

        def undo():
            self._held_down.remove(node)
            node.start(plan)

        return undo
