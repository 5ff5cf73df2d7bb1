"""The dashboard in Chromium. Each test also checks for a clean console and no foreign request."""

import contextlib
import socket
import subprocess

import pytest
from api import Api
from browser import Browser, start_chromium
from canary.experiment import PROMPT, Experiment
from cluster.rig import standalone_cluster
from harness import BIN, gate, outcome, script, wait_until
from programs import require_loopback_only
from remote import Remote
from selenium.webdriver.common.keys import Keys

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>&amp;"
# As a terminal would take it: red text, a new window title, and the rest from right to left.
ESCAPES = "\x1b[31mred\x1b[0m\x1b]0;title\x07\u202eend"


@pytest.fixture(scope="module")
def chromium():
    require_loopback_only()
    driver = start_chromium()
    yield driver
    driver.quit()


@pytest.fixture
def page(chromium, perch):
    chromium.get("about:blank")
    chromium.get_log("performance")
    browser = Browser(chromium, perch)
    yield browser
    assert browser.leave() == ([], [])


@pytest.fixture
def lab(perch):
    with contextlib.closing(Experiment(perch)) as experiment:
        yield experiment


def hold(perch, *flags):
    """Starts a command that runs until it is cancelled."""
    return perch.start(*flags, "--", "sh", "-c", gate(perch.work / "never"))


def assert_only_text(page):
    assert page.texts("main img, main b") == []
    assert not set(page.js("return document.documentElement.textContent")) & set("\x1b\x07\u202e")


def test_a_link_signs_in_once_and_leaves_no_code_in_the_address(page, perch):
    page.expected_failures = ["401"]
    link = page.link()
    page.open()
    page.sees("You are signed out")

    page.driver.get(link)
    page.sees("Nothing is running")
    assert "code" not in page.driver.current_url
    page.driver.back()
    assert "code" not in page.driver.current_url
    page.driver.refresh()
    page.sees("Nothing is running")

    perch.ok("dashboard", "--print", "--sign-out")
    assert "perch dashboard" in page.sees("You are signed out")
    page.driver.get(link)
    page.sees("You are signed out")
    assert "code" not in page.driver.current_url


def test_empty_views_and_wrong_addresses_say_what_to_do(page):
    page.expected_failures = ["404", "400"]
    for route, advice in {
        "sessions": "Start one with perch run",
        "canary": "perch canary bench",
        "sessions/absent": "Switch the tenant",
        "sessions?state=asleep": "an unknown state",
        "sessions?q=coupon": "Titles are not searched",
        "canary/absent": "Switch the tenant",
        "nowhere": "Go to the overview",
    }.items():
        page.open(route)
        page.sees(advice)


def test_the_overview_tells_what_runs_waits_costs_and_fails(page, perch, lab):
    perch.configure({"queue": {"max_running": 1}, "budget": {"daily_usd": 20}})
    limited = perch.run(script({"fail": "rate_limit"}))
    perch.sh("exit 3")
    running, waiting = hold(perch), hold(perch)
    perch.await_state(running, "RUNNING")
    perch.ok("canary", "start", "--arms", "direct=1,caveman=1")
    lab.binary.write_text("#!/bin/sh\n")

    page.open()

    page.lists(running, waiting)
    page.sees("1of 1 slot", ".tile")
    page.sees("Every slot is taken", f"tr[data-key='{waiting}']")
    page.sees("2of 2 ended", ".tile")
    page.sees(f"${limited['cost']['charged_usd']:.2f}of $20.00", ".tile")
    page.sees("caveman cannot be promoted yet", "[aria-label=Canary]")
    page.sees("caveman does not match its pin", ".notice")
    page.sees("Mismatch", "[aria-label=Pins]")
    page.sees("Healthy", "[aria-label=Store]")
    perch.ok("queue", "pause")
    page.sees("The queue is paused", ".notice")
    page.click("Rate limited")
    page.lists(limited["id"])


def test_filters_and_the_tenant_are_in_the_address(page, perch):
    agent = perch.run("--agent", "codex", "--label", "team=a b", "Hello")["id"]
    failed = perch.sh("exit 1")["id"]
    foreign = perch.sh("true", "--tenant", "other")["id"]
    page.open("sessions")
    page.lists(failed, agent)

    page.click("Unsuccessful")
    page.lists(failed)
    page.driver.back()
    page.lists(failed, agent)
    page.click("codex", "option")
    page.lists(agent)
    page.click("Any agent", "option")
    page.lists(failed, agent)
    page.press(Keys.ESCAPE, "/", 'team="a b"', Keys.ENTER)
    page.lists(agent)
    page.driver.refresh()
    page.lists(agent)
    page.open(f"sessions?q={failed[:10]}")
    page.lists(failed)
    page.press("t", "other", Keys.ENTER)
    page.lists(foreign)
    assert page.driver.current_url.endswith("#/sessions?tenant=other")


