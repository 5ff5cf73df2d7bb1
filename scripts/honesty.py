"""Fails on a config key that nothing reads, and on a saving that the docs state with no method.

Usage: honesty.py [ROOT]. It reads text, not syntax trees, so it goes by names.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE_FOLDERS = ("artifacts", "base", "executors", "policy", "routing", "supervisor")

COMMENT_OR_STRING = re.compile(
    r"""R"(\w*)\(.*?\)\1"|//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
STRUCT = re.compile(r"^struct (\w+) \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^  ([\w:]+(?:<.*>)?) (\w+)(?:;| =|\{)", re.MULTILINE)
METHOD = re.compile(r"^\S.* (\w+)::(\w+)\(.*\) const \{\n((?:.+\n)*?)\}", re.MULTILINE)

PERCENT = r"\d(?: ?%| ?per ?cent\b)"
SAVING_WORD = (
    r"\b(?:sav(?:e[sd]?|ings?)|cheaper|fewer|less|lower|smaller|shorter|cuts?|reduc\w+|shrinks?"
    r"|compress\w*|drops?)\b"
)
SAVING = re.compile(
    rf"{SAVING_WORD}[^.|]*{PERCENT}|{PERCENT}[^.|]*{SAVING_WORD}|(?<!\w)[−-]\d+ ?%", re.IGNORECASE
)
# "Measured" alone is no method: it has to say how, or on what.
METHOD_PHRASE = re.compile(
    r"\b(?:measured|simulated|counted) (?:by|with|on|over|in|against)\b|\bby simulating\b"
    r"|\bmethod:|\d (?:\w+ )?(?:trials|runs|pairs|tasks)\b|\bran\b[^.]* against\b",
    re.IGNORECASE,
)


def read_sources(root: Path) -> dict[Path, str]:
    return {
        path.relative_to(root): path.read_text(encoding="utf-8")
        for folder in SOURCE_FOLDERS
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in (".h", ".cc")
    }


def is_parser(path: Path, text: str) -> bool:
    return path.suffix == ".cc" and "ConfigTable" in text


def is_config_header(path: Path) -> bool:
    return path.parts[0] == "policy" and (path.name.endswith("config.h") or path.name == "prices.h")


def unread_fields(sources: dict[Path, str]) -> Iterator[str]:
    """A field is read where a source names it, and also its struct or a field that holds that."""
    code = {path: COMMENT_OR_STRING.sub("", text) for path, text in sources.items()}
    fields = [
        (path, struct, kind, name)
        for path in filter(is_config_header, code)
        for struct, body in STRUCT.findall(code[path])
        for kind, name in FIELD.findall(body)
    ]
    if not fields:
        yield "policy: found no config struct to check"
    users = [
        text + code.get(path.with_suffix(".h"), "")
        for path, text in code.items()
        if not is_parser(path, text)
    ]
    methods = [method for text in code.values() for method in METHOD.findall(text)]

    for path, struct, _, name in fields:
        holders = [held for _, _, kind, held in fields if struct in re.findall(r"\w+", kind)]
        owner = re.compile(r"\b(?:{})_?\b".format("|".join([struct, struct.lower(), *holders])))
        uses = [rf"(?:\.|->){name}\b(?!\(| = )"] + [
            rf"(?:\.|->){method}\("
            for of, method, body in methods
            if of == struct and re.search(rf"\b{name}\b", body)
        ]
        use = re.compile("|".join(uses))
        if not any(use.search(text) and owner.search(text) for text in users):
            yield f"{path}: nothing reads {struct}::{name}"


def known_keys(sources: dict[Path, str]) -> set[str]:
    """The names that the parsers spell out, alone or after a prefix such as "mcp_"."""
    names = {
        name
        for path, text in sources.items()
        if is_parser(path, text)
        for name in re.findall(r'"(\w+)"', text)
    }
    return names | {prefix + name for prefix in names if prefix.endswith("_") for name in names}


def unknown_keys(doc: str, known: set[str]) -> Iterator[tuple[int, str]]:
    """Checks the tables whose columns are a key and its default. Capitals are placeholders."""
    in_table = False
    for number, line in enumerate(doc.splitlines(), 1):
        if in_table and line.startswith("|"):
            for key in re.findall(r"`([^`]+)`", line.split("|")[1]):
                is_flag = key.startswith("--")
                if not is_flag and not known.issuperset(re.findall(r"\b[a-z]\w*", key)):
                    yield number, f"no parser knows the key {key}"
        else:
            in_table = bool(re.match(r"\| Key\b[^|]*\| Default \|", line))


def blocks_of(doc: str) -> Iterator[tuple[int, str]]:
    """Each paragraph, heading, table or fenced block, with the number of its first line."""
    for block in re.finditer(r"^```(?s:.*?)^```|^#.*|(?:^.*\S.*\n?)+", doc, re.MULTILINE):
        yield doc.count("\n", 0, block.start()) + 1, block.group()


def is_display(block: str) -> bool:
    return block.startswith(("|", "```"))


def states_saving(block: str) -> bool:
    if block.startswith("|"):
        header = block.splitlines()[0]
        if re.search(SAVING_WORD, header, re.IGNORECASE) and re.search(PERCENT, block):
            return True
    return bool(SAVING.search(re.sub(r"(?<=\d)\.(?=\d)", "", block)))


def unsupported_savings(doc: str) -> Iterator[tuple[int, str]]:
    """The method is in the same paragraph or, for a table or output, in the nearest on a side."""
    blocks = list(blocks_of(doc))
    for at, (number, block) in enumerate(blocks):
        beside = [block]
        if is_display(block):
            for side in (reversed(blocks[:at]), blocks[at + 1 :]):
                beside.append(next((text for _, text in side if not is_display(text)), ""))
        has_method = any(METHOD_PHRASE.search(" ".join(text.split())) for text in beside)
        if states_saving(block) and not has_method:
            yield number, 'a saving in percent needs its method beside it, as in "measured by …"'


def faults_in(root: Path) -> Iterator[str]:
    sources = read_sources(root)
    yield from unread_fields(sources)
    known = known_keys(sources)
    for path in [*root.glob("README.md"), *sorted(root.glob("docs/**/*.md"))]:
        doc = path.read_text(encoding="utf-8-sig")
        for number, fault in [*unknown_keys(doc, known), *unsupported_savings(doc)]:
            yield f"{path.relative_to(root)}:{number}: {fault}"


if __name__ == "__main__":
    faults = list(faults_in(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent))
    sys.exit("\n".join(faults) or 0)
