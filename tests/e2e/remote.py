"""A daemon on TCP, and callers with tokens."""

import importlib

import grpc
from google.protobuf import symbol_database
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from harness import DEADLINE, STUBS

SERVICES = [
    service
    for path in sorted(STUBS.glob("perch/v1/*_service_pb2.py"))
    for service in importlib.import_module(
        f"perch.v1.{path.stem}"
    ).DESCRIPTOR.services_by_name.values()
]
METHODS = {method.name: method for service in SERVICES for method in service.methods}


def type_of(descriptor):
    return symbol_database.Default().GetSymbol(descriptor.full_name)


class Caller:
    """Has a method for each RPC, which takes the request's fields. A stream gives an iterator."""

    def __init__(self, channel, secret=None):
        self.channel = channel
        self.metadata = [("authorization", f"Bearer {secret}")] if secret else []

    def __getattr__(self, name):
        method = METHODS[name]
        kind = "_".join(
            "stream" if streams else "unary"
            for streams in (name == "PutArtifact", is_streamed(method))
        )
        send = getattr(self.channel, kind)(
            f"/{method.containing_service.full_name}/{name}",
            lambda request: request.SerializeToString(),
            type_of(method.output_type).FromString,
        )

        def call(**fields):
            request = type_of(method.input_type)(**fields)
            body = iter([request]) if name == "PutArtifact" else request
            return send(body, metadata=self.metadata, timeout=DEADLINE)

        return call

    def attempt(self, name, /, **fields):
        """The name of the status code, and the message."""
        try:
            result = getattr(self, name)(**fields)
            if is_streamed(METHODS[name]):
                list(result)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        return "OK", ""

    def sh(self, command, directory, key="", environment=None, **spec):
        spec = {"workspace": {"directory": str(directory)}, **spec}
        spec["command"] = {"argv": ["sh", "-c", command]}
        return self.StartSession(key=key, environment=environment, spec=spec).session

    def wait(self, session):
        return self.WaitSession(id=session.id).session


def is_streamed(method):
    service = method.containing_service
    file = FileDescriptorProto.FromString(service.file.serialized_pb)
    return file.service[service.index].method[method.index].server_streaming


class Remote:
    """Starts the daemon of `perch` on a port of its own."""

    def __init__(self, perch, tables=None):
        self.perch = perch
        perch.configure({"api": {"listen": "127.0.0.1:0"}})
        perch.configure(tables or {})
        self.authority_file = perch.root / "authority.pem"
        self.find()
        self.authority_file.write_text(perch.json("status")["api"]["authority"])

    def find(self):
        self.address = self.perch.json("status")["api"]["address"]

    def channel(self, pair=None):
        credentials = grpc.ssl_channel_credentials(self.authority_file.read_bytes(), pair, pair)
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        return grpc.secure_channel(self.address, credentials, options)

    def token(self, name, role, *flags):
        return self.perch.ok("token", "create", name, "--role", role, *flags).decode().strip()

    def caller(self, name, role, *flags):
        return Caller(self.channel(), self.token(name, role, *flags))

    def environment(self, secret="", **more):
        """For a CLI with no home of its own."""
        return {
            "PERCH_HOME": str(self.perch.root / "elsewhere"),
            "PERCH_ADDRESS": self.address,
            "PERCH_CA_FILE": str(self.authority_file),
            "PERCH_TOKEN": secret,
            **more,
        }
