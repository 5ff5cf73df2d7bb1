"""The gateway as an HTTP relay, on a proxy's path and on Direct with a spend limit."""

import gzip
import http.client
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness import outcome, tokens, wait_until
from proxied import COMPLETED, TEXT_STREAM, Upstream, conversation, event, route

REQUEST = conversation(stream=True)
PRICED = ["--model", "claude-sonnet-4-5"]


@pytest.fixture(params=["caveman", "direct"])
def client(request, rig, upstream):
    return rig.open("--max-spend", "100", path=request.param)


def test_unknown_fields_headers_and_events_pass_through(upstream, client):
    upstream.fields["x-novel-reply"] = "yes"
    upstream.pieces = [b": ping\r\n\r\n", event("novel", x=[1]), *TEXT_STREAM]
    headers = {"x-novel": "yes", "traceparent": "00-ours", "anthropic-beta": "b"}

    response = client.messages({**REQUEST, "novel": {"a": 1.5}}, headers, query="?beta=true")

    assert response.read() == b"".join(upstream.pieces)
    assert response.headers["x-novel-reply"] == "yes"
    (sent,) = upstream.requests
    assert json.loads(sent["body"]) == {**REQUEST, "novel": {"a": 1.5}}
    assert {name: sent["headers"][name] for name in headers} == headers
    assert sent["target"] == "/v1/messages?beta=true"
    assert tokens(client.finish()) == [7, 0, 0, 3]


def test_an_event_arrives_before_the_next_is_sent(upstream, client):
    go_on = threading.Event()
    upstream.pieces = [*TEXT_STREAM[:3], go_on, *TEXT_STREAM[3:]]

    response = client.messages(REQUEST)

    start = b"".join(TEXT_STREAM[:3])
    assert response.read(len(start)) == start
    assert not go_on.is_set()
    go_on.set()
    assert response.read() == b"".join(TEXT_STREAM[3:])


def test_a_stream_may_be_split_anywhere(upstream, client):
    whole = b"".join(TEXT_STREAM).replace(b"\n", b"\r\n")
    upstream.pieces = [whole[at : at + 3] for at in range(0, len(whole), 3)]

    assert client.messages(REQUEST).read() == whole
    assert tokens(client.finish()) == [7, 0, 0, 3]


@pytest.mark.parametrize("end", [[None], []], ids=["dropped", "ended early"])
def test_a_broken_stream_is_cut_off_and_is_nobodys_violation(upstream, client, end):
    upstream.pieces = [*TEXT_STREAM[:3], *end]

    with pytest.raises(http.client.IncompleteRead):
        client.messages(REQUEST).read()

    session = client.finish()
    assert session["traffic"]["unmetered_calls"] == "1"
    assert session["cost"]["basis"] == "COST_BASIS_UNKNOWN_USAGE"


def test_a_call_that_is_given_up_before_any_answer_is_not_free(upstream, client):
    upstream.may_answer.clear()
    url = urlsplit(client.env["ANTHROPIC_BASE_URL"])
    connection = http.client.HTTPConnection(url.netloc)
    connection.request("POST", url.path + "/v1/messages", json.dumps(REQUEST))
    wait_until(lambda: upstream.requests, "the call")

    connection.close()

    assert client.finish()["traffic"]["unmetered_calls"] == "1"
    upstream.may_answer.set()


def test_a_redirect_does_not_lead_the_agent_round_the_gateway(upstream, client):
    upstream.status, upstream.fields, upstream.pieces = 307, {"location": "/elsewhere"}, []

    response = client.messages(REQUEST)

    assert (response.status, response.headers["location"]) == (502, None)
    client.finish()


def test_other_billed_requests_are_metered(rig, upstream, client):
    upstream.pieces = [b'{"usage": {"prompt_tokens": 5}}']

    client.openai("/embeddings", {"model": REQUEST["model"], "input": "x"}).read()

    assert (tokens(client.finish()), rig.requests()) == ([5, 0, 0, 0], [])


def test_encoded_bodies_are_read(upstream, client):
    upstream.fields["content-encoding"] = "gzip"
    upstream.pieces = [gzip.compress(b"".join(TEXT_STREAM))]

    body = gzip.compress(json.dumps(REQUEST).encode())
    client.messages(body, {"content-encoding": "gzip"}).read()

    assert json.loads(upstream.requests[0]["body"]) == REQUEST
    assert tokens(client.finish()) == [7, 0, 0, 3]


def test_other_endpoints_go_straight_to_the_provider(rig, upstream, client):
    base = client.env["ANTHROPIC_BASE_URL"]

    client.send(base + "/v1/messages/count_tokens", REQUEST).read()
    client.send(client.env["OPENAI_BASE_URL"] + "/models?a=1", None, method="GET").read()

    targets = [request["target"] for request in upstream.requests]
    assert targets == ["/v1/messages/count_tokens", "/v1/models?a=1"]
    assert rig.requests() == []
    assert client.finish()["traffic"]["requests"] == "0"


def test_a_provider_that_is_down_is_a_502_and_not_the_proxys_fault(upstream, client):
    upstream.close()

    for _ in range(4):
        response = client.messages(REQUEST)
        assert (response.status, b"cannot connect" in response.read()) == (502, True)

    client.finish()


def test_a_websocket_and_an_oversized_body_are_refused_at_once(upstream, client):
    assert client.messages(None, {"connection": "upgrade", "upgrade": "websocket"}).status == 426
    assert client.messages(b"{", {"content-length": str(65 << 20)}).status == 413
    assert upstream.requests == []


