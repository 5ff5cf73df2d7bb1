"""Runs the manual's examples, and checks its commands, flags and links."""

import functools
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import AGENTS, BIN, DEADLINE, FAKE_AGENT, Perch
from remote import METHODS

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)

# The blocks that do not run here, by page and first words. Every other `sh` block runs.
NOT_RUN = {
    ("README", "./dev demo"): "builds perch; `./dev prove` runs it",
    ("agents", "claude -p"): "needs the real agents; real/ runs them",
    ("api", "export PERCH_HOME"): "needs grpcurl; real/grpcurl_test.py makes these calls",
    ("canary-check", "perch canary check"): "needs proxies and an account; canary/ has each layer",
    ("fakes", "#!/bin/sh"): "is a file to pin, and no command",
    ("install", "./dev package"): "needs sudo and systemd; `./dev prove` runs it",
    ("install", "sudo install"): "needs sudo, systemd and an account",
    ("install", "./dev build"): "needs sudo; install_test.py installs under a prefix",
    ("install", "cd deploy"): "needs Docker",
    ("install", "./dev prove"): "needs sudo and a Debian mirror",
    ("isolation", "sudo useradd"): "adds a user to the machine",
    ("kubernetes", ""): "needs Kubernetes; cluster/kubernetes_test.py runs the install",
    ("mcp", "claude mcp add"): "needs the real agents",
    ("metrics", "perch status"): "needs Prometheus and two fixed ports",
    ("pins", "PYTHONPYCACHEPREFIX"): "shows what perch runs, with placeholders",
    ("proxies", "python3 -m venv"): "downloads Headroom",
    ("python", ""): "clients/python/tests runs this page",
    ("ranker", "python3 -m venv"): "needs PyPI and the corpus",
}
# Languages that no test runs or loads. A block without one is a diagram or output.
DISPLAYED = {"", "cmake", "ini", "json"}
# Pages whose blocks start from what another page's have made.
FOLLOWS = {"orchestrators": "operators", "formats": "backup"}
# Pages whose commands rely on the config that they show.
CONFIGURED = {"operators", "security", "knowledge"}
# What a page's prose has its reader do first.
FIRST = {"canary": "perch pin caveman /opt/caveman/caveman-proxy\n"}

# What a reader would put in place of an example's values, as patterns. {root} is the test's own.
STAND_INS = {
    r"\b0\.0\.0\.0:7410": "127.0.0.1:0",
    r"\bperch\.example\.com:7410": "$(address)",
    r"(?<![\w/])/(srv|opt)/": r"{root}/\1/",
    r"\bsudo systemctl restart perch": "perch stop",
    r"\bsudo (-iu perch )?": "",
    r"\bcancel ID\b": 'cancel "$(perch run --detach -- sleep 600)"',
    r"\bID\b": "$session",
    r"\bREF\b(\.\.\.)?": "$artifact",
    r'\["npx", .*\]': '["perch-fake-source", "{root}/result", "{root}/calls"]',
    # This source is optional, so the session runs without it.
    r'url = "https://mcp\.context7\.com/mcp"': 'command = ["false"]',
    # A free port, which the provider prints once it listens.
    r"(perch-fake-provider .*) --port 8099(.*) &": r"exec 3< <(\1\2); read -r provider <&3",
    r"http://127\.0\.0\.1:8099": "$provider",
    # canary/ runs the whole check, which takes ten seconds.
    r"perch canary check --junit": "perch canary check --only lifecycle --path direct --junit",
    # Three rounds give no verdict, which is exit code 1.
    r"(perch canary bench [^#\n]*)": r"\1 || test $? = 1 ",
}
PRELUDE = """
address() {
  perch status --json | python3 -c 'import json; print(json.loads(input())["api"]["address"])'
}
"""
TASKS = """
model = "claude-haiku-4-5"
budget_usd = 50
max_repeats = 3
[arms.terse]
style = "ultra"
[tasks.one]
prompt = "Fix it"
"""


class Block(NamedTuple):
    page: str
    language: str
    text: str

    def is_named_by(self, page, start):
        return self.page == page and self.text.startswith(start)

    @property
    def is_excused(self):
        return any(self.is_named_by(*entry) for entry in NOT_RUN)

    @property
    def runs(self):
        return self.language == "sh" and not self.is_excused

    def __str__(self):
        return f"{self.page}: {self.text.splitlines()[0]}"


def text_of(page):
    return PAGES[page].read_text()


def prose_of(path):
    return FENCE.sub("", path.read_text())


BLOCKS = [
    Block(page, language, re.sub(rf"(?m)^{indent}", "", text))
    for page in PAGES
    for indent, language, text in FENCE.findall(text_of(page))
]
TOML_BLOCKS = [block for block in BLOCKS if block.language == "toml"]


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def make_repository(directory, env):
    write(directory / "task.md", "Fix the failing test\n")
    write(directory / "tasks.toml", TASKS)
    git = "git -c user.name=Reader -c user.email=reader@example.com"
    commands = f"{git} init -q && {git} add . && {git} commit -qm Start"
    subprocess.run(commands, shell=True, check=True, cwd=directory, env=env)