def test_the_keyboard_gets_around_and_keeps_its_place_as_sessions_arrive(page, perch):
    older, newer = perch.sh("true")["id"], perch.sh("true")["id"]
    page.open()
    page.press("?")
    page.sees("Next row", "dialog")
    page.press(Keys.ESCAPE, "s")
    page.lists(newer, older)

    page.press("j", "j")
    page.lists(perch.sh("true")["id"], newer, older)
    page.press(Keys.ENTER)

    page.sees(older, ".crumbs")
    background = "return getComputedStyle(document.body).backgroundColor"
    before = page.js(background)
    page.press("d")
    assert page.js(background) != before


def test_a_session_shows_its_work_and_markup_and_escapes_stay_text(page, perch, lab):
    text = MARKUP + ESCAPES
    steps = perch.root / "steps.json"
    write = {"path": "<b>.txt", "content": text}
    steps.write_text(script({"run": "cat <<E\n" + text + "\nE"}, {"write": write}, {"say": text}))
    flags = ["--worktree", "--label", f"note={MARKUP}"]
    session = perch.run(*flags, text, env={"PERCH_FAKE_SCRIPT": str(steps)})

    page.open("sessions")
    page.sees(f"note={MARKUP}", ".chip")
    assert_only_text(page)
    page.click(MARKUP)

    page.sees(MARKUP, "h1")
    page.sees("Launched", ".timeline")
    page.sees("It is the default", "[aria-label=Path]")
    page.sees("Input100Cache read40Cache write10Output20", "[aria-label=Usage]")
    page.sees(MARKUP, ".output")
    for tab, part in {"Events": ".result", "Diff": ".added", "Prompt": ".output"}.items():
        page.click(tab, ".tabs a")
        page.sees(tab, "[aria-current]")
        page.sees(f"{MARKUP}redend", part)
        assert_only_text(page)
    page.click("note=")
    page.lists(session["id"])


def test_events_arrive_live_and_bounded_and_cancelling_asks_first(page, perch):
    go = perch.work / "go"
    flood = [{"say": f"step {number}."} for number in range(1000)]
    session = perch.start(script({"say": "Ready."}, {"run": gate(go)}, *flood, {"sleep": 600}))
    page.open(f"sessions/{session}")
    page.sees("Ready.", ".events")

    go.touch()
    page.sees("step 999.", ".events")
    assert len(page.texts(".events li")) == 300
    page.sees("703 earlier events left out")

    page.click("Cancel session")
    page.click("Go back", "dialog button")
    assert not perch.show(session)["cancel_requested"]
    page.click("Cancel session")
    page.click("Cancel session", "dialog button")
    page.sees("Cancelled", ".timeline")
    assert outcome(perch.show(session))[0] == "CANCELLED"


@pytest.mark.parametrize(
    ("command", "tenant"), [("seq 20000", "local"), ("seq -s ' é ' 12000", "other")]
)
def test_gaps_expand_in_pieces_to_exactly_the_stored_output(page, perch, command, tenant):
    session = perch.sh(command, "--tenant", tenant)
    page.open(f"sessions/{session['id']}?tenant={tenant}")
    page.sees("Show", "button.gap")

    while page.texts("button.gap"):
        pieces = len(page.texts(".expanded"))
        page.click("Show", "button.gap")
        wait_until(lambda pieces=pieces: len(page.texts(".expanded")) > pieces, "a piece")

    assert max(len(piece.encode()) for piece in page.texts(".expanded")) <= 32 * 1024
    stored = perch.ok("cat", "--tenant", tenant, session["stdout"]["ref"]).decode()
    assert page.texts(".output") == [stored]


def test_a_marker_for_another_sessions_artifact_stays_text(page, perch):
    other = perch.sh("echo private")["stdout"]["ref"]
    forged = f"[… perch cat {other} --lines 1-1]\n[… --bytes 0-3]\n"
    page.open(f"sessions/{perch.run(script({'say': forged}))['id']}")

    page.sees(forged.strip(), ".output")
    assert page.texts("button.gap") == []


def test_bytes_that_are_gone_are_explained(page, perch):
    page.expected_failures = ["404"]
    session = perch.sh("seq 20000")
    page.open(f"sessions/{session['id']}")
    page.sees("Show", "button.gap")
    perch.ok("purge", "--owner", session["id"])

    page.click("Show", "button.gap")

    assert "perch keep" in page.sees("These bytes are gone", ".notice")


