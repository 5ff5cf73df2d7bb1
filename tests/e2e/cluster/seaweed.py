"""SeaweedFS as an S3 store, as `./dev test-cluster` installs it, and a client for the tests."""

import contextlib
import hashlib
import hmac
import json
import signal
import time
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from harness import wait_until

from cluster.network import UNSHARE

WEED = Path(__file__).parents[3] / "build/tools/seaweedfs/bin/weed"
PORT, TLS_PORT = 8333, 8443
BUCKET = "results"
ACCESS_KEY, SECRET_KEY = "perch-nodes", "s3cret/of+the:nodes"
CREDENTIALS = {"PERCH_ARCHIVE_ACCESS_KEY": ACCESS_KEY, "PERCH_ARCHIVE_SECRET_KEY": SECRET_KEY}
ADMIN = "admin"
# It puts sockets in /tmp that are named only by their ports, so each needs a /tmp of its own.
# That may hide the program, which is why it is opened first.
WITH_OWN_TMP = 'exec 3<"$0" && mount --bind . /tmp && exec /proc/self/fd/3 "$@"'


def _identity(access_key, secret_key, actions):
    credentials = [{"accessKey": access_key, "secretKey": secret_key}]
    return {"name": access_key, "credentials": credentials, "actions": actions}


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


class Seaweed:
    def __init__(self, root, host, authority):
        assert WEED.exists(), f"{WEED} is missing: ./dev test-cluster installs it"
        self.host = host
        self.url = f"http://{host.address}:{PORT}"
        self.tls_url = f"https://{host.address}:{TLS_PORT}"
        identities = [
            _identity(ADMIN, ADMIN, ["Admin"]),
            _identity(ACCESS_KEY, SECRET_KEY, ["Read", "Write", "List"]),
        ]
        (root / "s3.json").write_text(json.dumps({"identities": identities}))
        for source, name in zip(authority.issue(host.address), ("s3.pem", "s3.key"), strict=True):
            (root / name).write_bytes(Path(source).read_bytes())
        flags = ["-dir=/tmp", "-ip=127.0.0.1", "-master.peers=none", "-master.telemetry=false"]
        flags += ["-volume.max=20", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0"]
        flags += ["-s3", f"-s3.ip.bind={host.address}", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        flags += [f"-s3.port={PORT}", f"-s3.port.https={TLS_PORT}"]
        flags += ["-s3.cert.file=s3.pem", "-s3.key.file=s3.key"]
        with (root / "log").open("wb") as log:
            self.process = host.popen(
                [UNSHARE, "--mount", "sh", "-c", WITH_OWN_TMP, WEED, "server", *flags],
                cwd=root,
                env={"PATH": "/usr/bin:/bin", "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )

        def has_bucket():
            assert self.process.poll() is None, (root / "log").read_text()
            with contextlib.suppress(OSError):
                return self.request("PUT")[0] == 200

        wait_until(has_bucket, "a bucket")
        # 4.18 takes one write, and then holds all others until it is 15 seconds old.
        for _ in range(2):
            self.put("warm", b"up")

    @contextlib.contextmanager
    def hanging(self):
        """It takes connections meanwhile, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def request(self, method, key="", body=b"", query=None):
        """The status and the body. It signs by itself, and so shares no code with perch."""
        path = f"/{BUCKET}/{key}".rstrip("/")
        parameters = urlencode(sorted((query or {}).items()), quote_via=quote)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {
            "host": f"{self.host.address}:{PORT}",
            "x-amz-content-sha256": _sha256(body),
            "x-amz-date": now,
        }
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, path, parameters, *lines, "", names, _sha256(body)])
        signed = "\n".join(["AWS4-HMAC-SHA256", now, scope, _sha256(canonical.encode())])
        signature = f"AWS4{ADMIN}".encode()
        for part in [*scope.split("/"), signed]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={ADMIN}/{scope}, SignedHeaders={names}, "
            f"Signature={signature.hex()}"
        )
        target = f"{path}?{parameters}"
        return self.host.http(
            PORT, target, body, address=self.host.address, method=method, headers=headers
        )

    def ok(self, *arguments, **options):
        status, body = self.request(*arguments, **options)
        assert status in (200, 204), body
        return body

    def get(self, key):
        return self.ok("GET", key)

    def put(self, key, body):
        self.ok("PUT", key, body)

    def _listed(self, field, **query):
        page = ElementTree.fromstring(self.ok("GET", query=query))
        return [element.text for element in page.iterfind(f"*/{{*}}{field}")]

    def keys(self, prefix):
        return self._listed("Key", prefix=prefix, **{"list-type": "2"})

    def unfinished_uploads(self, prefix):
        return self._listed("Key", prefix=prefix, uploads="")

    def begin_upload(self, key):
        """Leaves it with one part, as a node that died would."""
        reply = ElementTree.fromstring(self.ok("POST", key, query={"uploads": ""}))
        query = {"partNumber": "1", "uploadId": reply.findtext("{*}UploadId")}
        self.ok("PUT", key, b"part", query)
