"""The methods about a cluster's nodes, as plans."""

from perch.v1 import cluster_service_pb2 as cluster
from perch.v1.cluster_service_pb2 import Node

from ._plans import Attempts, Plan, Scope, unary
from .errors import Aborted


def _name_of(node: Node | str) -> str:
    name = node if isinstance(node, str) else node.id
    if not name:
        raise ValueError("the node's name is empty")
    return name


def _is_empty(node: Node) -> bool:
    has_answered = node.state != cluster.NODE_STATE_UNREACHABLE
    return has_answered and not (node.queued or node.running or node.unarchived)


def _list(attempts: Attempts) -> Plan[list[Node]]:
    response = yield from unary(attempts, cluster.ListNodesRequest(), cluster.ListNodesResponse)
    return list(response.nodes)


def nodes(scope: Scope, *, timeout: float | None = None) -> Plan[list[Node]]:
    """Returns the cluster's nodes, by name. A daemon without a cluster has none."""
    return _list(Attempts(scope, timeout))


def drain(
    scope: Scope,
    node: Node | str,
    *,
    wait: bool = True,
    cancel_sessions: bool = False,
    until_restart: bool = False,
    timeout: float | None = None,
) -> Plan[Node]:
    """Closes a node to new sessions, and returns it once it is empty.

    It goes on draining if the timeout passes. Aborted: it was resumed or removed meanwhile.
    """
    attempts = Attempts(scope, timeout)
    request = cluster.DrainNodeRequest(
        node=_name_of(node),
        mode=cluster.DRAIN_MODE_UNTIL_RESTART if until_restart else cluster.DRAIN_MODE_ON,
        cancel_sessions=cancel_sessions,
    )
    known = (yield from unary(attempts, request, cluster.DrainNodeResponse)).node
    while wait and not _is_empty(known):
        yield attempts.pause()
        now = {listed.id: listed for listed in (yield from _list(attempts))}.get(known.id)
        if now is None or now.state == cluster.NODE_STATE_REMOVED:
            raise Aborted(f"node {known.name} was removed before it was empty")
        if now.drain == cluster.DRAIN_MODE_OFF:
            raise Aborted(f"node {known.name} was resumed or restarted before it was empty")
        known = now
    return known


def resume(scope: Scope, node: Node | str, *, timeout: float | None = None) -> Plan[Node]:
    """Lets a drained node take new sessions again."""
    request = cluster.DrainNodeRequest(node=_name_of(node), mode=cluster.DRAIN_MODE_OFF)
    return (yield from unary(Attempts(scope, timeout), request, cluster.DrainNodeResponse)).node


def remove_node(
    scope: Scope, node: Node | str, *, force: bool = False, timeout: float | None = None
) -> Plan[Node]:
    """Gives a node up for good.

    One that does not answer needs `force`, and its sessions that are not archived become LOST.
    """
    request = cluster.RemoveNodeRequest(node=_name_of(node), force=force)
    return (yield from unary(Attempts(scope, timeout), request, cluster.RemoveNodeResponse)).node