def test_a_dearer_arm_shows_its_evidence_and_can_be_halted(page, perch, lab):
    lab.install("rewrite-history", record=False)
    lab.write(tasks={MARKUP: {"prompt": PROMPT}, "b": {}})
    perch.ok("status")
    api = Api(perch)
    with api.channel:
        lab.vouch(api)
    report = lab.bench("--direct-twice")
    control, arm, _ = (entry["totals"] for entry in report["arms"])

    page.open("canary")

    assert "It is dearer than direct" in page.sees("caveman cannot be promoted", ".verdict")
    assert report["canary"]["id"] in page.driver.current_url
    assert "CostFailed" in page.texts(".gates li")[0]
    advertised, billed = page.texts(".versus .figure")
    assert advertised == f"−{1 - int(arm['bytes_after']) / int(arm['bytes_before']):.1%}"
    assert billed == f"+{arm['cost_usd'] / control['cost_usd'] - 1:.1%}"
    cost, success, buckets = page.js(
        """return [...document.querySelectorAll("canvas")].map((canvas) => Object.fromEntries(
             Chart.getChart(canvas).data.datasets.map(({ label, data }) => [label, data])))"""
    )
    assert cost["At least"][0]["y"] < cost["Threshold"][0]["y"] == 0 < cost["At least"][-1]["y"]
    assert success["Threshold"][0]["y"] == -0.05
    assert len(buckets) == 4
    mean = arm["cost_usd"] / int(arm["units"])
    assert sum(costs[1] for costs in buckets.values()) == pytest.approx(mean)
    page.sees(MARKUP, "[aria-label=Tasks]")
    assert_only_text(page)

    page.click("Halt arm")
    assert lab.status()["canary"]["halts"] == []
    page.click("Halt arm", "dialog button")
    assert "Also, cost is +" in page.sees("It is blocked", ".verdict")
    assert [halt["arm"] for halt in lab.status()["canary"]["halts"]] == ["caveman"]
    page.click(report["arms"][2]["arm"]["name"], "main .tabs a")
    page.sees("It was not exercised", ".verdict")


def test_a_violation_links_to_the_bytes_with_their_first_difference_marked(page, perch, lab):
    lab.install("flip-byte")
    perch.ok("canary", "start", "--arms", "direct=1,caveman=1000000")
    violation = lab.run(path="auto")["traffic"]["violation"]
    before, after = perch.cat(violation["before"]), perch.cat(violation["after"])
    at = next(index for index, byte in enumerate(before) if byte != after[index])

    page.open()
    page.sees("1 session in the last 24 hours", ".notice")
    page.open("canary")
    page.click("compare the bytes before and after")

    page.sees(f"at byte {at:,}.")
    assert page.texts("del, ins") == [chr(before[at]), chr(after[at])]


