"""A client for perch. The generated messages and stubs are in `perch.v1`."""

from perch.v1.artifact_pb2 import ArtifactRef
from perch.v1.cluster_service_pb2 import Node, NodeState
from perch.v1.outcome_pb2 import ExitReason, SessionState
from perch.v1.session_pb2 import Session
from perch.v1.spec_pb2 import AgentTask, Command, Limits, SessionSpec, Workspace

from ._asyncio import AsyncClient
from ._blocking import Client
from ._connection import Settings
from ._keys import key_for
from ._operations import has_ended
from .errors import PerchError

__all__ = [
    "AgentTask",
    "ArtifactRef",
    "AsyncClient",
    "Client",
    "Command",
    "ExitReason",
    "Limits",
    "Node",
    "NodeState",
    "PerchError",
    "Session",
    "SessionSpec",
    "SessionState",
    "Settings",
    "Workspace",
    "has_ended",
    "key_for",
]
