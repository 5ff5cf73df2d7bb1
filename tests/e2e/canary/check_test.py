"""`perch canary check`: it passes on a sound perch, and each check fails for its own fault."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import AGENTS, BIN, DEADLINE, processes_with, script, wait_until
from paths.proxied import Proxied

CHECKS = [
    "lifecycle",
    "cancellation",
    "fallback",
    "no-duplicate",
    "knowledge",
    "telemetry",
    "shield",
    "retrieval",
    "corpus",
]
FAILED, USAGE, BLOCKED = 1, 2, 6
MISMATCHES = ["artifact", "exact_required", "semantic", "observability"]


class Checker:
    """Runs a copy of perch, beside which any other program can be replaced by a wrapper."""

    def __init__(self, perch):
        self.perch = perch
        self.bin = perch.root / "bin"
        self.tmp = Path(perch.env["TMPDIR"])
        self.bin.mkdir()
        shutil.copy(BIN / "perch", self.bin)
        for program in BIN.glob("perch-*"):
            (self.bin / program.name).symlink_to(program)

    def wrap(self, name, lines):
        """`lines` run before the real program, which they know as $real."""
        wrapper = self.bin / name
        wrapper.unlink()
        real = shlex.quote(str(BIN / name))
        wrapper.write_text(f'#!/bin/sh\nreal={real}\n{lines}\nexec "$real" "$@"\n')
        wrapper.chmod(0o700)

    def popen(self, *flags, env=None):
        return subprocess.Popen(
            [self.bin / "perch", "canary", "check", *flags],
            env={**self.perch.env, **(env or {})},
            cwd=self.perch.work,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def call(self, *flags, **options):
        process = self.popen(*flags, **options)
        try:
            out, err = process.communicate(timeout=2 * DEADLINE)
        finally:
            process.terminate()
        return subprocess.CompletedProcess(flags, process.returncode, out, err)

    def report(self, *flags, code=0, **options):
        result = self.call("--json", *flags, **options)
        assert result.returncode == code, (result.stdout, result.stderr)
        return json.loads(result.stdout)

    def processes(self):
        """Those that a check started."""
        mark = os.fsencode(f"TMPDIR={self.tmp}/")
        return processes_with("environ", lambda names: any(n.startswith(mark) for n in names))

    def leftovers(self):
        return self.processes() + list(self.tmp.rglob("perch-check-*"))


@pytest.fixture
def checker(perch):
    instance = Checker(perch)
    yield instance
    assert not instance.processes()


@pytest.fixture
def proxied(perch):
    """The user's Caveman, and the provider behind it."""
    instance = Proxied(perch, "caveman")
    yield instance
    instance.close()


def those(report, status):
    """The detail of each check with this status, by its name."""
    return {
        result["name"]: result["detail"]
        for result in report["results"]
        if result["status"] == f"CHECK_STATUS_{status}"
    }


def mismatches(report):
    (corpus,) = [result["corpus"] for result in report["results"] if "corpus" in result]
    return {kind for kind in MISMATCHES if corpus[f"{kind}_mismatches"]}


def edit_input(expression):
    """Lines for a wrapper, which put the program's stdin, edited by sed, in the file $input."""
    return f'input=$(mktemp); LC_ALL=C sed "{expression}" > "$input"; exec < "$input"\n'


def if_prompt_has(text, command):
    return edit_input("") + f'if grep -q {shlex.quote(text)} "$input"; then {command}; fi'


