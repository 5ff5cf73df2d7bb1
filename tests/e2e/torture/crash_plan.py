"""The named crash points of base/crash_point.h, and the plan that arms them."""

import ctypes
from dataclasses import dataclass

DAEMON_POINTS = [
    "daemon.after_claim",
    "daemon.after_admit",
    "daemon.after_spawn",
    "daemon.after_launch",
    "daemon.before_running",
    "daemon.after_cancel",
    "daemon.after_seal",
    "daemon.after_commit",
]
KEEPER_POINTS = [
    "keeper.before_marker",
    "keeper.after_marker",
    "keeper.spawned",
    "keeper.before_exit_file",
    "keeper.after_exit_file",
]
POINTS = DAEMON_POINTS + KEEPER_POINTS
# Only a node of a cluster passes these.
CLUSTER_POINTS = ["cluster.before_claim", "cluster.after_claim"]
# Only the heir of a removed node passes this. cluster/membership_test.py aims at it.
TAKEOVER_POINT = "cluster.before_takeover"
# Only a session with a gateway passes this. paths/lifecycle_test.py aims at it.
GATEWAY_POINTS = ["daemon.after_prepare"]
# Only a session with a git URL passes this. git_url_test.py aims at it.
FETCH_POINTS = ["daemon.after_fetch"]
# No session passes these. store_faults_test.py aims at them.
STORE_POINTS = ["store.before_put", "store.after_put", "store.after_expiry"]
# Only a node with an archive passes these. cluster/archive_test.py aims at them.
ARCHIVE_POINTS = ["archive.before_record", "archive.before_session"]

# What std::hash<std::string> calls, and its seed.
_hash_bytes = ctypes.CDLL("libstdc++.so.6")._ZSt11_Hash_bytesPKvmm
_hash_bytes.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t]
_hash_bytes.restype = ctypes.c_size_t
_HASH_SEED = 0xC70F6907


@dataclass(frozen=True)
class CrashPlan:
    """One daemon and its keepers crash at `point`, for one session in `one_in`."""

    point: str
    one_in: int = 1
    seed: int = 0

    def variables(self):
        return {"PERCH_CRASH_AT": f"{self.point}:{self.one_in}", "PERCH_CRASH_SEED": str(self.seed)}

    def kills_keeper_of(self, session_id):
        """Repeats the draw, so that an armed point excuses only the sessions that it picks."""
        draw = f"{self.point}{session_id}{self.seed}".encode()
        picked = _hash_bytes(draw, len(draw), _HASH_SEED) % self.one_in == 0
        return picked and self.point in KEEPER_POINTS
