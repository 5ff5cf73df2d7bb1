"""Installs the package with pip into fresh environments. `./dev test-real` fetches the wheels."""

import os
import shutil
import sys
import tomllib
import zipfile

import pytest
from manual_test import PAGES, blocks_of
from support import PACKAGE, REPOSITORY, commit_all, run

pytestmark = pytest.mark.skipif(
    "PERCH_TEST_WHEELS" not in os.environ, reason="blocked: run ./dev test-real"
)
EXAMPLE_URL = "https://git.example.com/perch.git"


@pytest.fixture(scope="module")
def variables():
    """An environment in which nothing but an installed package can be imported."""
    kept = {name: os.environ[name] for name in ("PATH", "PERCH_BIN")}
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": os.environ["PERCH_TEST_WHEELS"]}
    return {**kept, **offline, "PIP_NO_CACHE_DIR": "1", "PIP_CONFIG_FILE": os.devnull}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with the work tree's files, committed or not."""
    root = tmp_path_factory.mktemp("checkout")
    for part in ("proto", "clients/python"):
        ignored = shutil.ignore_patterns("__pycache__", ".*_cache", "dist")
        shutil.copytree(REPOSITORY / part, root / part, ignore=ignored)
    commit_all(root)
    return root


@pytest.fixture(scope="module")
def built(checkout, variables, tmp_path_factory):
    output = tmp_path_factory.mktemp("dist")
    hatchling = [os.environ["PERCH_TEST_BUILD_PYTHON"], "-m", "hatchling", "build", "-d", output]
    run(*hatchling, cwd=checkout / "clients/python", env=variables)
    return {"wheel": next(output.glob("*.whl")), "sdist": next(output.glob("*.tar.gz"))}


def pins(age):
    return os.environ[f"PERCH_TEST_{age.upper()}"].split()


def test_the_wheel_has_types_for_every_module_and_leaves_the_namespace_open(built):
    names = set(zipfile.ZipFile(built["wheel"]).namelist())

    for proto in (REPOSITORY / "proto/perch/v1").glob("*.proto"):
        kinds = ["pb2", "pb2_grpc"] if "\nservice " in proto.read_text() else ["pb2"]
        assert {f"perch/v1/{proto.stem}_{k}.{e}" for k in kinds for e in ("py", "pyi")} <= names
    assert {"perch/v1/py.typed", "perch_client/py.typed"} <= names
    assert "perch/__init__.py" not in names


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest grpcio has no wheel for it")
def test_the_oldest_versions_that_are_tested_are_the_declared_ones():
    declared = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["dependencies"]

    assert {bounds.split(",")[0].replace(">=", "==") for bounds in declared} <= set(pins("oldest"))


@pytest.mark.parametrize(
    ("source", "age"),
    [("git", "oldest"), ("git", "newest"), ("wheel", "oldest"), ("sdist", "newest")],
)
def test_an_installed_package_works(checkout, built, variables, tmp_path, source, age):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = f"{os.environ['PERCH_TEST_BUILD_PYTHON']} -m pip --python {python}"
    if source == "git":
        (command,) = {
            line
            for page in PAGES.values()
            for _, block in blocks_of(page)
            for line in block.splitlines()
            if line.startswith("pip ")
        }
        arguments = command.removeprefix("pip ").replace(EXAMPLE_URL, checkout.as_uri())
    else:
        arguments = f"install {built[source]}"

    run("sh", "-c", f"{pip} {arguments} --no-compile {' '.join(pins(age))}", env=variables)

    # The hermetic suite has the oldest versions, from Debian.
    whole = (source, age) == ("git", "newest")
    tests = [] if whole else ["-k", "readme or two_restarts"]
    cache = {"PYTHONPYCACHEPREFIX": str(tmp_path / "cache")}
    assert " passed" in run(
        python, "-m", "pytest", "-q", *tests, cwd=PACKAGE, env=variables | cache
    )