def test_it_passes_in_any_environment_and_leaves_nothing_behind(checker):
    long_tmp = checker.tmp / ('it\'s "a long" $name ' * 8)
    long_tmp.mkdir()
    seen = checker.perch.root / "seen"
    checker.wrap("perch-fake-agent", f"env >> {seen}")
    (checker.perch.home / "config.toml").write_text("not TOML")
    variables = ["HTTP_PROXY", "ALL_PROXY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"]
    env = {
        **dict.fromkeys(variables, "http://users-own@127.0.0.1:1"),
        **dict.fromkeys(["ANTHROPIC_API_KEY", "GITHUB_TOKEN", "PERCH_SESSION_ID"], "users-own"),
        "PERCH_TENANT": "users-own",
        "TMPDIR": str(long_tmp),
    }

    report = checker.report("--junit", "junit.xml", env=env)

    statuses = {(r["path"], r["name"]): r["status"] for r in report["results"]}
    skipped = {("PATH_DIRECT", "fallback"), ("PATH_DIRECT", "retrieval")}
    assert statuses == {
        (path, name): "CHECK_STATUS_SKIPPED" if (path, name) in skipped else "CHECK_STATUS_PASS"
        for path in ("PATH_DIRECT", "PATH_HEADROOM", "PATH_CAVEMAN")
        for name in CHECKS
    }
    corpus = report["results"][-1]["corpus"]
    assert corpus["token_basis"] == "USAGE_BASIS_ESTIMATED"
    assert 0 < corpus["bounded_context_ratio"] < 0.0286
    whole = {s["name"] for s in corpus["scenarios"] if int(s["provider_bytes"]) > 1024}
    assert {"binary", "failed-result", "cancelled-result"} <= whole and "log" not in whole
    (suite,) = ElementTree.parse(checker.perch.work / "junit.xml").getroot()
    counts = [suite.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["27", "0", "0", "2"] and len(suite) == 27
    assert "ANTHROPIC_API_KEY=sk-made-up" in seen.read_text()
    assert "users-own" not in seen.read_text()
    assert not checker.leftovers()
    assert os.listdir(checker.perch.home) == ["config.toml"]


# A wrapper can reach a check's files from PERCH_HOME. Each fault is a check, its path, a program,
# the lines that spoil it, and what the check must then say.
FORGETS_EXACT_TOOLS = edit_input("s/perch_check_exact/perch_check_other/")
FAULTS = [
    (
        "lifecycle",
        "direct",
        "perch-fake-agent",
        edit_input('s/converse.*Make a file/say\\": \\"Done/'),
        "the command that the model asked for did not run",
    ),
    (
        "cancellation",
        "direct",
        "perch-fake-agent",
        # A process that no keeper ends: this test's.
        edit_input(f's/.*fork.*/{{\\"run\\": \\"echo {os.getpid()} > p; mv p straggler\\"}},/'),
        "outlived the cancelled session",
    ),
    (
        "fallback",
        "caveman",
        "perch-gateway",
        edit_input('s/0\\{64\\}/$(sha256sum < "$PERCH_HOME/../proxy" | cut -c-64)/'),
        "a wrong digest: the session ended not as blocked",
    ),
    (
        "no-duplicate",
        "direct",
        "perch-fake-agent",
        if_prompt_has('"say": "Done."', 'rm -r "$PERCH_HOME/journal"'),
        "the key made a new session after the daemon was killed",
    ),
    (
        "knowledge",
        "direct",
        "perch-fake-source",
        'sed -i "s/1\\.50/1.5/" "$1"',
        "did not arrive byte for byte",
    ),
    (
        "telemetry",
        "direct",
        "perch-fake-agent",
        edit_input("") + 'cat "$input" >> "$PERCH_HOME/daemon.log"',
        "prompt is in the daemon's log",
    ),
    ("shield", "headroom", "perch-gateway", FORGETS_EXACT_TOOLS, "exact result on messages"),
    (
        "retrieval",
        "caveman",
        "perch-fake-proxy",
        '[ $# = 2 ] && { "$real" "$@" | sed -u "s/item 200/item 2OO/"; exit; }',
        "not the original",
    ),
    (
        "corpus",
        "direct",
        "perch-keeper",
        'echo >> "$PERCH_HOME/../work/output"',
        "a mismatch in",
    ),
]


@pytest.mark.parametrize(("check", "path", "program", "lines", "cause"), FAULTS, ids=CHECKS)
def test_a_fault_fails_its_check_and_no_other(checker, check, path, program, lines, cause):
    checker.wrap(program, lines)

    report = checker.report("--path", path, code=FAILED)

    failed = those(report, "FAIL")
    assert list(failed) == [check] and cause in failed[check], failed
    assert not those(report, "BLOCKED") and not checker.leftovers()
    if check == "corpus":
        assert mismatches(report) == {"artifact", "observability"}


OTHER_FAULTS = {
    "a second launch": (
        "no-duplicate",
        "perch-fake-agent",
        if_prompt_has("touch started", 'echo again | "$real" "$@" > /dev/null'),
        "there were 2 launches",
    ),
    "another purpose": (
        "knowledge",
        "perch-fake-source",
        'set -- "$1" "$PERCH_HOME/../work/diary.calls"',
        "another purpose's source",
    ),
    "a key on disk": (
        "telemetry",
        "perch-fake-agent",
        'echo "$ANTHROPIC_API_KEY" >> "$PERCH_HOME/notes"',
        "the credential is in the file home/notes",
    ),
    "a key at the proxy": (
        "telemetry",
        "perch-fake-proxy",
        'cat "${2%/*}/key" >> "$2"',
        "the credential is in what the proxy was given",
    ),
}


@pytest.mark.parametrize("fault", OTHER_FAULTS)
def test_a_check_sees_its_other_faults(checker, fault):
    check, program, lines, cause = OTHER_FAULTS[fault]
    checker.wrap(program, lines)
    # The provider's last argument is the key.
    checker.wrap("perch-fake-provider", 'for last; do :; done; echo "$last" > key')

    report = checker.report("--path", "caveman", "--only", check, code=FAILED)

    assert cause in those(report, "FAIL")[check]


def test_a_users_scenarios_show_each_mismatch_in_text_and_well_formed_xml(checker):
    odd = '<b> & "]]>" \uffff'
    (checker.perch.work / "long.txt").write_text(f"{odd} {'word ' * 400}\n" * 9)
    (checker.perch.work / "mine.toml").write_text(
        f'[scenarios.lossy]\nfile = "long.txt"\nfacts = [{json.dumps(odd + " word" * 300)}]\n'
        '[scenarios.signed]\nfile = "long.txt"\nexact = true\n'
    )
    checker.wrap("perch-gateway", FORGETS_EXACT_TOOLS)
    flags = ["--path", "headroom", "--only", "corpus", "--corpus", "mine.toml", "--keep"]

    result = checker.call(*flags, "--junit", "junit.xml")

    assert result.returncode == FAILED
    assert "signed (exact required): it did not reach the provider whole" in result.stdout
    assert "(estimated)" in result.stdout
    failure = ElementTree.parse(checker.perch.work / "junit.xml").find(".//failure")
    assert 'lossy (semantic): its projection lacks "<b> & "]]>"' in failure.text
    (kept,) = checker.tmp.glob("perch-check-*/*/home/daemon.log")
    assert str(kept.parents[1]) in result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_file(checker, number):
    hanging = checker.perch.root / "hanging"
    checker.wrap("perch-fake-agent", if_prompt_has("converse", f"touch {hanging}; sleep 600"))
    process = checker.popen("--path", "caveman", "--keep")
    wait_until(hanging.exists)

    process.send_signal(number)

    assert process.communicate(timeout=DEADLINE)[0] == ""
    assert process.returncode == -number
    assert not checker.leftovers()


def test_an_interrupt_ends_a_check_whose_daemon_is_stuck(checker):
    stuck = checker.perch.root / "stuck"
    checker.wrap("perch-keeper", f'kill -STOP "$PPID"; touch {stuck}')
    process = checker.popen()
    wait_until(stuck.exists)

    process.terminate()

    process.communicate(timeout=DEADLINE)
    assert not checker.leftovers()


def test_a_layer_that_cannot_run_is_blocked(checker):
    nothing = checker.report("--path", "direct", "--only", "fallback", code=BLOCKED)
    assert list(those(nothing, "BLOCKED")) == ["selection"]
    checker.report("--pinned", "--path", "direct", code=BLOCKED)
    unset = checker.report("--pinned", "--path", "headroom", code=BLOCKED)
    assert "perch pin headroom" in those(unset, "BLOCKED")["shield"]

    checker.wrap("perch-fake-provider", "echo no loopback; exit 1")
    broken = checker.report("--path", "direct", "--only", "shield", code=BLOCKED)
    assert "no loopback" in those(broken, "BLOCKED")["shield"]

    (checker.bin / "perch-fake-agent").unlink()
    missing = checker.report("--junit", "junit.xml", code=BLOCKED)
    assert list(those(missing, "BLOCKED")) == CHECKS and not those(missing, "PASS")
    errors = ElementTree.parse(checker.perch.work / "junit.xml").findall(".//error")
    assert len(errors) == 27 and "perch-fake-agent" in errors[0].get("message")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--path", "auto"], "none of direct, headroom, caveman"),
        (["--only", "shield,nothing"], "none of lifecycle"),
        (["--agent", "codex"], "--live"),
        (["--live", "--only", "shield"], "--hermetic"),
        (["--budget", "0"], "--budget"),
        (["--corpus", "absent.toml"], "absent.toml"),
        (["--junit", "absent/junit.xml"], "--junit"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_runs(checker, flags, cause):
    result = checker.call(*flags)
    assert result.returncode == USAGE and cause in result.stderr and not result.stdout


def test_a_pinned_run_is_recorded_with_what_the_proxy_does_unshielded(checker, proxied):
    report = checker.report("--pinned", "--path", "caveman")

    assert list(those(report, "PASS")) == CHECKS
    (proxy,) = report["proxies"]
    digest = checker.perch.tables["paths.caveman"]["sha256"]
    assert (proxy["recorded"], proxy["sha256"], proxy["helper_sha256"]) == (True, digest, digest)
    findings = {
        finding["content"].removeprefix("PROTECTED_CONTENT_"): (
            finding["fate"].removeprefix("CONTENT_FATE_"),
            finding["written_to_disk"],
        )
        for finding in proxy["findings"]
    }
    assert findings == {
        **dict.fromkeys(["PROMPT", "CREDENTIAL"], ("UNCHANGED", False)),
        **dict.fromkeys(["FAILED_RESULT", "EXACT_RESULT", "BINARY_RESULT"], ("CHANGED", True)),
    }
    assert not checker.perch.json("ls")["sessions"] and not proxied.provider.requests()
    assert not checker.leftovers()


def test_a_pinned_proxy_that_swaps_the_key_is_recorded_as_failed(checker, proxied):
    proxied.install("swap-key", record=False)
    proxied.configure(expose_retrieval=False)

    report = checker.report("--pinned", "--path", "caveman", code=FAILED)

    assert "violation credential changed" in those(report, "FAIL")["shield"]
    assert list(those(report, "SKIPPED")) == ["retrieval"]
    (proxy,) = report["proxies"]
    assert proxy["recorded"] and not proxy["helper_sha256"]
    assert proxy["findings"][-1]["fate"] == "CONTENT_FATE_CHANGED"


@pytest.mark.parametrize("fault", ["flip-byte", "flip-failed-result", "drop-result", "alter-text"])
def test_a_pinned_proxy_that_changes_content_fails_the_shield(checker, proxied, fault):
    proxied.install(fault)

    report = checker.report("--pinned", "--path", "caveman", "--only", "shield", code=FAILED)

    assert "violation" in those(report, "FAIL")["shield"]
    assert not report["proxies"][0]["recorded"]


@pytest.mark.parametrize(
    "habit", ["no-compression", "reframe", "retrieval-round", "retry", "rewrite-history"]
)
def test_a_pinned_proxy_that_is_only_useless_or_dear_passes(checker, proxied, habit):
    proxied.install(habit, record=False)

    report = checker.report("--pinned", "--path", "caveman", "--only", "lifecycle,shield,retrieval")

    assert list(those(report, "SKIPPED")) == (["retrieval"] if habit == "no-compression" else [])


@pytest.mark.parametrize("key", ["sha256", "mcp_sha256"])
def test_a_proxy_or_helper_with_another_digest_is_blocked_and_never_runs(checker, proxied, key):
    proxied.configure(**{key: "0" * 64})

    report = checker.report("--pinned", "--path", "caveman", code=BLOCKED)

    assert "SHA-256" in those(report, "BLOCKED")["lifecycle"]
    assert not report["proxies"] and not proxied.record.exists()


def test_the_live_layer_tells_work_from_words_and_from_missing_authentication(checker, proxied):
    steps = checker.perch.root / "steps.json"
    steps.write_text(script({"converse": True}))
    checker.perch.env["PERCH_FAKE_SCRIPT"] = str(steps)
    # Without a price, no spend limit works.
    checker.perch.configure({"agents.claude": {"model": "unpriced"}})
    flags = ["--live", "--agent", "claude", "--path", "caveman"]

    words = checker.call(*flags)
    assert words.returncode == FAILED and "did not copy" in words.stdout
    assert "spends your quota" in words.stderr.splitlines()[0]

    proxied.provider.play({"shell": "cp word.txt copy.txt"}, {"text": "Done."})
    (result,) = checker.report(*flags)["results"]
    assert "no spend limit" in result["detail"]
    assert checker.perch.show(result["session_id"])["path"] == "PATH_CAVEMAN"

    refused = checker.report(*flags, code=BLOCKED, env={"ANTHROPIC_API_KEY": "wrong"})
    assert "no authentication" in those(refused, "BLOCKED")["claude"]
    unset = checker.report("--live", "--path", "headroom", code=BLOCKED)
    assert list(those(unset, "BLOCKED")) == AGENTS
    assert not checker.leftovers()


def test_an_interrupt_cancels_the_live_session(checker):
    steps = checker.perch.root / "steps.json"
    steps.write_text(script({"hang": True}))
    process = checker.popen("--live", env={"PERCH_FAKE_SCRIPT": str(steps)})
    wait_until(checker.perch.launches)

    process.terminate()

    process.communicate(timeout=DEADLINE)
    (session,) = checker.perch.json("ls")["sessions"]
    assert session["state"] == "SESSION_STATE_CANCELLED" and not checker.leftovers()
