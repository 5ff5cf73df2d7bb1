"""`perch canary bench`, against a provider that bills by prefix match."""

import collections
import html.parser

import pytest
from experiment import PROMPT, gates, verdict
from harness import gate, kill_and_wait, script, wait_until


def tokens(arm):
    usage = arm["totals"]["usage"]
    return sum(int(value) for name, value in usage.items() if name.endswith("_tokens"))


def test_an_honest_proxy_is_checked_and_promotable_and_the_default_stays(lab):
    lab.install(record=False)
    lab.write(cost_cap_usd=0.03)
    config = (lab.perch.home / "config.toml").read_text()

    result = lab.perch.call("canary", "bench", lab.file)

    control, arm = lab.status()["arms"]
    assert (result.returncode, verdict(arm)) == (0, "PROMOTABLE"), arm["summary"]
    assert tokens(arm) / tokens(control) == pytest.approx(0.8, abs=0.02)
    assert b"checking the proxies first" in result.stderr
    assert b'[paths]\ndefault = "caveman"\n' in result.stdout
    assert (lab.perch.home / "config.toml").read_text() == config
    assert lab.perch.run(PROMPT)["path"] == "PATH_DIRECT"


def test_a_proxy_that_cuts_a_fifth_of_the_tokens_but_rewrites_history_is_dearer(lab, vouch):
    lab.install("rewrite-history", record=False)
    lab.write()
    vouch()

    control, arm = lab.bench()["arms"]

    assert (verdict(arm), gates(arm, "FAILED")) == ("DEARER", ["COST"])
    assert tokens(arm) / tokens(control) == pytest.approx(0.8, abs=0.02)
    assert arm["totals"]["cache_breaks"] == arm["totals"]["sessions"]
    assert arm["totals"]["cache_read_share"] < control["totals"]["cache_read_share"] / 2


def test_a_proxy_that_changes_nothing_is_not_exercised_and_nor_is_a_second_direct(lab, vouch):
    lab.install("no-compression")
    lab.write(tasks="abc")
    vouch()

    _, *arms = lab.bench("--direct-twice")["arms"]

    assert [verdict(arm) for arm in arms] == ["NOT_EXERCISED"] * 2
    runs = [session["spec"]["trial"] for session in lab.sessions()]
    counts = collections.Counter((run["task"], run["arm"]) for run in runs)
    assert len(counts) == 9 and min(counts.values()) >= 3
    assert len({run["arm"] for run in runs[::3]}) > 1 or len(runs) > 27
    assert len({launch["cwd"] for launch in lab.perch.launches()}) == len(runs)


def test_four_runs_are_inconclusive_and_say_how_many_are_needed(lab, vouch):
    lab.write(tasks="a", max_repeats=4)
    vouch()

    result = lab.perch.call("canary", "bench", lab.file)

    arm = lab.status()["arms"][1]
    assert (result.returncode, verdict(arm), arm["totals"]["units"]) == (1, "INCONCLUSIVE", "4")
    assert f"about {arm['units_needed']} more runs".encode() in result.stdout
    assert b"raise max_repeats" in result.stderr


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("flip-byte", "EXACT_CONTENT"),
        ("swap-key", "CREDENTIALS"),
        ("alter-text", "INTEGRITY"),
        ("exit-at-start", "PROXY_HEALTH"),
    ],
)
def test_a_planted_fault_fails_its_gate_alone_and_ends_the_bench(lab, vouch, fault, failed):
    lab.install(fault)
    lab.write(parallel=1)
    vouch()

    report = lab.bench()

    arm = report["arms"][1]
    assert (verdict(arm), gates(arm, "FAILED")) == ("BLOCKED", [failed])
    assert report["canary"]["halts"][0]["session_id"] in arm["summary"]
    assert len(lab.starts()) == (3 if failed == "PROXY_HEALTH" else 1)


def test_a_proxy_that_failed_its_check_costs_nothing(lab, vouch):
    lab.write()
    vouch("shield")

    arm = lab.bench()["arms"][1]

    assert (verdict(arm), gates(arm, "FAILED"), lab.sessions()) == ("BLOCKED", ["CHECK"], [])


def test_an_arm_that_was_blocked_holds_no_other_back_and_is_not_made_up_for_later(lab, vouch):
    lab.write(arms={"caveman": {}, "small": {"model": "claude-haiku-4-5"}}, max_repeats=3)
    lab.play()
    vouch("shield")

    assert "COVERAGE" in gates(lab.bench()["arms"][2], "PASSED")
    vouch()
    lab.bench("--max-spend", "0.000001")

    assert len(lab.perch.launches()) == 12


def test_a_check_that_cannot_pass_ends_the_bench_early(lab):
    lab.write(arms={"small": {"model": "claude-haiku-4-5"}}, check="mkae test")
    lab.play()

    result = lab.perch.call("canary", "bench", lab.file)

    assert result.returncode == 1 and b"no run has succeeded" in result.stderr
    assert len(lab.perch.launches()) < 30


