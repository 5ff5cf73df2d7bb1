"""The real agents as a tenant's Unix user."""

import shutil
from pathlib import Path

from harness import outcome
from scripted import carries
from tenant_users import CAPABILITIES, UIDS, Machine


def test_edits_a_worktree_and_resumes_as_its_tenants_user(agent):
    machine = Machine(agent.perch, CAPABILITIES)
    modules = machine.expose(agent.binary.parents[1])
    node = machine.expose(Path(shutil.which("node")).resolve().parents[1])
    agent.perch.env["PATH"] += f":{node}/bin"
    binary = modules / agent.binary.parent.name / agent.name
    agent.perch.configure({f"agents.{agent.name}": {"binary": str(binary)}})
    machine.make_repository("red")
    agent.provider.play({"shell": "id -u > a"}, {"text": "Edited."}, {"text": "Still here."})
    chat = ["--agent", agent.name, "--chat", "work", "--worktree", "--system", "Be brief."]
    try:
        first = machine.serve().run("red", *chat, "edit the file")
        # This puts a gateway in the way.
        agent.perch.configure({"style": {"shrink_tools": True}})
        agent.perch.ok("reload")
        second = machine.run("red", *chat, "and now?")

        for session in (first, second):
            assert outcome(session) == ("SUCCEEDED", "COMPLETED"), session["exit_detail"]
        assert second["traffic"]["usage_by_model"]
        assert first["agent_version"] == agent.pinned_version()
        assert f"+{UIDS['red']}\n" in machine.text(first, first["worktree"]["diff"])
        assert carries(agent.provider.requests()[0], "Be brief.")
        assert carries(agent.provider.requests()[-1], "Edited.")
    finally:
        machine.kill_daemon()
