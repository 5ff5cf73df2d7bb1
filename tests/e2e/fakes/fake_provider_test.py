import http.client
import json
import subprocess

import pytest
from drivers import USAGE, json_lines
from harness import DEADLINE


def test_replies_come_in_order_the_last_repeats_and_side_requests_take_none(fake_provider):
    fake_provider.start([{"text": "one"}, {"text": "two"}])
    assert json.load(fake_provider.post("messages/count_tokens"))["input_tokens"] > 0
    answers = [json.load(fake_provider.post("messages", tool=t)) for t in (None, "a", "a", "a")]
    assert [a["content"][0]["text"] for a in answers] == ["Side request", "one", "two", "two"]


def test_a_shell_reply_calls_the_tool_of_the_cli_that_asks(fake_provider):
    fake_provider.start([{"shell": "ls"}])
    for tool in ("Bash", "bash"):
        (call,) = json.load(fake_provider.post("messages", tool=tool))["content"]
        assert (call["name"], call["input"]["command"]) == (tool, "ls")
    events = fake_provider.stream("responses", tool=None, input=[{"tools": [{"name": "exec"}]}])
    (call,) = events[-1]["response"]["output"]
    assert (call["name"], json.loads(call["arguments"])) == ("exec_command", {"cmd": "ls"})


def test_each_api_reports_usage_and_the_stop_reason_in_its_own_way(fake_provider):
    fake_provider.start([{"text": "hi", "usage": USAGE, "stop": "max_tokens"}])
    start, *_, delta, stop = fake_provider.stream("messages")
    assert start["message"]["usage"]["input_tokens"] == 1
    assert (delta["usage"]["output_tokens"], delta["delta"]["stop_reason"]) == (8, "max_tokens")
    assert stop["type"] == "message_stop"
    response = fake_provider.stream("responses")[-1]["response"]
    assert response["usage"]["input_tokens"] == 321
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def test_an_error_reply_carries_its_status_and_headers(fake_provider):
    fake_provider.start([{"status": 429, "headers": {"Retry-After": 7}, "delay": 0.01}])
    response = fake_provider.post("responses")
    assert (response.status, response.getheader("retry-after")) == (429, "7")
    assert json.load(response)["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize("route", ["messages", "responses"])
def test_a_clean_cut_ends_the_body_and_a_dropped_one_does_not(fake_provider, route):
    fake_provider.start([{"text": "hi", "cut": "clean"}, {"text": "hi", "cut": "drop"}])
    assert fake_provider.stream(route)[-1]["type"].endswith("delta")
    with pytest.raises(http.client.IncompleteRead):
        fake_provider.stream(route)


def test_only_the_right_key_is_accepted_and_no_key_is_logged(fake_provider):
    fake_provider.start([{"text": "hi"}], "--key", "made-up-right")
    fake_provider.post("messages", {"x-api-key": "made-up-right"}, system="KEY=made-up-right")
    fake_provider.post("responses", {"Authorization": "Bearer made-up-right"})
    fake_provider.post("messages", {"x-api-key": "made-up-wrong"})
    fake_provider.post("messages")
    log = fake_provider.log.read_text()
    assert [entry["status"] for entry in json_lines(log)] == [200, 200, 401, 401]
    assert [entry["right_key"] for entry in json_lines(log)] == [True, True, False, False]
    assert "made-up" not in log


def test_chat_completions_streams_usage_only_on_request(fake_provider):
    fake_provider.start([{"text": "hi", "shell": "ls", "usage": USAGE}])
    whole = json.load(fake_provider.post("chat/completions"))
    (choice,) = whole["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("hi", "tool_calls")
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "bash"
    usage = whole["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (321, 8)
    assert usage["prompt_tokens_details"]["cached_tokens"] == 20
    assert not any("usage" in chunk for chunk in fake_provider.stream("chat/completions"))
    last = fake_provider.stream("chat/completions", stream_options={"include_usage": True})[-1]
    assert (last["choices"], last["usage"]) == ([], usage)


def test_the_model_list_has_one_model(fake_provider):
    fake_provider.start([{"text": "hi"}])
    assert [m["id"] for m in json.load(fake_provider.get("models"))["data"]] == ["fake-model"]


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        ([], "no replies"),
        ({"text": "x"}, "a JSON list"),
        ([{"text": "x"}, {"txet": "x"}], 'reply 2: unknown field "txet"'),
        ([{"status": 500, "headers": {"a": "b\r\nc: d"}}], 'invalid header "a"'),
    ],
)
def test_a_bad_provider_script_is_refused_before_listening(fake_provider, replies, problem):
    command = fake_provider.command(replies)
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, result.stdout) == (2, "")
    assert problem in result.stderr
