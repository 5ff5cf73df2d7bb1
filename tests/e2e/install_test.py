"""What `cmake --install` puts in place: programs, man page, completions, config and C++ stubs."""

import json
import os
import pty
import re
import select
import shutil
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest
from harness import BIN, DEADLINE, IS_SANITIZED, script, wait_until

SOURCE = Path(__file__).parents[2]
BUILD = Path(os.environ.get("PERCH_TEST_BUILD", BIN.parent))
EXAMPLE = (SOURCE / "deploy/config.toml").read_text()


def output(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=DEADLINE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(root, *options):
    """The tree that the Debian packages have, under `root`."""
    output(
        "cmake",
        "--install",
        BUILD,
        "--prefix",
        "/usr",
        *options,
        env={**os.environ, "DESTDIR": root},
    )


@pytest.fixture
def usr(perch):
    install(perch.root / "root")
    perch.env["PATH"] = f"{perch.root}/root/usr/bin:{perch.env['PATH']}"
    return perch.root / "root/usr"


def commands_and_flags(perch, *path):
    """Each command's words, with the long flags that its --help lists."""
    text = perch.ok(*path, "--help").decode()
    yield path, set(re.findall(r"^ +(?:-\w, *)?(--[a-z-]+)", text, re.MULTILINE))
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  ([a-z-]+)", listed, re.MULTILINE):
        yield from commands_and_flags(perch, *path, name)


def complete(perch, *words):
    return [
        line.split("\t")[0] for line in perch.ok("complete", "--", *words).decode().splitlines()
    ]


def test_every_program_is_installed_and_runs_a_session_from_there(perch, usr):
    assert {path.name for path in (usr / "bin").iterdir()} == {p.name for p in BIN.glob("perch*")}
    (perch.home / "config.toml").write_text(
        '[agents.claude]\nbinary = "perch-fake-agent"\n[http]\nlisten = "off"\n'
    )
    run = [usr / "bin/perch", "run", "--json", script({"say": "installed"})]
    session = json.loads(output(*run, env=perch.env, cwd=perch.work))
    assert "installed" in session["projection"]["text"]
    assert Path(f"/proc/{perch.daemon_pid()}/exe").resolve() == usr / "bin/perch"


def test_the_man_page_and_the_completion_have_all_that_help_has(perch, usr):
    page = usr / "share/man/man1/perch.1.gz"
    roff = output("gzip", "-dc", page).replace("\\-", "-").replace("\\&", "")
    table = dict(commands_and_flags(perch))
    assert "--wait" in table["queue", "drain"]
    for path, flags in table.items():
        section = re.search(rf"^\.SS perch {' '.join(path)}\b(.*?)^\.S[SH] ", roff, re.M | re.S)
        own = flags - table[path[:-1]] if path else set()
        assert not path or section, path
        assert all(flag in section[1] for flag in own), path
        assert set(complete(perch, *path, "--")) >= flags - {"--version"}, path
    assert complete(perch, "") == [path[0] for path in table if len(path) == 1]
    assert (usr / "share/man/man1/perch-keeper.1.gz").resolve() == page
    rendered = subprocess.run(
        ["groff", "-man", "-ww", "-z"],
        input=output("gzip", "-dc", page),
        text=True,
        capture_output=True,
    )
    assert (rendered.returncode, rendered.stderr) == (0, "")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--tenant", "queue", "que"], ["queue"]),
        (["run", "--agent", "co"], ["codex"]),
        (["run", "--path=h"], ["--path=headroom"]),
        (["run", "--key", "--a"], []),
        (["run", "--cwd", ""], [":directories"]),
        (["run", "--", ""], [":command"]),
        (["run", "--", "make", "-"], [":files"]),
        (["put", ""], [":files"]),
        (["nonsense", "--nonsense=", "\n"], []),
    ],
)
def test_completion_knows_what_comes_next(perch, words, expected):
    assert complete(perch, *words) == expected
    assert not (perch.home / "perch.sock").exists()


SHELLS = {
    "bash": (["bash", "--norc"], "source {}/bash-completion/completions/perch"),
    "zsh": (["zsh", "-f"], "fpath+=({}/zsh/vendor-completions); autoload compinit; compinit -uD"),
    "fish": (["fish", "--no-config"], "source {}/fish/vendor_completions.d/perch.fish"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes_commands_flags_values_and_files(perch, usr, shell):
    argv, setup = SHELLS[shell]
    if not shutil.which(shell):
        pytest.skip(f"blocked: {shell} is not installed")
    (perch.work / "system text.md").touch()
    terminal, far_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], far_end)
    env = {**perch.env, "TERM": "vt100"}
    process = subprocess.Popen(["setsid", "--ctty", *argv], env=env, cwd=perch.work, **streams)

    def enter(keys, made):
        def has_run():
            while select.select([terminal], [], [], 0)[0]:
                os.read(terminal, 65536)
            return (perch.work / made).exists()

        os.write(terminal, f"{keys}; touch {made}\n".encode())
        wait_until(has_run, f"the end of {keys}")

    try:
        enter(setup.format(usr / "share"), "ready")
        # A stand-in records the completed line.
        line = "perch ru\t--no-f\t--agent cod\t--path=hea\t--system-file sys\t"
        (usr / "bin/perch").rename(usr / "bin/real")
        (usr / "bin/perch").write_text(
            '#!/bin/sh\n[ "$1" != complete ] || exec real "$@"\nprintf "%s\\n" "$@" >words\n'
        )
        (usr / "bin/perch").chmod(0o755)
        enter(line, "done")
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(far_end)
    words = (perch.work / "words").read_text().replace("\n", "|")
    assert words == "run|--no-fallback|--agent|codex|--path=headroom|--system-file|system text.md|"


