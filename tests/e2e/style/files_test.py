"""`perch style compress` and `perch style import`."""

import json
import os
import pty
import tomllib

import pytest
from harness import DEADLINE

LONG = "\ufeff# The rules\r\n\r\nRun the tests with `make the test`, and do not skip the last.\r\n"
SHORT = "\ufeff# The rules\r\n\r\nRun tests with `make the test`, and do not skip last.\r\n"


@pytest.fixture
def memory(perch):
    path = perch.work / "AGENTS.md"
    path.write_bytes(LONG.encode())
    return path


@pytest.fixture
def config(perch):
    return perch.home / "config.toml"


def settings(perch, content):
    path = perch.work / "plugin.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_compress_keeps_the_link_the_mode_and_every_backup(perch, memory):
    memory.chmod(0o664)
    link = perch.work / "CLAUDE.md"
    link.symlink_to(memory.name)
    first, second = (perch.work / f"AGENTS.md.original{end}" for end in ("", ".2"))

    said = perch.ok("style", "compress", link.name).decode()
    assert f"{len(LONG.encode())} bytes before, {len(SHORT.encode())} after" in said
    assert link.is_symlink() and memory.read_bytes() == SHORT.encode()
    assert memory.stat().st_mode & 0o777 == 0o664
    assert not perch.json("style", "compress", memory)["written"]

    memory.write_text("Use the new rule.")
    assert perch.json("style", "compress", memory)["backup"] == str(second)
    assert (first.read_bytes(), second.read_text()) == (LONG.encode(), "Use the new rule.")
    assert set(perch.work.iterdir()) == {memory, link, first, second}
    assert not (perch.home / "daemon.log").exists()


def test_check_and_stdout_write_nothing(perch, memory):
    assert perch.ok("style", "compress", "--stdout", memory) == SHORT.encode()
    assert perch.json("style", "compress", "--check", memory)["bytes_after"] == len(SHORT.encode())
    assert memory.read_bytes() == LONG.encode() and list(perch.work.iterdir()) == [memory]


def test_cjk_text_is_left_alone(perch, memory):
    memory.write_text("Run the tests.\n\n先に読む。\n")
    assert b"CJK" in perch.ok("style", "compress", memory)
    assert memory.read_text().startswith("Run the") and list(perch.work.iterdir()) == [memory]


def test_compress_refuses_to_write_what_its_guard_rejects(perch, memory):
    # A path with blanks in it, which only the parse of the link reveals.
    text = "See [it](<1 and the end.md>).\n"
    memory.write_text(text)
    assert "would change its URLs" in perch.error("style", "compress", memory)
    assert memory.read_text() == text and list(perch.work.iterdir()) == [memory]


def test_compress_names_what_is_wrong_with_its_input(perch):
    os.mkfifo(perch.work / "pipe.md")
    (perch.work / "latin.md").write_bytes(b"the caf\xe9")
    (perch.work / "large.md").write_text("the end " * 200_000)
    (perch.work / "run.sh").write_text("echo the end")
    causes = {
        "absent.md": "No such file",
        "pipe.md": "not a regular file",
        ".": "not a regular file",
        "latin.md": "UTF-8",
        "large.md": "larger than",
        "run.sh": "not named like Markdown",
    }
    for name, cause in causes.items():
        assert cause in perch.error("style", "compress", name)


def test_import_previews_then_fills_only_absent_keys(perch, config):
    before = config.read_text() + "\n[style]\nauto_clarity = true # mine\n"
    config.write_text(before)
    theirs = {"defaultMode": "Wenyan", "level": "lite", "auto_clarity": False, "colour": 1}
    theirs |= {"enabled": True, "shrink_tools": False, "sanitize_responses": True}
    source = settings(perch, "\ufeff" + json.dumps(theirs))
    written = source.read_bytes()

    actions = {k["source"]: k["action"] for k in perch.json("style", "import", source)["keys"]}
    assert actions == dict.fromkeys(theirs, "add") | {
        "level": "skip",
        "auto_clarity": "keep",
        "colour": "unknown",
    }
    assert b"--yes" in perch.ok("style", "import", source, stdin=b"y\n")
    assert config.read_text() == before

    perch.ok("style", "import", "--yes", source)
    assert config.read_text().startswith(before)
    assert tomllib.loads(config.read_text())["style"] == {
        "auto_clarity": True,
        "default": "wenyan-full",
        "enabled": True,
        "shrink_tools": False,
        "sanitize_responses": True,
    }
    assert b"nothing to add" in perch.ok("style", "import", "--yes", source)
    assert [path.read_text() for path in perch.home.glob("config.toml.*")] == [before]
    assert source.read_bytes() == written


@pytest.mark.parametrize(
    ("theirs", "level"),
    [
        ({"defaultMode": "stop"}, "off"),
        ({"defaultLevel": "disable"}, "off"),
        ({"defaultMode": "commit", "level": "ultra"}, "ultra"),
    ],
)
def test_import_translates_levels_into_a_new_config(perch, config, theirs, level):
    config.unlink()
    perch.ok("style", "import", "--yes", settings(perch, theirs))
    assert tomllib.loads(config.read_text()) == {"style": {"default": level}}


@pytest.mark.parametrize(("answer", "applies"), [(b"y\n", True), (b"\n", False)])
def test_import_asks_on_a_terminal(perch, config, answer, applies):
    keyboard, terminal = pty.openpty()
    source = settings(perch, {"level": "lite"})
    with perch.popen("style", "import", source, stdin=terminal, stdout=terminal) as process:
        os.write(keyboard, answer)
        assert process.wait(DEADLINE) == 0
    os.close(terminal)
    os.close(keyboard)
    assert ("[style]" in config.read_text()) == applies


def test_a_faulty_import_applies_nothing(perch, config):
    before = config.read_text()
    causes = {
        '{"enabled": true,}': "not valid JSON",
        "[]": "one JSON object",
        '{"enabled": true, "level": "loud"}': '"loud" is not a level',
        '{"level": "lite", "enabled": "yes"}': "true or false",
        '{"level": 2}': "level in quotes",
        "{}" + " " * 16384: "16 KiB",
    }
    for content, cause in causes.items():
        assert cause in perch.error("style", "import", "--yes", settings(perch, content))
    assert config.read_text() == before
