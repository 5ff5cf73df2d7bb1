"""Writes the package perch.v1 from the .proto files.

protoc's own Python output refuses a protobuf or a grpcio that is older than the compiler, and old
compilers have no wheels for new Pythons. So protoc only parses here. The modules have the usual
names and contents, and load under every version that pyproject.toml allows, whoever built them.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    FileDescriptorProto,
    FileDescriptorSet,
    MethodDescriptorProto,
    ServiceDescriptorProto,
)

MESSAGES = """\
# Generated from {source}. Do not edit.
from google.protobuf import descriptor_pool as _descriptor_pool
from google.protobuf.internal import builder as _builder

{imports}
DESCRIPTOR = _descriptor_pool.Default().AddSerializedFile({descriptor!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, {module!r}, globals())
"""

SERVICES = """\
# Generated from {source}. Do not edit.
import grpc
from google.protobuf import symbol_database as _symbol_database

import {module}

_message = _symbol_database.Default().GetSymbol
"""

SERVICE = """

class {name}Stub:
    def __init__(self, channel):
{calls}

class {name}Servicer:
{methods}
def add_{name}Servicer_to_server(servicer, server):
    handlers = {{
{handlers}    }}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler({service!r}, handlers)])
"""

CALL = """\
        self.{name} = channel.{shape}(
            "/{service}/{name}",
            request_serializer=_message({request!r}).SerializeToString,
            response_deserializer=_message({response!r}).FromString,
        )
"""

METHOD = """\
    def {name}(self, request, context):
        context.set_code(grpc.StatusCode.UNIMPLEMENTED)
        raise NotImplementedError({name!r})

"""

HANDLER = """\
        {name!r}: grpc.{shape}_rpc_method_handler(
            servicer.{name},
            request_deserializer=_message({request!r}).FromString,
            response_serializer=_message({response!r}).SerializeToString,
        ),
"""


def module_of(proto: str) -> str:
    return proto.removesuffix(".proto").replace("/", ".") + "_pb2"


def messages_module(file: FileDescriptorProto) -> str:
    return MESSAGES.format(
        source=file.name,
        module=module_of(file.name),
        imports="".join(f"import {module_of(name)} as _\n" for name in file.dependency),
        descriptor=file.SerializeToString(),
    )


def shape_of(method: MethodDescriptorProto) -> str:
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


def service_classes(package: str, service: ServiceDescriptorProto) -> str:
    full_name = f"{package}.{service.name}"

    def for_each_method(template: str) -> str:
        return "".join(
            template.format(
                service=full_name,
                name=method.name,
                shape=shape_of(method),
                request=method.input_type.lstrip("."),
                response=method.output_type.lstrip("."),
            )
            for method in service.method
        )

    return SERVICE.format(
        name=service.name,
        service=full_name,
        calls=for_each_method(CALL),
        methods=for_each_method(METHOD),
        handlers=for_each_method(HANDLER),
    )


def services_module(file: FileDescriptorProto) -> str:
    head = SERVICES.format(source=file.name, module=module_of(file.name))
    return head + "".join(service_classes(file.package, service) for service in file.service)


def generate(protos: Path, output: Path, protoc: str | None) -> None:
    sources = sorted(str(path.relative_to(protos)) for path in protos.glob("perch/v1/*.proto"))
    if not sources:
        sys.exit(f"{protos}/perch/v1 has no .proto files; build from a whole checkout or an sdist")
    # `perch` itself stays a namespace, which other distributions may share.
    package = output / "perch/v1"
    package.mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").touch()
    (package / "py.typed").touch()

    command = [protoc] if protoc else [sys.executable, "-m", "grpc_tools.protoc"]
    if not protoc:
        command += [f"--mypy_out=quiet:{output}", f"--mypy_grpc_out=quiet:{output}"]
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    with tempfile.TemporaryDirectory() as scratch:
        parsed = Path(scratch, "descriptors")
        command += ["-I.", f"--descriptor_set_out={parsed}", *sources]
        subprocess.run(command, check=True, cwd=protos, env={**os.environ, "PATH": path})
        files = FileDescriptorSet.FromString(parsed.read_bytes()).file

    for file in files:
        stem = Path(file.name).stem
        (package / f"{stem}_pb2.py").write_text(messages_module(file))
        if file.service:
            (package / f"{stem}_pb2_grpc.py").write_text(services_module(file))
        else:
            (package / f"{stem}_pb2_grpc.pyi").unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protos", type=Path, help="the directory that holds perch/v1/*.proto")
    parser.add_argument("output", type=Path)
    parser.add_argument("--protoc", help="use this in place of grpcio-tools, and write no .pyi")
    arguments = parser.parse_args()
    generate(arguments.protos, arguments.output.resolve(), arguments.protoc)
