"""Where the daemon is, and how a channel to it is made."""

import os
import re
import ssl
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote

import grpc
import grpc.aio

from .errors import BadSettings

_MAX_SOCKET_PATH = 107
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})")
_PRIVATE_KEY = re.compile(rb"-----BEGIN ([A-Z ]*PRIVATE KEY)-----.*?-----END \1-----", re.DOTALL)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    # By default gRPC lets up to two minutes pass before it notices a restarted daemon.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A shared pool would hand a new client the back-off of an old one.
    ("grpc.use_local_subchannel_pool", 1),
]
# A wait is silent, so only pings show that its peer has vanished.
_TCP_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]


@dataclass(frozen=True)
class Settings:
    """How to reach a daemon. Only `from_environment` reads the environment."""

    address: str
    """`host:port`, which is always TLS, or `unix:PATH`."""
    token: str | None = field(default=None, repr=False)
    """A bearer token from `perch token create`. On a socket it can only narrow what is allowed."""
    ca_file: str | Path | None = None
    """The authority of the daemon's certificate, as PEM. Default: the system's."""
    cert_file: str | Path | None = None
    """One PEM file with a client certificate and its key."""
    tenant: str = ""
    """For every request that names none. Default: the token's, or else "local"."""

    @classmethod
    def from_environment(cls, variables: Mapping[str, str] = os.environ) -> Self:
        """Reads the variables that the CLI reads. An empty one counts as unset."""
        return cls(
            address=variables.get("PERCH_ADDRESS") or f"unix:{_home(variables)}/perch.sock",
            token=variables.get("PERCH_TOKEN") or None,
            ca_file=variables.get("PERCH_CA_FILE") or None,
            cert_file=variables.get("PERCH_CERT_FILE") or None,
            tenant=variables.get("PERCH_TENANT", ""),
        )


def _home(variables: Mapping[str, str]) -> Path:
    if home := variables.get("PERCH_HOME"):
        return Path(home).absolute()
    for name, below in (("XDG_STATE_HOME", "perch"), ("HOME", ".local/state/perch")):
        if variables.get(name, "").startswith("/"):
            return Path(variables[name], below)
    raise BadSettings("set PERCH_ADDRESS, PERCH_HOME, or HOME to an absolute path")


class Endpoint:
    """Checked settings, which make channels. It must live as long as they do."""

    def __init__(self, settings: Settings) -> None:
        self.credentials: grpc.ChannelCredentials | None = None
        address = settings.address
        if address.startswith("unix:") and address != "unix:":
            self.target = "unix:" + quote(self._short_path(address.removeprefix("unix:")))
            self.options = [*_OPTIONS, ("grpc.default_authority", "localhost")]
            if settings.token is not None:
                self.credentials = grpc.local_channel_credentials(grpc.LocalConnectionType.UDS)
        elif (parts := _HOST_AND_PORT.fullmatch(address)) and 0 < int(parts[2]) < 65536:
            self.target = f"dns:///{address}"
            self.options = [*_OPTIONS, *_TCP_OPTIONS]
            self.credentials = _tls(settings)
        else:
            raise BadSettings(f"the address {address!r} is neither host:port nor unix:PATH")
        if self.credentials is not None and settings.token is not None:
            bearer = _bearer(settings.token)
            self.credentials = grpc.composite_channel_credentials(self.credentials, bearer)

    def blocking_channel(self) -> grpc.Channel:
        if self.credentials is None:
            return grpc.insecure_channel(self.target, self.options)
        return grpc.secure_channel(self.target, self.credentials, self.options)

    def asyncio_channel(self) -> grpc.aio.Channel:
        if self.credentials is None:
            return grpc.aio.insecure_channel(self.target, self.options)
        return grpc.aio.secure_channel(self.target, self.credentials, self.options)

    def _short_path(self, name: str) -> bytes:
        # Joining to the root also reduces the slashes of unix:///PATH to one.
        path = Path("/", str(Path(name).absolute()).lstrip("/"))
        if len(bytes(path)) <= _MAX_SOCKET_PATH:
            return bytes(path)
        try:
            directory = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise BadSettings(f"cannot open {path.parent}: {error.strerror}") from error
        weakref.finalize(self, os.close, directory)
        return bytes(Path(f"/proc/self/fd/{directory}", path.name))


def _pem_blocks(file: str | Path, pattern: re.Pattern[bytes], what: str) -> bytes:
    try:
        content = Path(file).read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise BadSettings(f"cannot read {file}: {error.strerror}") from error
    blocks = b"".join(block[0] + b"\n" for block in pattern.finditer(content))
    if not blocks:
        raise BadSettings(f"{file} holds no {what} in PEM form")
    return blocks


def _tls(settings: Settings) -> grpc.ChannelCredentials:
    # Where the system has no bundle, gRPC falls back on its own.
    ca_file = settings.ca_file or ssl.get_default_verify_paths().cafile
    authorities = _pem_blocks(ca_file, _CERTIFICATE, "certificate") if ca_file else None
    key = chain = None
    if settings.cert_file:
        chain = _pem_blocks(settings.cert_file, _CERTIFICATE, "certificate")
        key = _pem_blocks(settings.cert_file, _PRIVATE_KEY, "private key")
        if b"ENCRYPTED" in key:
            raise BadSettings(f"the key in {settings.cert_file} has a passphrase; remove it")
        # gRPC would only fail to connect.
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(settings.cert_file)
        except ssl.SSLError as error:
            if error.reason == "KEY_VALUES_MISMATCH":
                raise BadSettings(f"{settings.cert_file} has another certificate's key") from error
    return grpc.ssl_channel_credentials(authorities, key, chain)


def _bearer(text: str) -> grpc.CallCredentials:
    # One that was read from a file may have a BOM and a line break.
    token = text.removeprefix("\ufeff").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise BadSettings("the token is empty, or has a character that no token has")
    return grpc.access_token_call_credentials(token)
