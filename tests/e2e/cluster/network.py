"""Hosts in network namespaces, on a bridge in another. Nothing touches the machine's network."""

import contextlib
import http.client
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import DEADLINE

IP, NSENTER, SETPRIV, UNSHARE = (
    shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or name
    for name in ("ip", "nsenter", "setpriv", "unshare")
)
# Reserved for documentation, so it names no real host.
SUBNET = "192.0.2"
# No host has it. What is sent there vanishes without an error, as in a real partition.
NOBODY = "02:00:00:00:00:00"
# Answers each byte with a new socket, which stays in the namespace where it was made.
SOCKET_MAKER = """
import socket
parent = socket.socket(fileno=0)
while parent.recv(1):
    with socket.socket() as made:
        socket.send_fds(parent, [b"."], [made.fileno()])
"""
# A parent-death signal comes when the parent's thread ends, and this one lasts.
_SPAWNER = ThreadPoolExecutor(1)


class Namespace:
    """Lasts as long as a process that ends when this one does."""

    def __init__(self, make, has_own_users):
        self._holder = subprocess.Popen(
            [*make, "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline(), (
            "cannot make a network namespace; run as root or allow user namespaces"
        )
        self.pid = self._holder.pid
        users = ["--user", "--preserve-credentials"] if has_own_users else []
        self.enter = [NSENTER, f"--target={self.pid}", "--net", *users]
        self._children = []

    def popen(self, argv, **options):
        """Runs a program inside, until `end_processes` or the end of this process at the latest."""
        command = [*self.enter, SETPRIV, "--pdeathsig=KILL", *argv]
        child = _SPAWNER.submit(subprocess.Popen, command, **options).result()
        self._children.append(child)
        return child

    def ip(self, *commands):
        batch = "\n".join(commands).encode()
        subprocess.run([*self.enter, IP, "-batch", "-"], input=batch, check=True)

    def end_processes(self):
        while self._children:
            child = self._children.pop()
            child.kill()
            child.wait(DEADLINE)

    def close(self):
        self.end_processes()
        self._holder.communicate(timeout=DEADLINE)


class Host(Namespace):
    def __init__(self, network, number):
        super().__init__([*network.switch.enter, UNSHARE, "--net"], network.has_own_users)
        self.address = f"{SUBNET}.{number}"
        self._lock = threading.Lock()
        self._maker = None
        self._tunnels = []
        network.switch.ip(
            f"link add name port{number} type veth peer name eth0 netns {self.pid}",
            f"link set port{number} addrgenmode none master switch up",
        )
        self.ip(
            "link set lo up",
            f"address add {self.address}/24 dev eth0",
            "link set eth0 addrgenmode none",
            "link set eth0 up",
        )

    @property
    def host(self):
        """A party to a partition is anything that has a `host`."""
        return self

    def socket(self):
        """A TCP socket of this host, for a client or a server in the test's own process."""
        with self._lock:
            if not self._maker:
                self._maker, theirs = socket.socketpair()
                with theirs:
                    self.popen([sys.executable, "-I", "-S", "-c", SOCKET_MAKER], stdin=theirs)
            self._maker.send(b".")
            return socket.socket(fileno=socket.recv_fds(self._maker, 1, 1)[1][0])

    def connect(self, port, address="127.0.0.1", timeout=DEADLINE):
        connection = self.socket()
        try:
            connection.settimeout(timeout)
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def http(self, port, path, body=None, *, address="127.0.0.1", timeout=DEADLINE, **request):
        """The status and the body of one request from this host. Takes `method` and `headers`."""
        with contextlib.closing(http.client.HTTPConnection(address, port)) as client:
            client.sock = self.connect(port, address, timeout)
            method = request.pop("method", "GET" if body is None else "POST")
            client.request(method, path, body, **request)
            response = client.getresponse()
            return response.status, response.read()

    def tunnel(self, path, port, address="127.0.0.1"):
        """Makes the Unix socket `path` lead to a port, as this host reaches it. For gRPC."""
        self.forward(socket.create_server(str(path), family=socket.AF_UNIX), port, address)
        return f"unix:{path}"

    def forward(self, listener, port, address="127.0.0.1"):
        """The same for any listening socket, which it closes with the host's processes."""
        self._tunnels.append(listener)

        def copy(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        def relay(near):
            with near, contextlib.suppress(OSError), self.connect(port, address, None) as far:
                threading.Thread(target=copy, args=(far, near), daemon=True).start()
                copy(near, far)

        def accept():
            with listener, contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def end_processes(self):
        while self._tunnels:
            self._tunnels.pop().shutdown(socket.SHUT_RDWR)
        with self._lock:
            super().end_processes()
            if self._maker:
                self._maker.close()
            self._maker = None


class Network:
    def __init__(self):
        probe = subprocess.run([UNSHARE, "--net", "true"], stderr=subprocess.DEVNULL)
        self.has_own_users = probe.returncode != 0
        users = ["--user", "--map-root-user"] if self.has_own_users else []
        self.switch = Namespace([UNSHARE, "--net", *users], self.has_own_users)
        self.switch.ip(
            "link add name switch type bridge mcast_snooping 0",
            "link set switch addrgenmode none",
            "link set switch up",
        )
        self._hosts = []
        self._idle = []
        # Maps a host to those whom its packets do not reach.
        self._cuts = {}

    def take_host(self):
        if self._idle:
            return self._idle.pop()
        self._hosts.append(Host(self, len(self._hosts) + 1))
        return self._hosts[-1]

    def release(self, host):
        host.end_processes()
        self._idle.append(host)

    def drop(self, senders, receivers):
        """Loses every packet from any of `senders` to any of `receivers`, until `heal`."""
        for sender in _hosts_of(senders):
            lost = _hosts_of(receivers) - {sender}
            self._cuts.setdefault(sender, set()).update(lost)
            sender.ip(*(f"neigh replace {h.address} lladdr {NOBODY} dev eth0" for h in lost))

    def partition(self, one, other):
        """Each side is a party or a list of them. Those on neither side still reach both."""
        self.drop(one, other)
        self.drop(other, one)

    def isolate(self, parties):
        """Parts them from every other host that there is now."""
        self.partition(parties, list(set(self._hosts) - _hosts_of(parties)))

    def heal(self):
        while self._cuts:
            sender, lost = self._cuts.popitem()
            sender.ip(*(f"neigh delete {host.address} dev eth0" for host in lost))

    def close(self):
        for namespace in [*self._hosts, self.switch]:
            namespace.close()


def _hosts_of(parties):
    if hasattr(parties, "host"):
        return {parties.host}
    return set().union(*map(_hosts_of, parties))