@pytest.mark.parametrize("faults", [[], ["drop-trace"]])
def test_concurrent_requests_each_get_their_own_content_back(rig, upstream, faults):
    rig.install(*faults)
    client = rig.open()
    requests = [
        conversation({"content": f"no {n}", "is_error": True}, stream=True) for n in range(16)
    ]

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda request: client.messages(request).read(), requests))

    assert replies == [b"".join(TEXT_STREAM)] * 16
    received = [json.loads(request["body"]) for request in upstream.requests]
    assert [request for request in requests if request not in received] == []
    client.finish()


def test_another_sessions_secret_or_none_opens_nothing(rig, upstream):
    ours, theirs = (urlsplit(rig.open().env["ANTHROPIC_BASE_URL"]) for _ in range(2))

    for path in ("", "/anthropic", "//anthropic", theirs.path):
        connection = http.client.HTTPConnection(ours.netloc)
        connection.request("POST", path + "/v1/messages", json.dumps(REQUEST))
        assert connection.getresponse().status == 403

    assert upstream.requests == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_is_not_served_even_with_the_secret(rig, upstream):
    url = rig.open().env["ANTHROPIC_BASE_URL"] + "/v1/models"
    fetch = f"import urllib.request as u; u.build_opener(u.ProxyHandler({{}})).open('{url}').read()"
    command = ["/usr/bin/python3", "-I", "-c", fetch]

    assert subprocess.run(command, user=65534, cwd="/", capture_output=True).returncode != 0
    assert upstream.requests == []
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize("path", ["direct", "caveman"])
def test_a_spend_limit_ends_a_looping_agent(rig, path):
    # $1.50 a turn.
    rig.provider.play({"shell": "true", "usage": {"output_tokens": 100_000}})

    session = rig.run(*PRICED, "--max-spend", "4", path=path)

    assert outcome(session) == ("FAILED", "SPEND_LIMIT")
    assert "$4," in session["exit_detail"]
    assert len(rig.provider.requests()) == 3
    assert session["cost"]["usd"] == 4.5


def test_a_spend_limit_holds_after_a_fallback_and_counts_a_proxys_own_calls(rig):
    rig.provider.play({"shell": "true", "usage": {"output_tokens": 100_000}})
    rig.install("exit-at-start")
    fallen = rig.run(*PRICED, "--max-spend", "1")
    assert (outcome(fallen)[1], route(fallen)) == ("SPEND_LIMIT", ("DIRECT", "PROXY_START_FAILED"))

    rig.install("retry")
    retried = rig.run(*PRICED, "--max-spend", "1")
    assert (outcome(retried)[1], retried["traffic"]["calls"]) == ("SPEND_LIMIT", "1")


def test_a_spend_limit_never_takes_an_unpriced_or_unseen_model_for_free(rig):
    unpriced = rig.run("--model", "mystery", "--max-spend", "1", path="direct")
    assert outcome(unpriced) == ("FAILED", "SPEND_LIMIT")
    assert "no price" in unpriced["exit_detail"]

    unseen = rig.run(
        "--agent", "opencode", "--model", "google/g", "--max-spend", "1", path="direct"
    )
    assert outcome(unseen) == ("BLOCKED", "PATH_UNAVAILABLE")
    assert rig.provider.requests() == []


def test_plain_direct_has_no_gateway(rig):
    session = rig.run(path="direct")

    assert outcome(session) == COMPLETED
    assert "traffic" not in session


@pytest.fixture
def secure(rig):
    """An upstream under TLS, and the file of its certificate, which is for localhost."""
    certificate, key = rig.perch.root / "cert.pem", rig.perch.root / "key.pem"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-days",
        "1",
        "-subj",
        "/CN=test",
        "-addext",
    ]
    names = ["subjectAltName=DNS:localhost", "-out", certificate, "-keyout", key]
    subprocess.run([*make, *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Upstream(context)
    rig.use_upstream(f"https://localhost:{server.server_port}")
    yield server, str(certificate)
    server.close()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_a_custom_authority_is_honoured(rig, secure, variable):
    client = rig.open(env={variable: secure[1]})

    for _ in range(2):
        assert client.messages(REQUEST).read() == b"".join(TEXT_STREAM)


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_an_unproven_provider_gets_nothing(rig, secure, fault):
    server, certificate = secure
    if fault == "wrong name":
        rig.use_upstream(f"https://127.0.0.1:{server.server_port}")
    client = rig.open(env={"SSL_CERT_FILE": certificate} if fault == "wrong name" else {})

    response = client.messages(REQUEST)

    assert (response.status, b"is not trusted" in response.read()) == (502, True)
    assert server.requests == []


class Tunnel(socketserver.StreamRequestHandler):
    """A forward proxy that leads to the test's upstream, whatever it is asked for."""

    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(("127.0.0.1", self.server.target)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.mark.parametrize("exempt", [False, True])
def test_https_proxy_and_no_proxy_are_honoured(rig, secure, exempt):
    server, certificate = secure
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.daemon_threads, tunnel.heads, tunnel.target = True, [], server.server_port
        threading.Thread(target=tunnel.serve_forever, args=[0.01], daemon=True).start()
        variables = {
            "SSL_CERT_FILE": certificate,
            "HTTPS_PROXY": f"http://me:p%40ss@127.0.0.1:{tunnel.server_address[1]}",
            "NO_PROXY": ".example.com, localhost" if exempt else "host",
        }
        reply = rig.open(env=variables).messages(REQUEST).read()
        tunnel.shutdown()

    assert reply == b"".join(TEXT_STREAM)
    assert len(tunnel.heads) == (0 if exempt else 1)
    for head in tunnel.heads:
        assert head.startswith(f"CONNECT localhost:{server.server_port} ")
        assert "Basic bWU6cEBzcw==" in head
