"""The official MCP SDK's client drives `perch mcp`.

The SDK has an interpreter of its own, which runs this file as a script.
"""

import asyncio
import json
import os
import re
import subprocess
import sys

BUILD = "seq 5000; echo 'error: the linker gave up'; seq 5000; exit 3"


async def drive(program, mode):
    """Returns what the client saw."""
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=program, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            return result.content[0].text

        async def start(*command):
            return re.search(r"session +(\S+)", await call("start_session", command=command))[1]

        endless = await start("sleep", "600")
        waiting = asyncio.create_task(call("await_session", id=endless, timeout_seconds=600))
        result = await call("await_session", id=await start("sh", "-c", BUILD))
        waiting.cancel()
        ref = re.search(r"^stdout +(\S+)", result, re.MULTILINE)[1]
        return {
            "version": client.protocol_version,
            "server": client.server_info.name,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "result": result,
            "read": await call("read_artifact", ref=ref, lines="5000-5001"),
            "grep": await call("grep_artifact", ref=ref, pattern="linker"),
            "project": await call("project_artifact", ref=ref, failed=True),
            "list": await call("list_sessions", state="failed"),
            "cancel": await call("cancel_session", id=endless),
            "refused": (await client.call_tool("get_session", {"id": "zzzz"})).is_error,
        }


def check_client(perch, mode, version):
    from harness import BIN, DEADLINE
    from programs import installed

    command = [installed("PERCH_TEST_MCP_PYTHON"), "-I", __file__, BIN / "perch", mode]
    client = subprocess.run(
        command, env=perch.env, cwd=perch.work, capture_output=True, text=True, timeout=DEADLINE
    )
    assert client.returncode == 0, client.stderr
    seen = json.loads(client.stdout)

    assert (seen["server"], seen["version"]) == ("perch", version)
    assert "await_session" in seen["tools"]
    assert seen["result"].startswith("FAILED (exit code 3")
    assert "the linker gave up" in seen["result"]
    assert seen["read"] == "5000\nerror: the linker gave up\n"
    assert seen["grep"] == "5001:error: the linker gave up\n"
    assert "the linker gave up" in seen["project"]
    assert "FAILED" in seen["list"]
    assert seen["cancel"].startswith("CANCELLED")
    assert seen["refused"]


def test_the_sdk_discovers_the_stateless_revision(perch):
    check_client(perch, "auto", "2026-07-28")


def test_the_sdk_connects_with_a_handshake(perch):
    check_client(perch, "legacy", "2025-11-25")


if __name__ == "__main__":
    print(json.dumps(asyncio.run(drive(*sys.argv[1:]))))
