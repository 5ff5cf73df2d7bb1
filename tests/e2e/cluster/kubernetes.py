"""A real Kubernetes control plane, and a stand-in for the kubelet that it lacks."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from harness import BIN, DEADLINE, is_running, wait_until

TOOLS = Path(__file__).parents[3] / "build/tools/kubernetes/bin"
API_PORT = 6443
TOKEN = "for-this-test"
# Takes the host's name, the file for /etc/hosts, perch's programs and their place, then a command.
ENTER_POD = (
    'hostname "$1" && mount -B "$2" /etc/hosts && mount -B "$3" "$4" && shift 4 && exec "$@"'
)


class ControlPlane:
    """The API server and the StatefulSet controller, on the loopback of a host of their own."""

    def __init__(self, root, host, etcd):
        assert TOOLS.exists(), f"{TOOLS} is missing: ./dev test-cluster installs it"
        self.root = root
        self.host = host
        self.config = root / "kubeconfig"
        certificate, key = etcd.authority.issue("127.0.0.1")
        (root / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
        server = {
            "server": f"https://127.0.0.1:{API_PORT}",
            "certificate-authority": etcd.authority.certificate,
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps(config))
        api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers=https://{etcd.endpoints[0]}",
            f"--etcd-cafile={etcd.authority.certificate}",
            f"--etcd-certfile={certificate}",
            f"--etcd-keyfile={key}",
            "--bind-address=127.0.0.1",
            f"--secure-port={API_PORT}",
            f"--advertise-address={host.address}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={root}/tokens.csv",
            "--service-account-issuer=test",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--enable-priority-and-fairness=false",
        )

        def is_ready():
            assert api_server.poll() is None, (root / "kube-apiserver.log").read_text()[-2000:]
            with contextlib.suppress(OSError), host.connect(API_PORT):
                return self.shell("kubectl get --raw /readyz").returncode == 0

        wait_until(is_ready, "the API server's readiness")
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.config}",
            "--controllers=statefulset",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _start(self, program, *flags):
        with (self.root / f"{program}.log").open("wb") as log:
            return self.host.popen([TOOLS / program, *flags], env={}, stdout=log, stderr=log)

    def shell(self, commands, stdin=""):
        """Runs commands in `root`, where `kubectl` reaches this server and no other."""
        path = f"{TOOLS}:{os.environ['PATH']}"
        return subprocess.run(
            [*self.host.enter, "sh", "-ec", commands],
            env={"PATH": path, "HOME": str(self.root), "KUBECONFIG": str(self.config)},
            cwd=self.root,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=DEADLINE,
        )

    def objects(self, kinds):
        """Those in the namespace perch, by kind and name."""
        listed = self.shell(f"kubectl -n perch get {kinds} -o json")
        assert listed.returncode == 0, listed.stderr
        items = json.loads(listed.stdout)["items"]
        return {(item["kind"], item["metadata"]["name"]): item for item in items}


class Pod:
    """Does for one Pod what a kubelet would, with the container's paths under `root`."""

    def __init__(self, root, objects, name, hosts_file, edit_config):
        self.root = root
        self.spec = objects["Pod", name]["spec"]
        [self.container] = self.spec["containers"]
        self.hosts_file = hosts_file
        self.dns_name = f"{self.spec['hostname']}.{self.spec['subdomain']}.perch.svc.cluster.local"
        self.log = root / "container.log"
        self.host = self._outside = None
        # With its programs here, perch takes `root` for the root, as the package's does.
        (root / "usr/bin").mkdir(parents=True)
        self.env = {
            "PATH": f"{root}/usr/bin:{os.environ['PATH']}",
            "HOME": f"{root}/var/lib/perch",
        }
        for source in self.container["envFrom"]:
            self.env |= _data_of(objects["Secret", source["secretRef"]["name"]])
        for volume in self.spec["volumes"]:
            directory = root / "volumes" / volume["name"]
            directory.mkdir(parents=True)
            for path, text in _files_of(volume, objects):
                (directory / path).parent.mkdir(exist_ok=True)
                (directory / path).write_text(edit_config(text) if path == "config.toml" else text)

    def start(self, host):
        """Gives it the host's address, and returns without waiting for a probe."""
        self.host = host
        others = [line for line in self.hosts_file.open() if self.dns_name not in line]
        self.hosts_file.write_text("".join(others) + f"{host.address} {self.dns_name}\n")
        for container in self.spec["initContainers"]:
            self._mount(container)
            self.ok(*(re.sub("^/", f"{self.root}/", word) for word in container["command"]))
        self._mount(self.container)
        own_pids = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        command = [*own_pids, *self.container["command"], *self.container["args"]]
        with self.log.open("ab") as log:
            self._outside = self.popen(*command, stdout=log, stderr=log)

    def _mount(self, container):
        for mount in container["volumeMounts"]:
            source = self.root / "volumes" / mount["name"] / mount.get("subPath", "")
            assert source.exists(), f"a kubelet would make {mount['subPath']} root's"
            target = self.root / mount["mountPath"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.symlink_to(source)

    def popen(self, *command, **options):
        """As `kubectl exec`, but outside the container's PID namespace."""
        places = [self.spec["hostname"], self.hosts_file, BIN, self.root / "usr/bin"]
        enter = ["unshare", "--uts", "--mount", "sh", "-c", ENTER_POD, "sh", *places]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.host.popen(
            [*enter, *command], env=self.env, cwd=self.root, text=True, **{**pipes, **options}
        )

    def ok(self, *command):
        process = self.popen(*command)
        out, err = process.communicate(timeout=DEADLINE)
        assert process.returncode == 0, out + err
        return out

    def perch(self, *arguments):
        return json.loads(self.ok("perch", "--json", *arguments))

    def port(self, name):
        [number] = [p["containerPort"] for p in self.container["ports"] if p["name"] == name]
        return number

    def passes(self, probe):
        """A kubelet asks at the pod's address, and so has that in the Host header."""
        get = self.container[f"{probe}Probe"]["httpGet"]
        try:
            status, _ = self.host.http(
                self.port(get["port"]), get["path"], address=self.host.address
            )
        except OSError:
            return False
        return 200 <= status < 400

    def pre_stop(self):
        return self.popen(*self.container["lifecycle"]["preStop"]["exec"]["command"])

    def daemon_pid(self):
        [shell] = _children_of(self._init_pid())
        [daemon] = _children_of(shell)
        return daemon

    def _init_pid(self):
        return wait_until(lambda: _children_of(self._outside.pid), "the container's start")[0]

    def terminate(self):
        """Sends SIGTERM to the container's first process, and returns the exit code."""
        if not self._outside or not is_running(self._outside.pid):
            return None
        os.kill(self._init_pid(), signal.SIGTERM)
        return self._outside.wait(DEADLINE)


def _children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def _data_of(holder):
    if holder["kind"] == "ConfigMap":
        return holder["data"]
    return {key: base64.b64decode(value).decode() for key, value in holder["data"].items()}


def _files_of(volume, objects):
    for source in volume.get("projected", {}).get("sources", []):
        [(kind, reference)] = source.items()
        data = _data_of(objects[kind[0].upper() + kind[1:], reference["name"]])
        for item in reference.get("items") or [{"key": key, "path": key} for key in data]:
            yield item["path"], data[item["key"]]
