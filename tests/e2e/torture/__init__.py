"""Runs sessions under crashes, kills and power losses, and checks perch's promises from outside.

jobs      what each session runs, and the output that it must have
node      the daemon and the processes of one home
disk      power loss
client    an orchestrator, which writes down what it sends and sees in a `history`
checker   judges the histories
driver    seeded runs of all of these
rig       the same parts, for a test that chooses each fault

cluster_client, cluster_faults, cluster_checker and cluster_driver do the same to three nodes.
"""
