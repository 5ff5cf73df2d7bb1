"""A short seeded run under every kind of fault, and runs in which the checker must object."""

import re
import shutil

from torture.cluster_driver import ClusterDriver, ClusterOptions
from torture.cluster_faults import HARMS, PARTITIONS

WITHOUT_FAULTS = {"sessions": 9, "rounds": 0}


def test_every_promise_holds_under_partitions_pauses_and_kills(own_cluster):
    report = ClusterDriver(own_cluster, ClusterOptions()).run()

    assert report.violations == [], str(report)
    assert set(report.partitions) == set(PARTITIONS)
    assert set(report.harms) >= set(HARMS) - {"daemon point"}, str(report)
    assert set(report.places()) == {"on a", "on b", "on c"}
    assert report.lapses > 0 and report.elections > 0, str(report)


def test_the_checker_notices_nodes_that_do_not_share_their_claims(cluster):
    report = ClusterDriver(cluster, ClusterOptions(**WITHOUT_FAULTS, split_prefix=True)).run()

    found = "\n".join(report.violations)
    assert re.search(r"job-\d: launched 2 times", found)
    assert re.search(r"job-\d: named more than one session", found)


def test_the_checker_notices_results_and_claims_that_are_gone(cluster):
    driver = ClusterDriver(cluster, ClusterOptions(**WITHOUT_FAULTS))
    for node in cluster.start():
        node.stop()
        shutil.copytree(node.home / "journal", node.root / "older")

    def tamper():
        first = driver.report.histories[0].result
        [owner] = [node for node in cluster.nodes if node.name == first.node]
        shutil.rmtree(owner.home / "journal")
        (owner.root / "older").rename(owner.home / "journal")
        cluster.etcd.delete(f"{cluster.prefix}/claims/local/job-1")

    found = "\n".join(driver.run(tamper).violations)
    assert re.search(r"job-0: its result (changed|cannot be read)", found)
    assert "etcd lacks claims/local/job-1" in found
