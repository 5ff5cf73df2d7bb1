import contextlib
import tempfile
from pathlib import Path

import pytest

from cluster.certificates import Authority
from cluster.etcd import Etcd
from cluster.jobs import Jobs
from cluster.network import Network
from cluster.rig import Cluster


@contextlib.contextmanager
def short_directory():
    with tempfile.TemporaryDirectory(prefix="perch-") as root:
        yield Path(root).resolve()


@contextlib.contextmanager
def cluster_on(etcd):
    with short_directory() as root, contextlib.closing(Cluster(root, etcd)) as instance:
        yield instance
        # pytest shows this if the test failed.
        for node in instance.nodes:
            print(f"--- the log of {node.name}\n{node.last_words()}")


@pytest.fixture(scope="session")
def network():
    with contextlib.closing(Network()) as instance:
        yield instance


@pytest.fixture(scope="session")
def authority():
    with short_directory() as root:
        yield Authority(root)


@pytest.fixture(scope="session")
def shared_etcd(network, authority):
    with short_directory() as root, contextlib.closing(Etcd(root, network, authority, 1)) as etcd:
        yield etcd


@pytest.fixture
def cluster(shared_etcd):
    """No nodes yet, on one etcd member that later tests use too: part from it, but do no harm."""
    with cluster_on(shared_etcd) as instance:
        yield instance


@pytest.fixture
def own_cluster(request, network, authority):
    """No nodes yet, on an etcd of its own: three members, or as many as an indirect parameter."""
    size = getattr(request, "param", 3)
    with (
        short_directory() as root,
        contextlib.closing(Etcd(root, network, authority, size)) as etcd,
        cluster_on(etcd) as instance,
    ):
        yield instance


@pytest.fixture
def jobs(cluster):
    return Jobs(cluster)
