"""Holds every node to a single daemon's checks, and compares etcd and the executors' records."""

import contextlib
from pathlib import Path

from torture import jobs
from torture.checker import check_leftovers, check_sessions
from torture.client import Client


class Keepers:
    def __init__(self, nodes):
        self.nodes = nodes

    def keeper_could_have_died(self, *question):
        return any(node.keeper_could_have_died(*question) for node in self.nodes)


def check_cluster(cluster, nodes, histories):
    """Returns every broken promise. Needs a healed cluster, and stops its daemons."""
    violations = []
    for node in nodes:
        with contextlib.closing(Client(node.perch)) as client:
            violations += check_sessions(Keepers(nodes), client, histories, cluster.shared)
    violations += _check_places(cluster, histories)
    violations += _check_claims(cluster, histories)
    for node in nodes:
        violations += [*check_leftovers(node, histories), *node.surprises]
    # Most are found once through each node.
    return list(dict.fromkeys(violations))


def _check_places(cluster, histories):
    homes = jobs.homes(cluster.shared)
    for history in histories:
        if history.result and history.job.key in homes:
            place = Path(homes[history.job.key]).parent.name
            if place != history.result.node:
                yield f"{history.job.key}: ran on {place}, and is reported on {history.result.node}"


def _check_claims(cluster, histories):
    """etcd has one claim for each key, one entry for each session, and no others."""
    wanted = {f"claims/local/{history.job.key}" for history in histories}
    wanted |= {f"sessions/local/{history.ids[0]}" for history in histories if history.ids}
    stored = {*cluster.keys("claims/"), *cluster.keys("sessions/")}
    yield from (f"etcd lacks {key}" for key in sorted(wanted - stored))
    yield from (f"etcd has a stray {key}" for key in sorted(stored - wanted))