def tables_of(table, name=""):
    """A parsed config in the form that `Perch.configure` takes."""
    keys = {}
    for key, value in table.items():
        if isinstance(value, dict):
            yield from tables_of(value, f"{name}.{key}".lstrip("."))
        else:
            keys[key] = value
    if keys:
        yield name, keys


class Reader:
    """Types blocks into a shell that keeps its variables and directory. Any failure is fatal."""

    def __init__(self, perch):
        self.perch = perch
        root = perch.root
        self.env = {
            **perch.env,
            "PATH": f"{root}/bin:{BIN}:{os.environ['PATH']}",
            "PWD": str(root / "user/my-project"),
            "BROWSER": "true",
        }
        perch.env["PATH"] = self.env["PATH"]
        for directory in ("user/my-project", "srv/repos/shop"):
            make_repository(root / directory, self.env)
        build_log = "seq 1300; echo 'main.c:7: undefined reference to limit'"
        write(root / "bin/make", f"#!/bin/sh\n{build_log}\n", 0o755)
        # So that a block with a home of its own never finds a real agent.
        for agent in AGENTS:
            (root / "bin" / agent).symlink_to(FAKE_AGENT)
        for name in ("headroom/bin/headroom", "caveman/caveman-proxy", "caveman/caveman-mcp"):
            write(root / "opt" / name, f'#!/bin/sh\nexec {BIN}/perch-fake-proxy "$@"\n', 0o755)
        write(root / "result", '{"content": []}\n')

    def adapted(self, text):
        for pattern, stand_in in STAND_INS.items():
            text = re.sub(pattern, stand_in.replace("{root}", str(self.perch.root)), text)
        return text

    def configure(self, block):
        self.perch.configure(dict(tables_of(tomllib.loads(self.adapted(block.text)))))

    def type(self, block):
        if re.search(r"\bjq ", block.text) and not shutil.which("jq"):
            pytest.skip("blocked: jq is not installed")
        if re.search(r"\b(ID|REF)\b", block.text) and "session" not in self.env:
            session = self.perch.sh("echo stored")
            self.env |= {"session": session["id"], "artifact": session["stdout"]["ref"]}
        saved, output = self.perch.root / "variables", self.perch.root / "output"
        # `-e` does not see the failure of `a` in a last line `a && b`.
        commands = f"{PRELUDE}{self.adapted(block.text)}test $? = 0\nenv -0 > {saved}"
        # A file, since a program that the block leaves running would hold a pipe open.
        with output.open("w") as file:
            result = subprocess.run(
                ["bash", "-aeu", "-o", "pipefail", "-c", commands],
                cwd=self.env["PWD"],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                timeout=DEADLINE,
            )
        assert result.returncode == 0, f"{block}\n{output.read_text(errors='replace')}"
        self.env = dict(entry.split("=", 1) for entry in saved.read_text().split("\0")[:-1])

    def follow(self, page):
        if page in FOLLOWS:
            self.follow(FOLLOWS[page])
        if page in FIRST:
            self.type(Block(page, "sh", FIRST[page]))
        for block in BLOCKS:
            if block.page == page and block.runs:
                self.type(block)
            elif block.page == page and block.language == "toml" and page in CONFIGURED:
                self.configure(block)

    def close(self):
        """Ends the daemons of the homes that blocks made with mktemp."""
        for home in self.perch.root.glob("tmp/tmp.*/"):
            Perch(self.perch.root, home).close()


@pytest.fixture
def reader(perch):
    instance = Reader(perch)
    yield instance
    instance.close()


@pytest.mark.parametrize("page", sorted({b.page for b in BLOCKS if b.runs} - {*FOLLOWS.values()}))
def test_the_shell_blocks_run(reader, page):
    reader.follow(page)


@pytest.mark.parametrize("text", ["false | cat\ntrue\n", "false && true\n", "perch show nothing\n"])
def test_a_block_that_fails_is_noticed(reader, text):
    with pytest.raises(AssertionError):
        reader.type(Block("example", "sh", text))


def test_every_block_is_run_or_has_a_reason():
    known = {"sh", "toml", *DISPLAYED}
    assert [str(b) for b in BLOCKS if b.language not in known and not b.is_excused] == []
    assert [str(b) for b in BLOCKS if not b.language and re.match(r"(sudo )?perch ", b.text)] == []
    assert sum(text_of(page).count("```") for page in PAGES) == 2 * len(BLOCKS)
    for page, start in NOT_RUN:
        named = [block for block in BLOCKS if block.is_named_by(page, start)]
        assert len(named) == 1 or (named and not start), (page, start)


def test_every_stand_in_is_used():
    typed = [block.text for block in BLOCKS if block.runs or block.page in CONFIGURED]
    assert [p for p in STAND_INS if not any(re.search(p, text) for text in typed)] == []


