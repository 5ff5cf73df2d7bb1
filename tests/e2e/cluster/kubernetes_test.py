"""deploy/kubernetes, on a real API server, and its pods' commands on real daemons."""

import contextlib
import copy
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE, gate, outcome, wait_until

from cluster.conftest import short_directory
from cluster.etcd import Etcd
from cluster.kubernetes import ControlPlane, Pod

ROOT = Path(__file__).parents[3]
KINDS = "pods,pvc,secrets,configmaps,services,statefulsets,pdb,networkpolicies"
PROBES = ["startup", "readiness", "liveness"]


@pytest.fixture
def control_plane(network, authority):
    with short_directory() as root, contextlib.closing(Etcd(root, network, authority, 1)) as etcd:
        host = network.take_host()
        try:
            yield ControlPlane(root, host, etcd)
        finally:
            network.release(host)


def install(control_plane, authority):
    """Types the manual's commands, and returns the objects once the pods are among them."""
    root = control_plane.root
    shutil.copytree(ROOT / "deploy/kubernetes", root / "deploy/kubernetes")
    (root / "etcd-client").mkdir()
    files = (authority.certificate, *authority.issue("127.0.0.1"))
    for file, name in zip(files, ("ca.crt", "tls.crt", "tls.key"), strict=True):
        shutil.copy(file, root / "etcd-client" / name)
    (root / "perch.env").write_text("ANTHROPIC_API_KEY=made-up\n")
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[
        0
    ]

    done = control_plane.shell(commands.replace("kubectl apply", "kubectl apply --validate=strict"))

    # Pod Security's verdict on the StatefulSet's template would be a warning.
    assert (done.returncode, done.stderr) == (0, "")
    wait_until(lambda: len(control_plane.objects("pods")) == 3, "the controller's pods")
    return control_plane.objects(KINDS)


def check_that_the_objects_fit_together(objects):
    pod = objects["Pod", "perch-0"]
    [container] = pod["spec"]["containers"]
    services = [objects["Service", name]["spec"] for name in ("perch", pod["spec"]["subdomain"])]
    policy = objects["NetworkPolicy", "perch"]["spec"]
    selectors = [service["selector"] for service in services]
    selectors += [objects["PodDisruptionBudget", "perch"]["spec"]["selector"]["matchLabels"]]
    selectors += [policy["podSelector"]["matchLabels"]]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    drain = container["lifecycle"]["preStop"]["exec"]["command"]
    minutes = int(drain[drain.index("--timeout") + 1].removesuffix("m"))

    assert all(selector.items() <= pod["metadata"]["labels"].items() for selector in selectors)
    assert {p["targetPort"]: p["port"] for service in services for p in service["ports"]} == ports
    assert {p["port"] for rule in policy["ingress"] for p in rule["ports"]} == set(ports.values())
    assert ("PersistentVolumeClaim", "data-perch-2") in objects
    assert 60 * (minutes + 1) < pod["spec"]["terminationGracePeriodSeconds"]


def check_that_broken_manifests_are_refused(control_plane, objects):
    def refusal(manifest):
        command = "kubectl -n perch create --validate=strict --dry-run=server -f -"
        return control_plane.shell(command, json.dumps(manifest)).stderr

    def another(kind, name):
        original = objects[kind, name]
        same = {key: copy.deepcopy(original[key]) for key in ("apiVersion", "kind", "spec")}
        return {**same, "metadata": {"name": "another"}}

    misspelt = another("StatefulSet", "perch")
    misspelt["spec"]["template"]["spec"]["terminationGracePeriod"] = 1
    as_root = another("Pod", "perch-0")
    as_root["spec"]["securityContext"] |= {"runAsNonRoot": False, "runAsUser": 0}

    assert 'unknown field "spec.template.spec.terminationGracePeriod"' in refusal(misspelt)
    assert 'violates PodSecurity "restricted' in refusal(as_root)


@contextlib.contextmanager
def running_pods(cluster, objects):
    def edit_config(text):
        settings = f"etcd = {json.dumps(cluster.etcd.endpoints)}\nprefix = '{cluster.prefix}'"
        return re.sub(r"(?s)\netcd = \[.*?\]", lambda _: f"\n{settings}", text)

    hosts = cluster.root / "hosts"
    hosts.write_text("127.0.0.1 localhost\n")
    pods = [Pod(cluster.root / n, objects, n, hosts, edit_config) for n in ("perch-0", "perch-1")]
    try:
        for pod in pods:
            pod.start(cluster.add_host())
        for pod in pods:
            wait_until(lambda pod=pod: pod.passes("startup"), "the startup probe")
        yield pods
    finally:
        for pod in pods:
            pod.terminate()
            print(pod.log.read_text()[-3000:])


