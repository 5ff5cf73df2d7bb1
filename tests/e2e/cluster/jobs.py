"""Sessions whose launches a test can count, and what it asks about them."""

import grpc
import pytest
from api import State
from harness import gate, wait_until
from torture.checker import outcome_of
from torture.client import retry
from torture.cluster_client import cause_of

SUCCEEDED, LOST = ("SUCCEEDED", "COMPLETED"), ("LOST", "NODE_LOST")
UNREACHABLE = State.SESSION_STATE_UNREACHABLE


class Jobs:
    """Commands that note their launch, wait for their key's gate, and print the key."""

    def __init__(self, cluster):
        self.directory = cluster.shared
        self.ledger = self.directory / "ledger"
        self.ledger.touch()

    def start(self, asked, key, on=None):
        """The same request, whichever node is asked."""
        command = f"echo {key} >> ledger; {gate(f'{key}.gate')}; printf {key}"
        labels = {"node": on.name} if on else {}
        return asked.rpc.sh(command, self.directory, key, node_labels=labels)

    def hold(self, asked, key, on=None):
        """Returns once the executor runs."""
        session = retry(lambda: self.start(asked, key, on))
        wait_until(lambda: key in self.launches(), f"the launch of {key}")
        return session

    def release(self, key):
        (self.directory / f"{key}.gate").touch()

    def finish(self, asked, key, on=None):
        """Sends the key until it is accepted, and returns the session that has succeeded."""
        self.release(key)
        ended = retry(lambda: asked.rpc.wait(self.start(asked, key, on)))
        assert outcome_of(ended) == SUCCEEDED
        assert retry(lambda: asked.api.read(ended.stdout)) == key.encode()
        return ended

    def refusal(self, asked, key, on=None):
        with pytest.raises(grpc.RpcError) as refused:
            self.start(asked, key, on)
        return refused.value.code().name, cause_of(refused.value)

    def launches(self):
        return self.ledger.read_text().split()


def get(node, **name):
    return node.rpc.GetSession(**name).session


def remove(asked, node):
    asked.await_view(**{node.name: "UNREACHABLE"})
    asked.rpc.RemoveNode(node=node.name, force=True)
