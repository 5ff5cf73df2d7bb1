"""Each check of scripts/honesty.py can fail, on a small tree of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts/honesty.py"
KEYS = "| Key | Default | Meaning |\n| --- | --- | --- |\n"
TREE = {
    "policy/config.h": "struct PoolConfig {\n  int size = 1;\n};\n"
    "struct Config {\n  PoolConfig pool;\n};\n",
    "policy/config.cc": 'void Read(ConfigTable& t) { t.Table("pool"); t.Count("size", p.size); }',
    "supervisor/pool.cc": "int Size() { return config.pool.size; }",
    "tests/pool_test.cc": "int size = config.pool.size;",
    "docs/config.md": KEYS + "| `pool.NAME.size` | 1 | How many |\n",
}


@pytest.fixture
def faults(tmp_path):
    def check(changes):
        for name, text in {**TREE, **changes}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        done = subprocess.run(
            [sys.executable, SCRIPT, tmp_path], capture_output=True, text=True, check=False
        )
        assert done.returncode == bool(done.stderr)
        return done.stderr

    return check


@pytest.mark.parametrize(
    "use",
    ["", "// config.pool.size", 'Log("pool.size");', "config.pool.size = 2;", "pool.size();"],
)
def test_a_field_that_is_only_parsed_tested_or_mentioned_fails(faults, use):
    changes = {"supervisor/pool.cc": use, "base/file.cc": "int n = file.size;"}
    assert "nothing reads PoolConfig::size" in faults(changes)


def test_a_header_that_cannot_be_read_is_no_pass(faults):
    assert "no config struct" in faults({"policy/config.h": ""})


def test_a_documented_key_that_the_parser_lacks_fails(faults):
    doc = KEYS + "| `pool.size`, `.depth` | 1 | How many |\n"
    assert faults({"docs/config.md": doc}) == "docs/config.md:3: no parser knows the key .depth\n"


@pytest.mark.parametrize(
    "claim",
    [
        "It saves 65% of tokens.",
        "Replies are 12.5 percent\nshorter (measured).",
        "Measured on logs.\n\nIt cuts output by 12.5%.",
        "Measured on logs.\n\n## Next\n\n| Proxy | Bytes |\n| - | - |\n| One | −29% |",
        "| Proxy | Saving |\n| - | - |\n| One | 29% |",
    ],
)
@pytest.mark.parametrize("name", ["README.md", "docs/guide/more.md"])
def test_a_saving_without_a_method_fails(faults, tmp_path, name, claim):
    (tmp_path / "docs").mkdir()
    assert "needs its method" in faults({name: claim})


@pytest.mark.parametrize(
    "text",
    [
        "It was 9% cheaper, measured by a canary over 400 pairs.",
        "Measured on 20 logs.\n\n| Proxy | Bytes |\n| - | - |\n| One | −29% |",
        "It warns at 90% of the quota.",
    ],
)
def test_a_method_or_another_kind_of_percentage_passes(faults, text):
    assert faults({"README.md": text}) == ""