def test_the_json_blocks_parse():
    assert all(json.loads(block.text) for block in BLOCKS if block.language == "json")


def load_scenarios(perch, text):
    [build] = [table for table in tomllib.loads(text)["scenarios"].values() if "file" in table]
    write(perch.work / build["file"], "\n".join(build["facts"]))
    write(perch.work / "own.toml", text)
    perch.ok("canary", "check", "--only", "corpus", "--path", "direct", "--corpus", "own.toml")


def load_tasks(perch, text):
    shop = perch.root / "user/src/shop"
    make_repository(shop, perch.env)
    for task in tomllib.loads(text)["tasks"].values():
        subprocess.run(["git", "tag", task["commit"]], check=True, cwd=shop, env=perch.env)
    write(perch.work / "prompts/export.md", "Fix the export\n")
    write(perch.work / "tasks.toml", text)
    # The bench has read the whole file by the time that it looks for the arm's proxy.
    assert "paths.caveman" in perch.error("canary", "bench", "tasks.toml")


def load_config(perch, text):
    write(perch.home / "config.toml", text.replace('"…"', f'"{"0" * 64}"'))
    perch.ok("reload")


@pytest.mark.parametrize("block", TOML_BLOCKS, ids=lambda block: block.page)
def test_perch_loads_the_toml_blocks(perch, block):
    tables = tomllib.loads(block.text)
    load = load_scenarios if "scenarios" in tables else load_config
    (load_tasks if "tasks" in tables else load)(perch, block.text)


@functools.cache
def help_of(*command):
    """The subcommands, and for each flag whether it takes a value."""
    text = subprocess.check_output([BIN / "perch", *command, "--help"], text=True)
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    flags = {
        name: bool(value)
        for names, value in re.findall(r"^  (-[-\w,]+)\S*( \S)?", text, re.MULTILINE)
        for name in names.split(",")
    }
    return re.findall(r"^  (\S+)", listed, re.MULTILINE), flags


def unknown_words(words):
    """The commands and flags among the arguments of a `perch` that it does not have."""
    command = []
    words = itertools.takewhile(lambda word: word not in ("--", "…"), words)
    for word in words:
        subcommands, flags = help_of(*command)
        if re.match(r"--?[A-Za-z]", word) and " " not in word:
            name = word.partition("=")[0] if word[1] == "-" else word[:2]
            if name not in flags:
                yield word
            elif flags[name] and name == word:
                next(words, None)
        elif word in subcommands:
            command.append(word)
        elif subcommands:
            yield word
            return


def faults_in(text):
    """Looks at each `perch` in shell text that is followed by a word, up to the command's end."""
    # After these words, "perch" is the name of a user, a title, a server or a deployment's part.
    start = r"(?<![\w./-])(?<!-[un] )(?<!-iu )(?<!--title )(?<!exec )(?<!add )"
    start += r"(?<!statefulset )perch +(?=[-a-z])"
    rest = r"""(?=((?:"[^"\n]*"|'[^'\n]*'|[^"'\n|;&<>()\]#])*))"""
    for arguments in re.findall(start + rest, text.replace("\\\n", " ")):
        for word in unknown_words(shlex.split(arguments)):
            yield f"{word} in perch {arguments.strip()}"


def test_every_command_and_flag_exists():
    texts = [(b.page, re.sub(r" # .*", "", b.text)) for b in BLOCKS if b.language == "sh"]
    texts += [(b.page, b.text) for b in BLOCKS if b.text.startswith("$ ")]
    for page, path in PAGES.items():
        texts += [(page, span) for span in re.findall(r"`([^`]+)`", prose_of(path))]
    assert [f"{page}: {fault}" for page, text in texts for fault in faults_in(text)] == []


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("sudo perch tokens ls", "tokens"),
        ("perch --json token list", "list"),
        ('id=$(perch run "a; b" \\\n  --detached)', "--detached"),
        ("perch ls | perch grep -Z x", "-Z"),
    ],
)
def test_an_unknown_command_or_flag_is_noticed(text, word):
    assert [fault.split()[0] for fault in faults_in(text)] == [word]


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(path):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(path)):
        file, _, anchor = link.partition("#")
        yield (path.parent / file).resolve() if file else path, anchor


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page}: {target}#{anchor}"
        for page, path in PAGES.items()
        for target, anchor in links_of(path)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\.md\)", text_of("README"), re.MULTILINE)
    assert sorted([*listed, "README"]) == sorted(PAGES)


def test_the_references_name_every_rpc_command_and_flag_of_run():
    def missing(page, names):
        return [name for name in names if not re.search(rf"[` ]{name}[` ]", text_of(page))]

    commands = help_of()[0]
    subcommands = [name for command in commands for name in help_of(command)[0]]
    flags = {flag for flag in help_of("run")[1] if flag.startswith("--")} - {"--version"}
    assert missing("api", METHODS) == []
    assert missing("cli", [*commands, *subcommands, *flags]) == []
