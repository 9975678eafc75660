import io
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from transformers import pipeline

from vdbert_hf.attention import RoundAttention, round_attention
from vdbert_hf.plots import plot_heads, plot_regions
from vdbert_hf.regions.extractors import Patches


@pytest.fixture(scope="module")
def pipe(talker):
    return pipeline("visual-dialog", model=str(talker))


def test_chat_keeps_the_history_and_extracts_once(vdbert, pipe, talker, monkeypatch):
    picture = talker / "images/0.png"
    first = pipe(image=picture, question="what is it")[0]["answer"]
    calls, requests, extract, call = [], [], Patches.extract, type(pipe).__call__
    monkeypatch.setattr(Patches, "extract", lambda *args: calls.append(1) or extract(*args))
    monkeypatch.setattr(type(pipe), "__call__", lambda p, **r: requests.append([*r["history"]]) or call(p, **r))
    monkeypatch.setattr("sys.stdin", io.StringIO("what is it\n\nis it red\n/new\nwhat is it\n/quit\nbig\n"))
    answers = vdbert("chat", "--model", talker, picture).splitlines()
    assert (len(answers), answers[::2], len(calls)) == (3, [first, first], 1)
    assert requests == [[], [("what is it", first)], []]


def test_attention_is_read_from_the_word_to_the_regions(pipe, talker):
    attention = round_attention(pipe, talker / "images/0.png", "is it red", "it is")
    assert " ".join(attention.tokens[4:]) == "region 4 [SEP] is it red ? [PRED] it is [SEP]"
    np.testing.assert_allclose(attention.weights.sum(-1), 1, rtol=1e-5)
    np.testing.assert_allclose(attention.on_regions("Red", layer=0), attention.weights[0, :, 8, 1:5].mean(0))
    assert len(plot_heads(attention).axes) == 2
    with pytest.raises(ValueError, match="not among the tokens"):
        attention.on_regions("blue")


def test_the_attended_region_is_the_lit_one(talker):
    weights = np.full((1, 1, 5, 5), 0.1)
    weights[..., 2] = 0.6
    attention = RoundAttention(
        ["[CLS]", "a", "b", "[PRED]", "$^$"], weights, np.array([[0, 0, 48, 96], [48, 0, 96, 48]])
    )
    figure = plot_regions(talker / "images/0.png", attention, "$^$")
    figure.savefig(io.BytesIO())
    shade = figure.axes[0].images[1].get_alpha()
    assert shade[64, 192] == 0 < shade[64, 64] < shade[192, 192]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:gradio")
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_answers_and_shows_typed_html_as_text(pipe, talker):
    app = runpy.run_path(str(Path(__file__).parents[1] / "examples/app.py"))["build"](pipe)
    _, url, _ = app.launch(prevent_thread_lock=True, quiet=True)
    typed = '<b id="typed">is</b> **it** <img src=x onerror="document.title=1">'
    try:
        assert url.startswith("http://127.0.0.1:")
        assert not app.analytics_enabled
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.route(lambda address: not address.startswith(url), lambda route: route.abort())
            page.goto(url)
            page.locator("input[type=file]").set_input_files(talker / "images/0.png")
            expect(page.locator("img[src*='0.png']")).to_be_visible(timeout=30_000)
            page.get_by_label("Candidates").fill(f"yes\n{typed}")
            page.get_by_label("Question").fill(typed)
            page.get_by_label("Question").press("Enter")
            expect(page.get_by_test_id("user")).to_have_text(typed, timeout=30_000)
            best = pipe(image=talker / "images/0.png", question=typed, candidates=["yes", typed])[0]["answer"]
            expect(page.get_by_test_id("bot")).to_have_text(best)
            expect(page.get_by_test_id("label")).to_contain_text(typed)
            expect(page.locator("img[src^='data:image/png']")).to_be_visible()
            assert (page.locator("#typed").count(), page.title()) == (0, "VD-BERT")
    finally:
        app.close()
