"""TCP with TLS, the life of a token, and the limits on its calls."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from api import refusal
from harness import DEADLINE, gate, outcome, wait_until
from http_test import STATUS, Browser
from remote import Caller, Remote


@pytest.fixture
def remote(perch):
    policy = {"agents": ["claude"], "directories": [str(perch.work)], "rights": ["command"]}
    return Remote(perch, {"tenants.ci": {**policy, "environment": ["CI_*"]}})


def orchestrator(remote, *flags):
    return remote.token("ci", "orchestrator", "--tenant", "ci", *flags)


def self_signed(directory, name):
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        + ["-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        + ["-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key


def served_certificate(remote):
    host, port = remote.address.split(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection((host, int(port)), DEADLINE)) as connection:
        return connection.getpeercert(binary_form=True)


def test_tcp_is_off_by_default_and_a_new_token_says_so(perch):
    assert "api" not in perch.json("status")
    assert not (perch.home / "tls").exists()

    created = perch.call("token", "create", "ci", "--role", "orchestrator")

    assert "set api.listen" in created.stderr.decode()
    assert "[tenants.local]" in created.stderr.decode()


def test_the_cli_runs_a_session_remotely_with_only_the_variables_that_it_names(perch, remote):
    env = remote.environment(orchestrator(remote), CI_JOB="7", PRIVATE="secret")

    session = perch.sh("echo $CI_JOB$CI_TRY$PRIVATE", "--env", "CI_JOB", "--env=CI_TRY=b", env=env)

    assert (session["tenant"], session["caller"]) == ("ci", "ci")
    assert perch.ok("cat", session["stdout"]["ref"], env=env) == b"7b\n"
    shown = perch.ok("project", stdin=f"saw {env['PERCH_TOKEN']}\n".encode(), env=env).decode()
    assert shown.startswith("saw ") and env["PERCH_TOKEN"][-20:] not in shown
    assert perch.json("token", "whoami", env=env)["policy"]["agents"] == ["claude"]
    assert "without PERCH_ADDRESS" in perch.error("pin", env=env)
    assert not (perch.root / "elsewhere").exists()


def test_only_a_hash_is_stored_and_a_token_outlives_the_daemon(perch, remote):
    secret = orchestrator(remote)
    perch.kill_daemon()
    remote.find()

    assert Caller(remote.channel(), secret).GetCaller().token.name == "ci"
    assert subprocess.run(["grep", "-rq", secret, perch.home]).returncode == 1
    assert secret not in perch.ok("token", "ls", "--json").decode()


def test_a_port_takes_no_plain_text_and_trusts_no_claim_of_a_name(perch, remote):
    secret = orchestrator(remote)
    plain = Caller(grpc.insecure_channel(remote.address, [("grpc.enable_http_proxy", 0)]), secret)
    assert plain.attempt("GetCaller")[0] == "UNAVAILABLE"

    remote.token("boss", "operator")
    boss = perch.json("token", "ls")["tokens"][0]["id"]
    local = Caller(grpc.insecure_channel(f"unix:{perch.home}/perch.sock"))
    local.metadata.append(("perch-as", boss))
    assert local.GetCaller().token.name == "boss"
    for caller in (Caller(remote.channel()), Caller(remote.channel(), secret)):
        caller.metadata += local.metadata
        assert caller.attempt("ListTokens")[0] in ("UNAUTHENTICATED", "PERMISSION_DENIED")


def test_two_tokens_on_one_connection_stay_apart(remote):
    channel = remote.channel()
    boss = Caller(channel, remote.token("boss", "operator"))
    viewer = Caller(channel, remote.token("viewer", "viewer"))

    codes = [caller.attempt("ListTokens")[0] for caller in (boss, viewer, Caller(channel), boss)]

    assert codes == ["OK", "PERMISSION_DENIED", "UNAUTHENTICATED", "OK"]


def test_revoking_stops_calls_open_streams_and_browsers_but_no_session(perch, remote):
    secret = orchestrator(remote)
    caller = Caller(remote.channel(), secret)
    session = caller.sh(f"echo early; {gate(perch.root / 'go')}; echo late", perch.work)
    watch = caller.WatchSession(id=session.id)
    wait_until(lambda: next(watch).HasField("event"))
    browser = Browser(perch, env=remote.environment(secret)).sign_in()

    perch.ok("token", "revoke", "ci")
    # The same name is another token.
    orchestrator(remote)
    (perch.root / "go").touch()

    seen = []
    assert refusal(lambda: seen.extend(watch))[0] == "UNAUTHENTICATED"
    assert "late" not in str(seen)
    assert caller.attempt("GetSession", id=session.id)[0] == "UNAUTHENTICATED"
    assert browser.send(STATUS, {}).status == 401
    assert outcome(perch.json("wait", "--tenant", "ci", session.id))[0] == "SUCCEEDED"


def test_a_certificate_that_is_admitted_again_has_none_of_its_old_browsers(perch, remote):
    file = perch.root / "client.pem"
    remote.token("it", "viewer", "--new-certificate", file)
    browser = Browser(perch, env=remote.environment(PERCH_CERT_FILE=str(file))).sign_in()

    perch.ok("token", "revoke", "it")
    remote.token("it", "operator", "--certificate", file)

    assert browser.send(STATUS, {}).status == 401


def test_quiet_calls_end_with_their_token_and_the_log_names_it_by_id(perch, remote):
    secret = orchestrator(remote)
    caller = Caller(remote.channel(), secret)
    perch.ok("queue", "pause")
    session = caller.sh("true", perch.work)
    with ThreadPoolExecutor() as threads:
        wait = threads.submit(caller.attempt, "WaitSession", id=session.id)
        watch = caller.WatchSession(id=session.id)
        next(watch)

        revoked = perch.json("token", "revoke", "ci")["token"]

        assert refusal(lambda: list(watch))[0] == wait.result()[0] == "UNAUTHENTICATED"
    log = (perch.home / "daemon.log").read_text()
    assert log.count(revoked["id"]) == 2 and secret not in log


def test_a_token_expires(remote):
    caller = Caller(remote.channel(), orchestrator(remote, "--expires", "200ms"))

    wait_until(
        lambda: caller.attempt("GetCaller") == ("UNAUTHENTICATED", "the token ci has expired")
    )


def test_a_viewer_signs_out_only_its_own_browsers(perch, remote):
    env = remote.environment(remote.token("viewer", "viewer"))
    owner, own = Browser(perch).sign_in(), Browser(perch, env=env).sign_in()

    Browser(perch, "--sign-out", env=env)

    assert (owner.send(STATUS, {}).status, own.send(STATUS, {}).status) == (200, 401)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["x"], "give --role"),
        (["x", "--role", "root"], "--role"),
        (["X y", "--role", "viewer"], "a token's name must be"),
        (["taken", "--role", "viewer"], "there is a token taken"),
        (["x", "--role", "operator", "--tenant", "ci"], "every tenant"),
        (["x", "--role", "orchestrator", "--all-tenants"], "one tenant"),
        (["x", "--role", "viewer", "--expires", "0"], "above zero"),
        (["x", "--role", "viewer", "--certificate", "../home/config.toml"], "no certificate"),
        (["x", "--role", "viewer", "--new-certificate", "../home/config.toml"], "exists"),
        (["taken", "--role", "viewer", "--new-certificate", "new.pem"], "there is a token"),
    ],
)
def test_a_wrong_token_is_refused_and_leaves_nothing(perch, flags, message):
    perch.ok("token", "create", "taken", "--role", "viewer")

    assert message in perch.error("token", "create", *flags)

    assert [token["name"] for token in perch.json("token", "ls")["tokens"]] == ["taken"]
    assert not list(perch.work.iterdir())


def test_a_certificate_from_elsewhere_is_admitted_however_it_was_saved(perch, remote):
    certificate, key = self_signed(perch.root, "mine")
    pair = perch.root / "pair.pem"
    pair.write_bytes(
        b"\xef\xbb\xbf" + (key.read_bytes() + certificate.read_bytes()).replace(b"\n", b"\r\n")
    )
    env = remote.environment(PERCH_CERT_FILE=str(pair))
    assert "unknown" in perch.error("token", "whoami", env=env)

    remote.token("mine", "viewer", "--certificate", pair)

    assert perch.json("token", "whoami", env=env)["token"]["name"] == "mine"
    assert "an authority's" in perch.error(
        "token", "create", "all", "--role", "viewer", "--certificate", remote.authority_file
    )
    assert "has this certificate" in perch.error(
        "token", "create", "again", "--role", "operator", "--certificate", certificate
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PERCH_TOKEN": ""}, "needs a token"),
        ({"PERCH_TOKEN": "perch_wrong"}, "unknown"),
        ({"PERCH_TOKEN": "a\nb"}, "PERCH_TOKEN has a character"),
        ({"PERCH_CA_FILE": ""}, "set PERCH_CA_FILE"),
        ({"PERCH_CA_FILE": "missing.pem"}, "PERCH_CA_FILE: "),
        ({"PERCH_CERT_FILE": "../authority.pem"}, "no unencrypted private key"),
        ({"PERCH_ADDRESS": ""}, "PERCH_TOKEN is set, and PERCH_ADDRESS is not"),
        ({"PERCH_ADDRESS": "https://localhost"}, "HOST:PORT"),
    ],
)
def test_a_client_that_is_set_up_wrongly_is_told_how(perch, remote, variables, message):
    env = {**remote.environment(orchestrator(remote)), **variables}

    assert message in perch.error("ls", env=env)
    assert not (perch.root / "elsewhere").exists()


def test_a_name_that_the_certificate_lacks_can_be_added_by_a_reload(perch):
    remote = Remote(perch, {"api": {"listen": "0.0.0.0:0"}})
    remote.address = remote.address.replace("0.0.0.0", "127.0.0.2")
    env = remote.environment(remote.token("viewer", "viewer"))
    assert "api.names" in perch.error("ls", env=env)

    perch.configure({"api": {"names": ["127.0.0.2", "perch.example"]}})
    perch.ok("reload")

    wait_until(lambda: perch.call("ls", env=env).returncode == 0)


def test_a_reload_renews_the_certificate_and_a_broken_pair_leaves_the_old(perch):
    certificate, key = self_signed(perch.home, "server")
    remote = Remote(perch, {"api": {"certificate": certificate.name, "key": key.name}})
    assert served_certificate(remote) == ssl.PEM_cert_to_DER_cert(certificate.read_text())
    next_certificate, next_key = self_signed(perch.root, "next")
    renewed = ssl.PEM_cert_to_DER_cert(next_certificate.read_text())

    next_certificate.replace(certificate)
    assert "the key is not that of" in perch.error("reload")
    assert served_certificate(remote) != renewed
    assert "the next will not start" in perch.json("status")["warnings"][0]
    next_key.replace(key)
    whole = certificate.read_text()
    certificate.write_text(whole + whole[:200])
    assert "certificate 2 is cut short" in perch.error("reload")
    certificate.write_text(whole)
    perch.ok("reload")

    wait_until(lambda: served_certificate(remote) == renewed)


def test_a_port_in_use_stops_the_start_with_the_cause(perch):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        perch.configure({"api": {"listen": f"127.0.0.1:{taken.getsockname()[1]}"}})

        assert "api.listen" in (message := perch.error("serve"))
        assert "in use" in message


def test_the_rate_limit_is_for_each_token_and_the_cli_waits_it_out(perch):
    remote = Remote(perch, {"api": {"requests_per_second": 2}})
    secret = remote.token("busy", "orchestrator")
    busy, quiet = Caller(remote.channel(), secret), remote.caller("quiet", "viewer")

    code, message = wait_until(lambda: (got := busy.attempt("GetCaller"))[0] != "OK" and got)

    assert (code, message[:10]) == ("RESOURCE_EXHAUSTED", "rate limit")
    assert quiet.attempt("GetCaller")[0] == "OK"
    env = remote.environment(secret)
    ref = perch.ok("put", stdin=b"x" * 600_000, env=env).decode().strip()
    assert perch.ok("cat", ref, env=env) == b"x" * 600_000


def test_open_calls_are_limited_and_an_ended_one_frees_its_place(perch, remote):
    perch.configure({"api": {"max_open_calls": 2}})
    perch.ok("reload")
    caller = Caller(remote.channel(), orchestrator(remote))
    session = caller.sh(gate(perch.root / "never"), perch.work)
    watches = [caller.WatchSession(id=session.id) for _ in range(2)]
    for watch in watches:
        next(watch)

    assert "2 calls at once" in caller.attempt("GetCaller")[1]
    assert caller.attempt("CancelSession", id="none")[0] == "NOT_FOUND"
    watches[0].cancel()
    wait_until(lambda: caller.attempt("GetCaller")[0] == "OK")


def test_a_request_that_is_too_large_is_refused_and_a_strangers_is_never_read(perch, remote):
    large = {"key": "k" * (17 << 20)}

    assert Caller(remote.channel()).attempt("StartSession", **large)[0] == "UNAUTHENTICATED"
    caller = Caller(remote.channel(), orchestrator(remote))
    assert caller.attempt("StartSession", **large)[0] == "RESOURCE_EXHAUSTED"