def test_a_failure_with_the_users_corpus_outlasts_a_pass_without_it(lab, vouch):
    lab.write()
    vouch("corpus", corpus_sha256="a" * 64)
    vouch()
    assert "your own --corpus" in lab.bench()["arms"][1]["summary"]

    vouch(corpus_sha256="a" * 64)

    assert "CHECK" in gates(lab.status()["arms"][1], "PASSED")


def test_a_model_that_is_free_ends_the_bench(lab):
    lab.perch.configure({"prices.free": {"input": 0, "output": 0}})
    lab.write(arms={"small": {"model": "free"}}, model="x/free")
    lab.play()

    assert b"cost nothing" in lab.perch.call("canary", "bench", lab.file).stderr


def test_it_stops_within_its_budget_and_goes_on_with_more_from_the_same_commit(lab, vouch):
    lab.write()
    vouch()

    first = lab.bench("--max-spend", "0.1")
    lab.commit()
    second = lab.bench("--max-spend", "0.2")

    assert 0.05 < first["spent_usd"] <= 0.1 < second["spent_usd"] <= 0.2
    assert first["canary"]["id"] == second["canary"]["id"]
    assert len({session["worktree"]["base_commit"] for session in lab.sessions()}) == 1
    assert lab.bench("--max-spend", "0.01", "--key", "new")["canary"]["id"] != first["canary"]["id"]


def test_it_resumes_after_it_and_the_daemon_were_killed_and_repeats_no_run(lab, vouch):
    go = lab.perch.root / "go"
    lab.write({"a": {}, "b": {"check": gate(go)}}, max_repeats=3)
    vouch()
    interrupted = lab.perch.popen("canary", "bench", lab.file)
    wait_until(
        lambda: any(
            session["verifying"] and "go" in session["spec"]["verify"] for session in lab.sessions()
        )
    )
    kill_and_wait(interrupted.pid)
    interrupted.communicate()
    lab.perch.kill_daemon()
    go.touch()

    report = lab.bench()

    assert [arm["totals"]["succeeded"] for arm in report["arms"]] == ["6", "6"]
    assert lab.bench() == report
    assert len(lab.perch.launches()) == 12


def test_a_missing_login_stops_it_at_once_and_counts_against_no_arm(lab, vouch):
    lab.write(max_repeats=3)
    vouch()

    message = lab.perch.error("canary", "bench", lab.file, env={"ANTHROPIC_API_KEY": ""})

    assert "cannot be measured" in message and len(lab.perch.launches()) == 1
    for arm in lab.bench()["arms"]:
        assert arm["totals"]["succeeded"] == arm["totals"]["sessions"]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_task_that_loses_comes_first_and_its_name_stays_text_in_the_page(lab):
    hostile = "<img src=x onerror=alert(1)>"
    picky = {
        "prompt": script({"record": "launch"}, {"converse": "Go."}),
        "check": "! grep -q haiku launch",
    }
    lab.write({"a": {}, hostile: picky}, {"small": {"model": "claude-haiku-4-5"}}, max_repeats=4)
    lab.play()

    report = lab.bench("--html", "report.html")

    worst = report["tasks"][0]
    assert (worst["task"], [arm["succeeded"] for arm in worst["arms"]]) == (hostile, ["4", "0"])
    page = Page((lab.perch.work / "report.html").read_text())
    assert hostile in page.text and report["arms"][1]["summary"] in page.text
    assert "svg" in page.tags and not {"img", "script", "link"} & page.tags
    assert not {"src", "href"} & page.attributes


def test_a_file_saved_on_windows_is_the_same_bench(lab):
    lab.write(arms={"again": {"path": "Direct"}}, max_repeats=3, budget_usd=0.0001)
    text = lab.file.read_text() + '[tasks.c]\nprompt = """one\ntwo"""\n'
    ids = set()
    for content in (text, "\ufeff" + text.replace("\n", "\r\n")):
        lab.file.write_bytes(content.encode())
        ids.add(lab.bench()["canary"]["id"])

    assert len(ids) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"budget_usd": 0}, "give --max-spend"),
        ({"min_repeats": 2}, "min_repeats"),
        ({"commit": "nowhere"}, 'has no commit "nowhere"'),
        ({"repository": "/"}, "needs a git repository"),
        ({"success_margin": 5}, "0.05 is five points"),
        ({"tasks": {"a": {"prompt": " "}}}, "prompt is missing or blank"),
        ({"tasks": {"a": {"chek": "x"}}}, 'the nearest is "tasks.a.check"'),
        ({"tasks": {}}, "there is no task"),
        ({"arms": {"cavman": {}}}, "not named for a path"),
        ({"arms": {"headroom": {}}}, "perch pin headroom"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_runs(lab, keys, message):
    lab.write(**keys)

    assert message in lab.perch.error("canary", "bench", lab.file)
    assert lab.perch.launches() == []
