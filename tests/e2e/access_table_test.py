"""Every RPC and every HTTP route, for every role. One that is not listed here fails the test."""

import re
from pathlib import Path

import grpc
import pytest
from harness import DEADLINE
from http_test import Browser
from remote import METHODS, Caller, Remote

ROOT = Path(__file__).parents[2]
ROLES = ["nobody", "viewer", "orchestrator", "operator"]
VIEWER, ORCHESTRATOR, OPERATOR = ROLES[1:]
PAGE, NOT_ON_PAGE = True, False

RPCS = {
    "GetCaller": (VIEWER, PAGE),
    "CreateToken": (OPERATOR, NOT_ON_PAGE),
    "ListTokens": (OPERATOR, NOT_ON_PAGE),
    "RevokeToken": (OPERATOR, NOT_ON_PAGE),
    "GetArtifact": (VIEWER, PAGE),
    "GrepArtifact": (VIEWER, PAGE),
    "ListArtifacts": (VIEWER, NOT_ON_PAGE),
    "ProjectArtifact": (VIEWER, PAGE),
    "ReadArtifact": (VIEWER, PAGE),
    "PinArtifact": (ORCHESTRATOR, NOT_ON_PAGE),
    "PurgeArtifacts": (ORCHESTRATOR, NOT_ON_PAGE),
    "PutArtifact": (ORCHESTRATOR, NOT_ON_PAGE),
    "CreateBackup": (OPERATOR, NOT_ON_PAGE),
    "GetCanary": (VIEWER, PAGE),
    "ListCanaries": (VIEWER, PAGE),
    "HaltArm": (OPERATOR, PAGE),
    "RecordProxyCheck": (OPERATOR, NOT_ON_PAGE),
    "SetCanaryWeights": (OPERATOR, NOT_ON_PAGE),
    "StartCanary": (OPERATOR, NOT_ON_PAGE),
    "StopCanary": (OPERATOR, NOT_ON_PAGE),
    "ListNodes": (VIEWER, PAGE),
    "DrainNode": (OPERATOR, PAGE),
    "RemoveNode": (OPERATOR, NOT_ON_PAGE),
    "GetSession": (VIEWER, PAGE),
    "ListChats": (VIEWER, NOT_ON_PAGE),
    "ListSessions": (VIEWER, PAGE),
    "WaitSession": (VIEWER, NOT_ON_PAGE),
    "WatchSession": (VIEWER, PAGE),
    "CancelSession": (ORCHESTRATOR, PAGE),
    "CloseChat": (ORCHESTRATOR, NOT_ON_PAGE),
    "StartSession": (ORCHESTRATOR, NOT_ON_PAGE),
    "GetChatStyle": (VIEWER, PAGE),
    "GetStyleCatalogue": (VIEWER, PAGE),
    "ListChatStyles": (VIEWER, PAGE),
    "PreviewStyle": (VIEWER, NOT_ON_PAGE),
    "ChangeChatStyle": (ORCHESTRATOR, PAGE),
    "CreateDashboardLink": (VIEWER, NOT_ON_PAGE),
    "GetActivity": (VIEWER, PAGE),
    "GetStatus": (VIEWER, PAGE),
    "ListPins": (VIEWER, PAGE),
    "ReloadConfig": (OPERATOR, NOT_ON_PAGE),
    "ScrubStore": (OPERATOR, NOT_ON_PAGE),
    "SetQueueMode": (OPERATOR, NOT_ON_PAGE),
    # Last, since it works.
    "Shutdown": (OPERATOR, NOT_ON_PAGE),
}
GRPC_OWN = [
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
# What each answers whoever asks. "/api/" has a route for each RPC, and "/" one for each asset.
ROUTES = {"/": 200, "/metrics": 200, "/healthz": 200, "/api/login": 401, "/api/": None}


def expected(role, least):
    if role == "nobody":
        return "UNAUTHENTICATED"
    return "admitted" if ROLES.index(role) >= ROLES.index(least) else "PERMISSION_DENIED"


def verdict(code):
    assert code not in ("UNAVAILABLE", "UNIMPLEMENTED", "UNKNOWN", "INTERNAL", "DEADLINE_EXCEEDED")
    return code if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") else "admitted"


def tenant_flags(role):
    return [] if role == OPERATOR else ["--tenant", "ci"]


def make_caller(remote, role, way):
    if role == "nobody":
        if way == "socket":
            return Caller(grpc.insecure_channel(f"unix:{remote.perch.home}/perch.sock"), "unknown")
        if way == "token":
            return Caller(remote.channel())
    if way == "certificate":
        file = remote.perch.root / "client.pem"
        remote.token("it", role.replace("nobody", VIEWER), "--new-certificate", file)
        if role == "nobody":
            remote.perch.ok("token", "revoke", "it")
        return Caller(remote.channel(file.read_bytes()))
    secret = remote.token("it", role, *tenant_flags(role))
    if way == "socket":
        return Caller(grpc.insecure_channel(f"unix:{remote.perch.home}/perch.sock"), secret)
    return Caller(remote.channel(), secret)


def test_the_table_lists_every_rpc_and_route_and_the_manual_agrees():
    assert set(RPCS) == set(METHODS)
    source = (ROOT / "supervisor/dashboard/dashboard.cc").read_text()
    routes = set(re.findall(r'path(?: [=!]=|,) "([^"]+)"', source))
    assert {route if route[0] == "/" else f"/api/{route}" for route in routes} == set(ROUTES)
    manual = (ROOT / "docs/security.md").read_text()
    for role in ROLES[1:]:
        [row] = re.findall(rf"^\| {role} \|.*", manual, re.MULTILINE)
        listed = set(re.findall(r"`([A-Z]\w+)`", row))
        assert listed == {name for name, (least, _) in RPCS.items() if least == role}


# On the socket only the handler asks the gate, so that way shows that each one does.
@pytest.mark.parametrize("way", ["token", "certificate", "socket"])
@pytest.mark.parametrize("role", ROLES)
def test_each_rpc_admits_the_roles_in_the_table(perch, role, way):
    caller = make_caller(Remote(perch), role, way)

    seen = {name: verdict(caller.attempt(name)[0]) for name in RPCS}

    assert seen == {name: expected(role, least) for name, (least, _) in RPCS.items()}


@pytest.mark.parametrize("role", ["nobody", VIEWER])
def test_health_and_reflection_need_a_token_too(perch, role):
    caller = make_caller(Remote(perch), role, "token")
    for path in GRPC_OWN:
        call = caller.channel.stream_stream(path)
        answers = call(iter([b""]), metadata=caller.metadata, timeout=DEADLINE)
        try:
            next(answers)
            code = "OK"
        except grpc.RpcError as error:
            code = error.code().name
        answers.cancel()
        assert verdict(code) == expected(role, VIEWER), path


def test_each_rpc_with_a_tenant_refuses_any_but_the_tokens_own(perch):
    caller = make_caller(Remote(perch), ORCHESTRATOR, "token")
    names = [name for name in RPCS if "tenant" in METHODS[name].input_type.fields_by_name]

    seen = {name: caller.attempt(name, tenant="other")[0] for name in names}

    assert seen == dict.fromkeys(names, "PERMISSION_DENIED")


@pytest.mark.parametrize("role", ROLES)
def test_each_http_route_admits_the_roles_in_the_table(perch, role):
    remote = Remote(perch)
    if role == "nobody":
        browser = Browser(perch)
    else:
        secret = remote.token("it", role, *tenant_flags(role))
        browser = Browser(perch, env=remote.environment(secret)).sign_in()

    for route, status in ROUTES.items():
        if status is not None:
            body = {} if route.startswith("/api/") else None
            assert browser.send(route, body).status == status, route
    for name, (least, on_page) in RPCS.items():
        method = f"{METHODS[name].containing_service.name}/{name}"
        status = browser.call(method).status
        seen = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}.get(status, "admitted")
        refused = role != "nobody" and not on_page
        assert seen == ("PERMISSION_DENIED" if refused else expected(role, least)), name
