"""Real daemons and real etcd members, in network namespaces of the tests' own.

network       hosts on a private bridge, and partitions between them
certificates  an authority, and a certificate for each host
etcd          its members, keys and metrics
rig           nodes, and clusters of them
"""
