"""What the tests share. Each runs against both clients through one blocking interface."""

import asyncio
import inspect
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from perch_client import AgentTask, AsyncClient, Command, SessionSpec, Workspace
from perch_client.testing import script

PACKAGE = Path(__file__).parents[1]
REPOSITORY = PACKAGE.parents[1]
SANITIZER_VARIABLES = {
    name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")
}
# How long a condition may take before the test fails. No test asserts on time.
DEADLINE = 300 if SANITIZER_VARIABLES else 60


class LoopClient:
    """An AsyncClient on a loop in another thread, with the methods of Client."""

    def __init__(self, loop, *arguments, **options):
        self._loop = loop
        self._client = AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        def method(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return self._items(result) if inspect.isasyncgen(result) else self._await(result)

        return method

    def _await(self, awaitable):
        async def task():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(task(), self._loop).result(DEADLINE)

    def _items(self, generator):
        try:
            while (item := self._await(anext(generator, None))) is not None:
                yield item
        finally:
            self._await(generator.aclose())


def in_background(function, *arguments, **options):
    future = Future()

    def work():
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def agent(daemon, *steps, **fields):
    task = AgentTask(prompt=script(*steps))
    return SessionSpec(agent=task, workspace=Workspace(directory=str(daemon.work)), **fields)


def shell(daemon, command, **fields):
    executor = Command(argv=["sh", "-c", command])
    return SessionSpec(command=executor, workspace=Workspace(directory=str(daemon.work)), **fields)


def gate(name):
    """A shell command that waits until the file exists."""
    return f"while [ ! -e {name} ]; do sleep 0.02; done"


def run(*command, **options):
    """The stdout of a program that must succeed."""
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=10 * DEADLINE, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def commit_all(directory):
    """Makes the directory a repository whose one commit has its files."""
    git = [shutil.which("git"), "-C", directory, "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for arguments in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "Start"]):
        run(*git, *arguments, env={})
