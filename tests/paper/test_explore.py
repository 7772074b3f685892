"""The page in Chromium, against the command itself."""

import contextlib
import http.client
import json
import math
import shutil
import signal
import subprocess
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

import elmo_tf
from elmo_paper.analysis import normalised
from elmo_paper.analysis.corpus import Corpus
from elmo_paper.analysis.neighbours import nearest_uses
from elmo_paper.explore import concordance
from elmo_paper.explore.answers import MAX_CHARACTERS, Explorer
from elmo_paper.explore.server import PageServer
from tests.support import COMMAND, STANDARD

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

MARKUP = "<img/src=x/onerror=alert(1)>"
CORPUS = [f"{MARKUP} {'the ' * (n % 4)}bank {'rose ' * (n // 4)}." for n in range(12)]
TEXT = "the bank rose .\n\nthe river bank sank ."


@contextlib.contextmanager
def serving(explorer):
    with PageServer(0) as server:
        server.explorer = explorer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def model(scoring_model):
    return elmo_tf.load(scoring_model, engine="onnx")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    (path := tmp_path_factory.mktemp("explore") / "corpus.txt").write_text("\n".join(CORPUS))
    return path


@pytest.fixture(scope="module")
def server(model):
    with serving(Explorer(model, "tiny")) as server:
        yield server


@contextlib.contextmanager
def opened(url):
    """A page that must raise nothing, and ask nothing of any other address."""
    if not shutil.which("chromium"):
        pytest.skip("It needs chromium on the PATH.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked.url))
        page.goto(url)
        yield page
        assert not faults


def test_the_page(model, scoring_model, corpus):
    command = [*COMMAND, "explore", corpus, "--model", scoring_model, "--engine", "onnx"]
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            with opened(process.stdout.readline().split()[1]) as page:
                check_what_is_shown(page, model)
                check_awkward_text(page)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def check_what_is_shown(page, model):
    expect(page.locator("#likeness > li")).to_have_count(2)  # The example, with no click.
    page.get_by_label("Type sentences").fill(TEXT)
    expect(page.locator(".token .word")).to_have_text(TEXT.split())
    first, _, second = TEXT.splitlines()
    surprisal = [nats for s in model.score([first, second]) for nats in s.surprisal.flat]
    expect(page.locator(".token .bits")).to_have_text([f"{s / math.log(2):.1f}" for s in surprisal])
    expect(page.locator(".token .unknown")).to_have_text(["sank"])
    expect(page.locator("#legend .bits")).to_have_text(["0", "5", "10", "15", "20+"] * 2)

    for key in ["Tab"] * 7 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#chosen")).to_have_text("the river bank sank .")
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    for direction in "forward", "backward", "both":
        words = [word for word, _ in model.substitutes(second, 2, 6, direction)]
        expect(page.locator(f"#substitutes .{direction} .word")).to_have_text(words)
    one, other = map(normalised, model.embed([first, second], "all"))
    cosines = [f"{cosine:.2f}" for cosine in (one[:, 1] * other[:, 2]).sum(-1)]
    expect(page.locator("#likeness .excerpt, #likeness .figure")).to_have_text([first, *cosines])

    sentences = [[token.text for token in tokens] for tokens in model.tokenize(CORPUS)]
    for layer in 2, 1:
        nearest = nearest_uses(model, second.split(), 2, sentences, layer=layer)
        expect(page.locator("#nearest b")).to_have_text([f"{u['cosine']:.2f}" for u in nearest])
        page.get_by_label("Compare in").select_option("1")
    expect(page.locator("#nearest .note").first).to_contain_text("· corpus.txt:")
    expect(page.locator("#map path")).to_have_count(len(CORPUS))
    expect(page.locator("#groups li")).to_have_count(2)
    page.locator("#map .rank").last.hover()
    expect(page.locator("#pointed")).to_contain_text(MARKUP)


def check_awkward_text(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.fill("#text", f"bank 🙂 {MARKUP} bank {'long' * 12} .")
    expect(page.locator("#chosen")).to_contain_text(MARKUP)
    expect(page.locator("#groups")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_role("button", name="🙂").click()
    expect(page.locator("#found")).to_contain_text("“🙂” is in 0 sentences")
    expect(page.locator("#no-uses")).to_be_visible()
    page.fill("#text", "a" * (MAX_CHARACTERS + 1))
    expect(page.get_by_role("alert")).to_contain_text("more than the limit")
    expect(page.locator(".token")).to_have_count(0)
    expect(page.locator("#study")).to_be_hidden()


def test_a_model_without_a_softmax_says_what_it_cannot_show():
    explorer = Explorer(elmo_tf.load(STANDARD, engine="onnx"), "standard")
    with serving(explorer) as server, opened(server.url) as page:
        expect(page.locator("#likeness > li")).to_have_count(2)
        expect(page.get_by_text("cannot show surprisal or substitutes")).to_be_visible()
        expect(page.get_by_text("has no softmax")).to_be_visible()
        expect(page.get_by_text("name a corpus")).to_be_visible()
        expect(page.locator(".bits:visible, #substitutes:visible")).to_have_count(0)


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/", None, {"Host": "localhost:9000"}, 200, "<title>"),
        ("/", None, {"Host": "localhost.example.com"}, 403, "only its own page"),
        ("/about", {}, {"Host": "example.com"}, 403, "only its own page"),
        ("/about", {}, {"Origin": "http://example.com"}, 403, "only its own page"),
        ("/../server.py", None, {}, 404, "The page is at"),
        ("/_split", {"text": "a"}, {}, 404, "The questions are"),
        ("/sentences", {"text": "🙂 " * (MAX_CHARACTERS // 2)}, {}, 200, "forward"),
        ("/sentences", {"text": "a" * (MAX_CHARACTERS + 1)}, {}, 400, "5,000 characters"),
        ("/sentences", {}, {"Content-Length": "999999999"}, 413, "5,000 characters"),
        ("/sentences", {"text": " \n"}, {}, 200, "[]"),
        ("/sentences", {"text": "\ud800"}, {}, 400, "cannot be read"),
        ("/sentences", {"text": 1}, {}, 400, "valid string"),
        ("/sentences", [], {}, 400, "cannot be read"),
        ("/word", {"text": "a", "sentence": 0, "position": 1}, {}, 400, "has no word"),
        ("/corpus", {"text": "a", "sentence": 0, "position": 0, "layer": 1}, {}, 400, "no corpus"),
    ],
)
def test_requests(server, path, body, headers, status, message):
    with contextlib.closing(http.client.HTTPConnection(*server.server_address)) as connection:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, content, headers)
        reply = connection.getresponse()
        assert reply.status == status and message in reply.read().decode()
    assert server.server_address[0] == "127.0.0.1"


def test_a_large_corpus_is_cut_and_sampled_and_says_so(model, corpus, monkeypatch):
    monkeypatch.setattr(concordance, "MAX_TOKENS", 25)
    monkeypatch.setattr(concordance, "SAMPLE", 3)
    with pytest.warns(elmo_tf.ElmoWarning, match="first 27 tokens"):
        explorer = Explorer(model, "tiny", concordance.Concordance(Corpus(corpus), model))
    assert explorer.about()["corpus"]["is_whole"] is False
    found = explorer.corpus("Bank", 0, 0, -1)
    assert (found["sentences"], len(found["uses"]), found["senses"]) == (6, 3, None)


def test_mistakes(cli, server):
    assert "--port 0" in cli.fails("explore", "--port", server.server_port)
    assert "Cannot read none" in cli.fails("explore", "none")
    assert "no effect" in cli.fails("explore", "--split-sentences")
