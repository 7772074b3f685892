"""Runs each page's `python` and `sh` blocks in order. `bash` blocks need more than this machine."""

import ast
import re
import shlex
import shutil

import pytest

import elmo_serving
from elmo_cli.main import build_parser
from elmo_serving.server import Server
from tests.support import DATA, ROOT, STANDARD, run_python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Tiny models stand in for the published ones that examples name.
DOWNLOADS = {"225": STANDARD, "179": DATA / "manylangs" / "words-and-characters" / "model"}


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("elmo-tf ")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = elmo_serving.export(None, tmp_path_factory.mktemp("served")).parent
    running = Server(base, port=0, rest_port=0)
    yield running
    running.stop()


@pytest.fixture
def text(page, request):
    """The page, with the addresses of a running server for those in its examples."""
    text = page.read_text()
    if "localhost:850" not in text:
        return text
    server = request.getfixturevalue("server")
    text = text.replace("localhost:8500", server.address)
    return text.replace("localhost:8501", server.rest_address)


@pytest.mark.usefixtures("keras_as_on_a_gpu")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, text, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for name, model in DOWNLOADS.items():
        shutil.make_archive(name, "zip", shutil.copytree(model, name))
    shutil.copy(DATA / "hub-module" / "module.tar.gz", "elmo-3.tar.gz")
    names = {}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for arguments in commands(block):
            cli(*arguments) if language == "sh" else build_parser().parse_args(arguments)


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.+)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor and target.suffix == ".md":
            assert anchor in anchors(target)


def test_position_cannot_explain_the_demo():
    sentences = map(str.split, (ROOT / "examples" / "bank.txt").read_text().splitlines())
    assert {(tokens.index("bank") + 1, len(tokens)) for tokens in sentences} == {(7, 10)}


def test_the_readme_shows_what_the_demo_prints(cli, tmp_path):
    cli("embed", ROOT / "examples" / "bank.txt", tmp_path / "bank.hdf5", "--top")
    printed = run_python((ROOT / "examples" / "senses.py").read_text(), tmp_path / "bank.hdf5")
    assert printed in (ROOT / "README.md").read_text()


def test_links_to_lines_of_code_show_what_they_name():
    page = ROOT / "docs" / "how-elmo-works.md"
    links = re.findall(r"\[`([\w.]+)`\]\(([^)#]+\.py)#([^)]+)\)", page.read_text())
    assert len(links) > 15
    expected = []
    for name, path, _ in links:
        node = ast.parse((page.parent / path).read_text())
        for part in name.split("."):
            (node,) = (child for child in node.body if getattr(child, "name", "") == part)
        expected.append((name, path, f"L{node.lineno}-L{node.end_lineno}"))
    assert links == expected