def uncommented(marks):
    return re.sub(rf"^{marks}(?=[\[a-z])", "", EXAMPLE, flags=re.MULTILINE)


def dotted_keys(table, prefix=""):
    for name, value in table.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{name}.")


def documented_keys(page, table=""):
    """Patterns for the keys in a page's tables. Capitals stand for any name."""
    text = (SOURCE / "docs" / page).read_text()
    for rows in re.findall(r"^\| Key\b[^|]*\| Default \|.*\n((?:\|.*\n)+)", text, re.MULTILINE):
        previous = ""
        for key in re.findall(r"`([^`]+)`", "".join(re.findall(r"^\|[^|]*", rows, re.MULTILINE))):
            previous = previous.rpartition(".")[0] + key if key.startswith(".") else table + key
            yield re.sub(r'"?[A-Z]+"?|\*', ".+", previous.replace(".", r"\."))


def test_the_example_config_sets_nothing_and_shows_every_documented_key():
    assert tomllib.loads(EXAMPLE) == {}
    shown = list(dotted_keys(tomllib.loads(uncommented("##?"))))
    wanted = [
        *documented_keys("config.md"),
        *documented_keys("knowledge.md", "knowledge.NAME."),
        *documented_keys("style.md", "style."),
    ]
    assert r"paths\..+\.sha256" in wanted
    assert [key for key in wanted if not any(re.fullmatch(key, name) for name in shown)] == []


@pytest.mark.parametrize("marks", ["#", "##?"])
def test_the_example_config_loads_once_it_is_uncommented(perch, marks):
    text = uncommented(marks)
    if marks != "#":
        text = re.sub(r"^names = .*", "", text, flags=re.MULTILINE)
    (perch.home / "config.toml").write_text(text)
    # `pin` loads the config and starts no daemon, which would listen where the example says.
    assert b"/opt/headroom/bin/headroom" in perch.call("pin").stdout


def test_the_services_user_reaches_the_service_and_never_starts_its_daemon(perch, usr):
    root = usr.parent
    install(root, "--component", "service")
    (root / "var/lib/perch").mkdir(parents=True)
    with (root / "etc/perch/config.toml").open("a") as config:
        config.write('[http]\nlisten = "off"\n[environment]\npass = ["WHOSE"]\n')
    state = root / "var/lib/perch/state"
    client = {name: value for name, value in perch.env.items() if name != "PERCH_HOME"}
    run = [usr / "bin/perch", "run", "--", "printenv", "WHOSE"]
    refused = subprocess.run(run, env=client, capture_output=True, text=True)
    assert "systemctl start perch" in refused.stderr
    assert not state.exists()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(perch.root / "notify"))
        systemd.settimeout(DEADLINE)
        unit = {
            "PERCH_HOME": f"{state}/",
            "NOTIFY_SOCKET": systemd.getsockname(),
            "WHOSE": "unit's",
        }
        daemon = subprocess.Popen([usr / "bin/perch", "serve"], env={**client, **unit})
        try:
            assert systemd.recv(100) == b"READY=1"
            assert "unit's" in output(*run, env={**client, "WHOSE": "caller's"}, cwd=perch.work)
            # PERCH_HOME still gives anyone a daemon of their own.
            assert "caller's" in output(
                *run, env={**perch.env, "WHOSE": "caller's"}, cwd=perch.work
            )
        finally:
            daemon.terminate()
            daemon.wait()


@pytest.mark.skipif(
    IS_SANITIZED,
    reason="instrumented stubs link only with the sanitizer's runtime",
)
def test_the_cpp_example_builds_against_the_installed_stubs_and_runs_a_task(perch, usr):
    build = perch.root / "example"
    output(
        "cmake", "-S", SOURCE / "clients/cpp", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={usr}"
    )
    output("cmake", "--build", build)
    perch.ok("status")
    run = [build / "run_task", perch.home / "perch.sock", "key", script({"say": "from C++"})]
    for _ in range(2):
        printed = output(*run, cwd=perch.work)
        assert printed.startswith("SESSION_STATE_SUCCEEDED\n") and "from C++" in printed
    assert len(perch.json("ls")["sessions"]) == 1
    assert [path.name for path in (usr / "include/perch").iterdir()] == ["v1"]