def await_states(pod, *states):
    def seen():
        return [node["state"] for node in pod.perch("node", "ls")["nodes"]]

    wait_until(
        lambda: seen() == [f"NODE_STATE_{state}" for state in states], f"the states {states}"
    )


def check_that_a_client_trusts_any_pod(first, second, authority_file):
    token = first.ok("perch", "token", "create", "ci", "--role", "viewer").strip()
    variables = [f"PERCH_ADDRESS=localhost:{second.port('api')}", f"PERCH_TOKEN={token}"]
    command = ["env", *variables, f"PERCH_CA_FILE={authority_file}", "perch", "--json", "status"]

    answer = wait_until(lambda: second.popen(*command).communicate(timeout=DEADLINE)[0], "a status")

    assert json.loads(answer)["node"] == "perch-1"


def check_that_a_session_outlives_a_crash_and_holds_up_the_pods_end(cluster, pod, other):
    door = cluster.root / "door"
    session = pod.perch("run", "--detach", "--", "sh", "-c", f"{gate(door)}; echo done")["id"]
    wait_until(lambda: pod.perch("show", session)["state"].endswith("RUNNING"), "the launch")
    os.kill(pod.daemon_pid(), signal.SIGKILL)
    await_states(other, "READY", "READY")

    cluster.partition(pod, cluster.etcd)
    hook = pod.pre_stop()
    assert "waiting for 1 running session" in hook.stderr.readline()
    wait_until(lambda: pod.perch("node", "ls")["nodes"][1]["problem"], "the loss of etcd")
    assert all(pod.passes(probe) for probe in PROBES)
    assert hook.poll() is None
    door.touch()
    assert hook.wait(DEADLINE) == 0
    assert pod.terminate() == 0

    cluster.heal()
    pod.start(cluster.add_host())
    await_states(other, "READY", "READY")
    ended = other.perch("wait", session)
    assert (outcome(ended)[0], ended["node"]) == ("SUCCEEDED", "perch-1")
    assert other.ok("perch", "cat", ended["stdout"]["ref"]) == "done\n"


# One test, since each worker that ran a part would start a control plane of its own.
def test_the_manifests_are_accepted_and_their_pods_form_a_cluster(
    control_plane, cluster, authority
):
    objects = install(control_plane, authority)
    check_that_the_objects_fit_together(objects)
    check_that_broken_manifests_are_refused(control_plane, objects)
    control_plane.host.end_processes()

    with running_pods(cluster, objects) as (first, second):
        await_states(first, "READY", "READY")
        assert all(pod.passes(probe) for pod in (first, second) for probe in PROBES)
        report = json.loads(
            first.popen("perch", "doctor", "--json").communicate(timeout=DEADLINE)[0]
        )
        # The image has the agents.
        assert {c["name"] for c in report["checks"] if not c["ok"]} <= {"agent", "auth"}, report
        authority_file = control_plane.root / "certificates/authority.crt"
        check_that_a_client_trusts_any_pod(first, second, authority_file)
        check_that_a_session_outlives_a_crash_and_holds_up_the_pods_end(cluster, second, first)


def test_the_script_renews_under_its_authority_and_refuses_what_is_no_name(tmp_path):
    def make(*names):
        script = ROOT / "deploy/kubernetes/make-certificates.sh"
        return subprocess.run([script, tmp_path, *names], capture_output=True, text=True)

    def files():
        return [(tmp_path / name).read_text() for name in ("node/ca.crt", "node/tls.crt")]

    assert make().returncode == 0
    before = files()
    assert make("192.0.2.7").returncode == 0
    refused = make("a,DNS:b")

    assert [old == new for old, new in zip(before, files(), strict=True)] == [True, False]
    verify = ["openssl", "verify", "-CAfile", "authority.crt", "-verify_ip", "192.0.2.7"]
    subprocess.run([*verify, "api/tls.crt"], cwd=tmp_path, check=True)
    assert (refused.returncode, "is no host name" in refused.stderr) == (2, True)
