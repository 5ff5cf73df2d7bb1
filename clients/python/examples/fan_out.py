"""Runs ten tasks at once, each in its own worktree, and saves the diffs.

Usage: fan_out.py JOB REPOSITORY TASKS OUTPUT

TASKS has one prompt a line. Run it again with the same JOB after a crash: no task runs twice.
REPOSITORY is a path on the daemon's machine.
"""

import asyncio
import sys
from pathlib import Path

from perch_client import AgentTask, AsyncClient, SessionSpec, SessionState, Workspace, key_for
from perch_client.errors import PerchError


async def fan_out(job: str, repository: Path, prompts: list[str], output: Path) -> bool:
    async def work(number: int, prompt: str) -> bool:
        spec = SessionSpec(
            agent=AgentTask(prompt=prompt), workspace=Workspace(worktree_of=str(repository))
        )
        try:
            session = await perch.run(spec, key=key_for(job, number))
        except PerchError as error:
            print(f"task {number}: {error}")
            return False
        if session.state != SessionState.SESSION_STATE_SUCCEEDED:
            print(f"task {number}: {SessionState.Name(session.state)}: {session.exit_detail}")
            return False
        (output / f"{number}.diff").write_bytes(await perch.read(session.worktree.diff))
        print(f"task {number}: {session.changed_file_count} changed")
        return True

    output.mkdir(parents=True, exist_ok=True)
    async with AsyncClient() as perch:
        return all(await asyncio.gather(*(work(*task) for task in enumerate(prompts, 1))))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    job, repository, tasks, output = sys.argv[1], *(Path(a).absolute() for a in sys.argv[2:])
    prompts = [line for line in tasks.read_text("utf-8-sig").splitlines() if line.strip()]
    sys.exit(0 if asyncio.run(fan_out(job, repository, prompts, output)) else 1)
