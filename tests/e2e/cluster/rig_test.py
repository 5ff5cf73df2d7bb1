"""The faults that the other tests rely on are real."""

import ssl

import pytest

from cluster.etcd import CLIENT_PORT


def test_a_partition_loses_packets_between_its_sides_only(cluster):
    server, near, far = (cluster.add_host() for _ in range(3))
    with server.socket() as listener:
        listener.bind((server.address, 80))
        listener.listen()
        cluster.partition(server, far)

        near.connect(80, server.address).close()
        with pytest.raises(TimeoutError):
            far.connect(80, server.address, timeout=0.2)
        cluster.heal()
        far.connect(80, server.address).close()


def test_etcd_serves_only_a_client_with_a_certificate(cluster, authority):
    client, address = cluster.add_host(), cluster.etcd.members[0].host.address
    context = ssl.create_default_context(cafile=authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def ask():
        connection = client.connect(CLIENT_PORT, address)
        with context.wrap_socket(connection, server_hostname=address) as secure:
            secure.sendall(b"GET /version HTTP/1.0\r\n\r\n")
            return secure.recv(100)

    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask()
    context.load_cert_chain(*authority.issue(client.address))
    assert b"200 OK" in ask()


def test_etcd_elects_another_leader_and_keeps_its_keys(own_cluster):
    etcd = own_cluster.etcd
    etcd.put(f"{own_cluster.prefix}/key", "value")

    killed = etcd.kill_leader()

    assert etcd.leader() is not killed
    assert etcd.leader().metrics()["etcd_server_leader_changes_seen_total"] >= 2
    assert own_cluster.keys() == {"key": b"value"}
