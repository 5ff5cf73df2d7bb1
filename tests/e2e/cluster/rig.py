"""Daemons on hosts of their own. A test reaches each through its Unix socket."""

import contextlib
import itertools
import shutil
import signal
import subprocess

import grpc
from api import Api
from harness import BIN, DEADLINE, Perch, wait_until
from remote import Caller

from cluster.certificates import Authority
from cluster.etcd import QUICK, Etcd
from cluster.network import Network

# isort: split
from perch.v1 import access_service_pb2, access_service_pb2_grpc, cluster_service_pb2

NodeState = cluster_service_pb2.NodeState
PEER_PORT = 7412
# The shortest that perch allows.
LEASE_SECONDS = 2
_NUMBERS = itertools.count(1)


class Node(Perch):
    """A home whose every command runs on its host. A command starts a daemon if none runs."""

    def __init__(self, cluster, name):
        super().__init__(cluster.root / name)
        self.name = name
        self.host = cluster.network.take_host()
        self.log = self.root / "daemon.log"
        self.daemon = None
        self.api = Api(self)
        # Has a method for each RPC.
        self.rpc = Caller(self.api.channel)
        certificate, key = cluster.etcd.authority.issue(self.host.address)
        settings = {
            "etcd": cluster.etcd.endpoints,
            "prefix": cluster.prefix,
            "name": name,
            "listen": f"{self.host.address}:{PEER_PORT}",
            "authority": cluster.etcd.authority.certificate,
            "certificate": certificate,
            "key": key,
            "lease": f"{LEASE_SECONDS}s",
            "shared_directories": [str(cluster.shared)],
        }
        self.configure({"cluster": settings})

    def popen(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.host.popen(
            [BIN / "perch", *arguments],
            env={**self.env, **(env or {})},
            **{"cwd": self.work, **pipes, **options},
        )

    def serve(self, env=None, wait=True):
        """Starts the daemon. `env` is for this one only, and `self.env` for all."""
        with self.log.open("ab") as log:
            self.daemon = self.popen("serve", env=env, stdout=log, stderr=log)
        if wait:
            self.await_serving()

    def await_serving(self):
        access = access_service_pb2_grpc.AccessServiceStub(self.api.channel)

        def answers():
            assert self.daemon.poll() is None, f"{self.name} ended: {self.last_words()}"
            with contextlib.suppress(grpc.RpcError):
                request = access_service_pb2.GetCallerRequest()
                return access.GetCaller(request, timeout=0.5, wait_for_ready=True)

        wait_until(answers, f"an answer from {self.name}")

    def is_up(self):
        return self.daemon is not None and self.daemon.poll() is None

    def stop(self):
        """Returns the daemon's exit code. Its keepers go on, here and after `kill`."""
        self.daemon.terminate()
        return self.daemon.wait(DEADLINE)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait(DEADLINE)

    def pause(self):
        self.daemon.send_signal(signal.SIGSTOP)

    def resume(self):
        self.daemon.send_signal(signal.SIGCONT)

    def wipe(self):
        """Loses the machine: every process, and all of the home but its config."""
        super().close()
        if self.daemon:
            self.daemon.wait(DEADLINE)
        shutil.rmtree(self.home)
        self.home.mkdir()
        self.configure({})

    def id(self):
        return (self.home / "node-id").read_text().strip()

    def view(self):
        """Maps each node's name to its state as this one sees it, such as "READY"."""
        nodes = self.rpc.ListNodes().nodes
        return {n.name: NodeState.Name(n.state).removeprefix("NODE_STATE_") for n in nodes}

    def has_seen_all_leases(self):
        return not any("not seen its lease" in n.problem for n in self.rpc.ListNodes().nodes)

    def await_view(self, **states):
        wait_until(lambda: states.items() <= self.view().items(), f"{states} on {self.name}")

    def last_words(self, lines=20):
        text = self.log.read_text(errors="replace") if self.log.exists() else ""
        return "\n".join(text.splitlines()[-lines:])

    def close(self):
        self.api.channel.close()
        super().close()


class Cluster:
    """Nodes under a prefix of their own, so that several clusters can use one etcd in turn."""

    def __init__(self, root, etcd):
        self.root = root
        self.etcd = etcd
        self.network = etcd.network
        self.prefix = f"perch{next(_NUMBERS)}"
        # Every node has it in `cluster.shared_directories`.
        self.shared = root / "shared"
        self.shared.mkdir(parents=True)
        self.nodes = []
        self._hosts = []
        self.partition = self.network.partition
        self.isolate = self.network.isolate
        self.heal = self.network.heal

    def add(self, tables=None, env=None):
        """A node that is not started yet. They are named a, b, c and so on."""
        node = Node(self, chr(ord("a") + len(self.nodes)))
        self.nodes.append(node)
        self._hosts.append(node.host)
        node.configure(tables or {})
        node.env.update(env or {})
        return node

    def start(self, count=0, tables=None, env=None):
        """Adds `count` nodes, starts all that are down, and returns all once each sees all."""
        for _ in range(count):
            self.add(tables, env)
        down = [node for node in self.nodes if not node.is_up()]
        for node in down:
            node.serve(wait=False)
        for node in down:
            node.await_serving()
        self.await_ready()
        return list(self.nodes)

    def await_ready(self, nodes=None):
        for node in nodes or self.nodes:
            node.await_view(**{other.name: "READY" for other in nodes or self.nodes})
            wait_until(node.has_seen_all_leases, f"every lease on {node.name}")

    def add_host(self):
        """For a further server, which the nodes reach at the host's `address`."""
        self._hosts.append(self.network.take_host())
        return self._hosts[-1]

    def keys(self, under=""):
        """This cluster's keys in etcd, such as "claims/local/KEY", and their values."""
        entries = self.etcd.keys(f"{self.prefix}/{under}")
        return {key.removeprefix(f"{self.prefix}/"): value for key, value in entries.items()}

    def close(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.heal)
            for host in self._hosts:
                stack.callback(self.network.release, host)
            for node in self.nodes:
                stack.callback(node.close)


@contextlib.contextmanager
def standalone_cluster(root, etcd_flags=QUICK):
    """No nodes yet, on a network and three etcd members of its own. For use outside pytest."""
    with contextlib.closing(Network()) as network:
        etcd = Etcd(root / "etcd", network, Authority(root / "tls"), 3, etcd_flags)
        with contextlib.closing(Cluster(root, etcd)) as cluster:
            yield cluster
