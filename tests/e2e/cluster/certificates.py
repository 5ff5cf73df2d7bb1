"""An authority, and certificates that serve both a server and a client."""

import subprocess


class Authority:
    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.certificate, self._key = self._make("authority")

    def issue(self, address):
        """The paths of a certificate for an IP address, and of its key."""
        return self._make(
            address,
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName=IP:{address}"),
            *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        )

    def _make(self, name, *flags):
        certificate, key = self.directory / f"{name}.pem", self.directory / f"{name}.key"
        if not certificate.exists():
            command = ["openssl", "req", "-x509", "-noenc", "-days", "30", "-subj", f"/CN={name}"]
            command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            command += ["-out", certificate, "-keyout", key, *flags]
            made = subprocess.run(command, capture_output=True)
            assert made.returncode == 0, made.stderr
        return str(certificate), str(key)