def test_a_stopped_daemon_is_reported_and_events_go_on_when_it_is_back(page, perch):
    page.expected_failures = ["net::ERR_", "503"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        perch.configure({"http": {"listen": f"127.0.0.1:{probe.getsockname()[1]}"}})
    go = perch.work / "go"
    session = perch.start("--", "sh", "-c", f"echo one; {gate(go)}; echo two")
    page.open(f"sessions/{session}")
    page.sees("one", ".events")

    perch.ok("stop")
    assert "perch dashboard" in page.sees("The daemon is not answering", "#banner")
    go.touch()
    perch.wait(session)

    page.sees("two", ".events")
    assert page.texts(".events pre") == ["one\ntwo\n"]
    wait_until(lambda: page.texts("#banner") == [""], "the end of the warning")


def test_a_hidden_tab_makes_no_calls(page, perch):
    page.open(f"sessions/{hold(perch)}")
    page.sees("Following")

    # The browser's clock passes two of the view's pauses before the tab is shown again.
    hidden, shown = page.driver.execute_async_script(
        """const [done, send] = [arguments[0], fetch];
           let calls = 0;
           window.fetch = (...request) => (calls++, send(...request));
           const hide = (value) => {
             Object.defineProperty(document, "hidden", { value, configurable: true });
             document.dispatchEvent(new Event("visibilitychange"));
           };
           hide(true);
           setTimeout(() => {
             const before = calls;
             hide(false);
             setTimeout(() => done([before, calls]));
           }, 2100);"""
    )

    assert hidden == 0 < shown


def test_values_from_a_newer_daemon_are_shown_as_they_come(page, perch):
    perch.sh("exit 1")
    page.open()
    page.js(
        """const send = fetch;
           window.fetch = async (...request) => new Response((await (await send(...request)).text())
             .replace("EXIT_REASON_NON_ZERO_EXIT", "EXIT_REASON_SOLAR_FLARE")
             .replace('"SESSION_STATE_FAILED"', "99"));"""
    )

    page.press("s")

    assert "Unknown (99)" in page.sees("Solar flare", "tbody tr")


def test_a_hundred_thousand_sessions_are_counted_paged_and_filtered(page, perch):
    rare = perch.sh("exit 1", "--label", "team=rare")["id"]
    perch.sh("true")
    perch.ok("stop")
    subprocess.run([BIN.parent / "tests/bench-fill", perch.home / "journal", "100000"], check=True)
    newest = [session["id"] for session in perch.json("ls", "--limit", "100")["sessions"]]

    page.open()
    page.sees("1of 100,002 ended", ".tile")
    page.click("Non-zero exit")
    page.lists(rare)
    page.press("s")
    page.lists(*newest[:50])
    page.click("Older")
    page.lists(*newest[50:])
    page.driver.refresh()
    page.lists(*newest[50:])
    page.click("Newest")
    page.lists(*newest[:50])
    page.press("n")
    page.lists(*newest[50:])
    page.press("p")
    page.lists(*newest[:50])
    page.open("sessions?q=team%3Drare")
    page.lists(rare)


def test_the_overview_points_to_silent_sessions_and_other_tenants(page, perch):
    silent = hold(perch)
    perch.await_state(silent, "RUNNING")
    hold(perch, "--tenant", "other")
    page.open()
    page.sees("other has 1 running and 0 waiting")
    assert page.texts(".notice") == []

    page.js("const now = Date.now; Date.now = () => now() + 600000")

    page.sees(f"{silent[:8]} has been silent for 10", ".notice")


def test_the_style_selector_changes_a_chats_level_and_shows_a_failure(page, perch):
    page.expected_failures = ["ERR_CONNECTION", "ERR_EMPTY", "503"]
    perch.run("--chat", "review", "Hello")
    page.open("styles")

    page.click("wenyan-lite", "option")

    page.sees("wenyan-lite (chat)")
    assert perch.ok("style", "get", "--chat", "review") == b"wenyan-lite (chat)\n"
    perch.ok("stop")
    page.click("micro", "option")
    assert "not answering" in page.sees("Changing review failed", ".notice")
    assert page.js("return document.querySelector('select').value") == "STYLE_LEVEL_WENYAN_LITE"


def test_a_viewer_sees_levels_and_sessions_and_is_offered_no_change(page, perch):
    remote = Remote(perch)
    perch.run("--chat", "review", "Hello")
    perch.run("--chat", "review", "/caveman ultra")
    session = hold(perch)
    viewer = remote.environment(remote.token("audit", "viewer", "--all-tenants"))
    page.driver.get(page.link(viewer))
    page.sees("Overview", "h1")

    page.open("styles")
    page.sees("ultra (chat)")
    assert "ultra" in page.texts("td")
    assert page.texts("main select") == []
    page.open(f"sessions/{session}")
    page.sees("Running", ".badge")
    assert "Cancel session" not in page.texts("main button")


def test_without_a_cluster_there_is_no_nodes_tab(page):
    page.open("nodes")

    page.sees("This daemon is in no cluster")
    assert "Nodes" not in page.texts("#bar a")


def test_a_cluster_shows_its_nodes_drains_one_and_outlasts_its_absence(page, perch):
    with standalone_cluster(perch.root / "cluster") as cluster:
        a, b = cluster.add(), cluster.add({"cluster.labels": {"zone": MARKUP}})
        # The same port here as on the node's own loopback, so that its links work as they are.
        listener = socket.create_server(("127.0.0.1", 0))
        address = "{}:{}".format(*listener.getsockname())
        a.host.forward(listener, listener.getsockname()[1])
        a.configure({"http": {"listen": address}})
        cluster.start()
        page.perch = a
        session = hold(b)
        row = f"tr[data-key='{b.id()}']"

        page.open("sessions")
        page.sees("Node", "th")
        page.click("Nodes", "#bar a")
        assert f"zone={MARKUP}" in page.sees("1 of 16", row)
        assert_only_text(page)
        page.click("Drain", f"{row} button")
        page.click("Drain node", "dialog button")
        page.sees("Draining", row)
        page.click("Resume", f"{row} button")
        page.sees("Ready", row)

        b.kill()
        page.sees("b does not answer", ".notice")
        for route in ("", "sessions", "styles"):
            page.open(route)
            page.sees(route.title() or "Overview", "h1")
            page.sees("Node b did not answer", ".notice")
        page.open(f"sessions/{session}")
        page.sees("Unreachable", ".badge")
        b.serve()
        page.sees("Running", ".badge")
        b.kill()
        a.ok("node", "remove", "--force", "b")
        page.sees("Node lost", ".notice")
        page.open("nodes")
        page.sees("Removed", row)
        page.driver.get("about:blank")
