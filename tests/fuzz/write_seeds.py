"""Writes the fuzzers' first inputs into DIRECTORY/<fuzzer>/: one for each format and agent."""

import json
import sys
from pathlib import Path

NAMES = ["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine"] * 3


def each(template: str) -> str:
    """Repeats the template, with a name for each § and a number for each №."""
    return "".join(
        template.replace("§", name).replace("№", str(number))
        for number, name in enumerate(NAMES, start=10)
    )


DIFF = "diff --git a/§.c b/§.c\n--- a/§.c\n+++ b/§.c\n@@ -1,2 +1,2 @@ f()\n a\n-b\n+c №\n"
RECORD = '{"id":№,"name":"§","tags":["a",null],"at":{"ok":true}}'
COMPILER = "src/§.c:№:3: error: no member §\n   № | x.§;\n      |   ^~~\n"

EXCERPT = {
    "log": each("2026-01-02T03:04:№.5Z \x1b[32mok\x1b[0m § 完了\r\n1%\r№%\n") + "fatal: lost\n",
    "long-line": each("step § took № ms, error none; "),
    "json": '{"items":[' + each(RECORD + ",") + '{"error":"gone"}]}',
    "indented-json": json.dumps({"rows": [{"name": name} for name in NAMES]}, indent=2),
    "jsonl": each(RECORD + "\n"),
    "mcp": json.dumps({"content": [{"type": "text", "text": each(COMPILER)}], "isError": True}),
    "yaml": "kind: List\nitems:\n" + each("- name: §\n  spec:\n    size: №\n"),
    "csv": "id,name,state\n" + each('№,"§",ready\n'),
    "columns": "NAME    READY   STATUS\n" + each("pod-№  1/1     Running\n"),
    "diff": each(DIFF),
    "git-log": each(f"commit {'a1' * 19}№\nAuthor: § <§@x.test>\nDate:   Mon\n\n    Fix §\n\n"),
    "git-status": "On branch main\nChanges not staged for commit:\n" + each("\tmodified:   §/№\n"),
    "search": each("src/§.py:№:    return find(§)\n"),
    "source": "import os\n\n" + each("def §_№(x):\n    if x:\n        return os.§(x)\n\n"),
    "prose": each("## The §\n\nThe § is a tree that grows in the north, and it lives № years.\n\n"),
    "compiler": "$ make\n" + each(COMPILER) + "make: *** [all] Error 1\n",
    "pytest": "=== FAILURES ===\n"
    + each("___ test_§ ___\n>   assert f()\nE   assert № == 1\n\nt.py:№: AssertionError\n")
    + "=== 30 failed in 1s ===\n",
    "go-test": each("=== RUN   Test§\n    a_test.go:№: got 1\n--- FAIL: Test§ (0.00s)\n"),
    "python-trace": "Traceback (most recent call last):\n"
    + each('  File "§.py", line №, in f\n    f()\n')
    + "KeyError: 1\n",
    "java-trace": "java.lang.Error: x\n" + each("\tat a.§.f(A.java:№)\n") + "Caused by: b.C: y\n",
    "credentials": each('TOKEN=§№§№ {\\"password\\": \\"§\\"} a://u:§@h Bearer §№§\n')
    + "-----BEGIN PRIVATE"
    + f" KEY-----\n{'aB3' * 20}\naB3=\n-----END PRIVATE KEY-----\n",
}

COMMAND = {"id": "c", "type": "command_execution", "command": "ls", "exit_code": 2}
CALL = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "ls"}}
ANSWER = {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": "Exit code 2"}
STATE = {"status": "completed", "input": {"filePath": "f"}, "output": "", "metadata": {"exit": 2}}

EVENTS: dict[str, list[dict[str, object]]] = {
    "claude": [
        {"type": "system", "subtype": "init", "session_id": "s", "model": "m"},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "é"}, CALL]}},
        {"type": "user", "message": {"content": [ANSWER]}},
        {"type": "result", "is_error": False, "modelUsage": {"m": {"inputTokens": 3}}},
        {"type": "result", "is_error": True, "api_error_status": 429, "result": "wait"},
    ],
    "codex": [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.started", "item": COMMAND},
        {"type": "item.completed", "item": COMMAND},
        {"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "f"}]}},
        {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 2}},
        {"type": "turn.failed", "error": {"message": "unexpected status 401"}},
    ],
    "opencode": [
        {"type": "tool_use", "sessionID": "s", "part": {"tool": "bash", "state": STATE}},
        {"type": "text", "part": {"text": "é"}},
        {"type": "step_finish", "part": {"reason": "stop", "tokens": {"cache": {"read": 1}}}},
        {"type": "error", "error": {"name": "APIError", "data": {"statusCode": 500}}},
    ],
}


def write(directory: Path, seeds: dict[str, str]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in seeds.items():
        (directory / name).write_bytes(text.encode())


if __name__ == "__main__":
    write(Path(sys.argv[1], "excerpt"), EXCERPT)
    write(
        Path(sys.argv[1], "event_stream"),
        {agent: "\n".join(map(json.dumps, lines)) for agent, lines in EVENTS.items()},
    )
