"""Proxies that go wrong in ways which are easy to miss, or to blame on the wrong party."""

import contextlib
import http.client
import json
import shlex
import sys
from pathlib import Path

import pytest
from harness import outcome
from proxied import KEY, TASK, TEXT_STREAM, conversation

REQUEST = conversation(stream=True)


def open_odd(rig, habit, **options):
    command = [sys.executable, Path(__file__).with_name("odd_proxy.py"), habit, rig.record]
    rig.binary.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    rig.perch.ok("pin", "headroom", rig.binary)
    return rig.open("--no-fallback", path="headroom", **options)


def ending(rig, client, send):
    with contextlib.suppress(http.client.HTTPException, ConnectionError):
        send().read()
    return rig.perch.wait(client.id)


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        ("pings", "PROXY_HUNG"),
        ("redirects", "PROXY_FAILED"),
        ("fails-late", "PROXY_FAILED"),
        ("fails-in-stream", "PROXY_FAILED"),
        ("stops-early", "PROXY_FAILED"),
        ("crosses-providers", "VIOLATION_CREDENTIAL_CHANGED"),
        ("changes-stop", "VIOLATION_RESPONSE_ALTERED"),
    ],
)
def test_each_habit_gets_its_reason(rig, upstream, habit, reason):
    rig.perch.configure({"paths.headroom": {"hang_timeout": "300ms" if habit == "pings" else "1h"}})
    client = open_odd(rig, habit)

    session = ending(rig, client, lambda: client.messages(REQUEST))

    assert outcome(session) == ("FAILED", reason), session["exit_detail"]
    assert habit != "redirects" or b"307" in rig.perch.cat(session["traffic"]["proxy_log"])
    forwarded = session["traffic"]["effect"] != "PROXY_EFFECT_FORWARDED_NOTHING"
    assert forwarded == bool(upstream.requests) == (session["traffic"]["bytes_before"] != "0")


def test_a_stream_without_the_items_that_codex_reads_has_been_emptied(rig):
    client = open_odd(rig, "drops-items")
    request = {"model": "gpt-5", "stream": True, "input": TASK}

    session = ending(rig, client, lambda: client.openai("/responses", request))

    assert outcome(session) == ("FAILED", "VIOLATION_RESPONSE_ALTERED")


@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_without_a_length_or_a_type_is_read_for_what_it_is(rig, stream):
    client = open_odd(rig, "none")

    assert b"Done." in client.messages(conversation(stream=stream)).read()
    assert client.finish()["usage"]["output_tokens"] == "20"


def test_evidence_has_no_credential_even_if_the_model_quotes_one(rig, upstream):
    upstream.pieces = [piece.replace(b"Hello", f"Hello {KEY}".encode()) for piece in TEXT_STREAM]
    client = open_odd(rig, "changes-text")

    violation = ending(rig, client, lambda: client.messages(REQUEST))["traffic"]["violation"]

    assert b"Hello [a credential]" in rig.perch.cat(violation["before"])
    assert b"Howdy [a credential]" in rig.perch.cat(violation["after"])


def test_the_proxy_sees_no_key_in_an_error_a_result_or_a_setting(rig, upstream):
    other, servers = "sk-proj-another-made-up-key", [{"authorization_token": "made-up-for-mcp"}]
    upstream.status, upstream.pieces = 401, [f"bad key {KEY}".encode()]
    client = open_odd(rig, "none", env={"OPENAI_API_KEY": other})
    request = conversation(f"OPENAI_API_KEY={other}", mcp_servers=servers)

    assert client.messages(request).status == 401

    assert json.loads(upstream.requests[0]["body"]) == request
    assert b"bad key" in rig.record.read_bytes()
    assert b"made-up" not in rig.record.read_bytes()
    client.finish()
