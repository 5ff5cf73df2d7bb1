"""`perch pin`, and doctor's check of the pins."""

import hashlib
import os
import subprocess
import sys

import pytest

OTHER = "ab" * 32


def program(perch, name="proxy"):
    """A script that leaves a mark if it runs, and its digest."""
    path = perch.root / name
    path.write_text(f"#!/bin/sh\ntouch {perch.root}/ran # {name}\n")
    path.chmod(0o755)
    return path, hashlib.sha256(path.read_bytes()).hexdigest()


def pins(perch):
    return {pin["name"]: pin for pin in perch.json("pin")["pins"]}


@pytest.fixture
def config(perch):
    return perch.home / "config.toml"


def test_unconfigured_programs_are_no_fault(perch):
    assert perch.ok("pin").count(b"not configured") == 3
    sources = {name: pin["source"] for name, pin in pins(perch).items()}
    assert sources == {"caveman": "built in", "caveman-mcp": "built in", "headroom": "none"}


def test_a_mismatch_shows_both_digests_until_it_is_recorded_and_nothing_runs(perch):
    path, digest = program(perch)
    perch.configure({"paths.caveman": {"binary": str(path)}})
    built_in = pins(perch)["caveman"]["sha256"]

    listed = perch.call("pin")
    assert listed.returncode == 1
    assert all(word in listed.stdout.decode() for word in ("MISMATCH", digest, built_in))
    recorded = perch.ok("pin", "caveman").decode()
    assert built_in in recorded and digest in recorded

    perch.ok("pin")
    pin = pins(perch)["caveman"]
    assert (pin["sha256"], pin["source"], pin["matches"]) == (digest, "configured", True)
    assert not (perch.root / "ran").exists()
    assert not (perch.home / "perch.sock").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "\ufeff# é\r\n[paths.caveman]\r\n  sha256 = '{old}'  # why\r\n\r\n[queue]\r\n",
            '\ufeff# é\r\n[paths.caveman]\r\n  sha256 = "{new}"  # why\r\n'
            'binary = "{path}"\r\n\r\n[queue]\r\n',
        ),
        (
            '\ufeffpaths.caveman = {{ binary = "/é/€", sha256 = "{old}" }}',
            '\ufeffpaths.caveman = {{ binary = "{path}", sha256 = "{new}" }}',
        ),
        (
            '[paths.caveman]\nbinary = """\n/old"""\nsha256 = "…"',
            '[paths.caveman]\nbinary = "{path}"\nsha256 = "{new}"',
        ),
        (
            "[paths.caveman] # empty",
            '[paths.caveman] # empty\nbinary = "{path}"\nsha256 = "{new}"\n',
        ),
        (
            "[paths.headroom]\n# [paths.caveman]",
            "[paths.headroom]\n# [paths.caveman]\n\n"
            '[paths.caveman]\nbinary = "{path}"\nsha256 = "{new}"\n',
        ),
    ],
    ids=["bom-crlf", "inline", "placeholder", "empty-table", "no-table"],
)
def test_recording_changes_only_its_own_keys(perch, config, before, after):
    path, digest = program(perch)
    config.write_bytes(before.format(old=OTHER).encode())
    perch.ok("pin", "caveman", path)
    assert config.read_bytes().decode() == after.format(path=path, new=digest)


def test_a_missing_config_is_created_and_any_path_stays_text(perch, config):
    path, digest = program(perch, 'a "b" \\ é')
    config.unlink()
    recorded = perch.json("pin", "caveman-mcp", f"../{path.name}")
    assert (recorded["binary"], recorded["sha256"]) == (str(path), digest)
    assert pins(perch)["caveman-mcp"]["matches"]
    assert config.stat().st_mode & 0o777 == 0o600


def test_a_linked_config_stays_a_link_and_keeps_its_mode(perch, config):
    path, digest = program(perch)
    real = config.rename(perch.work / "dotfile.toml")
    real.chmod(0o640)
    config.symlink_to(real)
    perch.ok("pin", "headroom", path)
    assert config.is_symlink() and digest in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640
    assert os.listdir(perch.work) == [real.name]


@pytest.mark.parametrize("text", ["[paths]\ncaveman = {}\n", "paths = { default = 'direct' }\n"])
def test_a_layout_that_cannot_be_edited_gets_the_lines_to_add(perch, config, text):
    path, digest = program(perch)
    config.write_text(text)
    message = perch.error("pin", "caveman", path)
    assert f'[paths.caveman]\nbinary = "{path}"\nsha256 = "{digest}"\n' in message
    assert config.read_text() == text


def test_concurrent_recordings_all_last(perch):
    path, _ = program(perch)
    for process in [perch.popen("pin", name, path) for name in pins(perch)]:
        process.communicate()
    assert all(pin["matches"] for pin in pins(perch).values())


def test_bad_input_names_its_cause_and_changes_nothing(perch, config):
    path, _ = program(perch)
    config.write_text("")
    assert "the names are" in perch.error("pin", "cavemen")
    assert "perch pin headroom BINARY" in perch.error("pin", "headroom")
    assert "does not exist" in perch.error("pin", "headroom", "./none")
    assert "not an executable file" in perch.error("pin", "headroom", config)
    assert config.read_text() == ""
    config.write_text("\n[queue\n")
    assert "config.toml:2" in perch.error("pin", "headroom", path)


def test_a_virtual_environment_is_pinned_as_a_whole(perch):
    venv = perch.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    path, launcher_digest = program(perch, "venv/bin/headroom")
    assert perch.json("pin", "headroom", path)["sha256"] != launcher_digest
    perch.ok("pin")

    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "plugin.py").write_text("")
    assert perch.call("pin").returncode == 1
    (packages / "source.pth").write_text(str(perch.work))
    assert "source.pth leads to" in pins(perch)["headroom"]["error"]
    assert "source.pth leads to" in perch.error("pin", "headroom")


def test_doctor_finds_a_program_that_changed_or_is_gone(perch):
    def check():
        report = perch.json("doctor")
        (found,) = [check for check in report["checks"] if check["name"] == "pin"]
        assert report["ok"] == found["ok"]
        return found

    path, digest = program(perch)
    perch.ok("pin", "headroom", path)
    assert check()["ok"]
    path.write_text("#!/bin/sh\n")
    assert digest in check()["detail"] and "perch pin headroom" in check()["fix"]
    path.unlink()
    assert "does not exist" in check()["detail"]
