import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdbert_hf import VDBertProcessor

from .. import tiny

ROUND = {"question": "is it big", "caption": "a cat", "history": [("what", "a dog"), ("is it red", "no")]}
texts = st.lists(st.sampled_from(tiny.WORDS), min_size=1, max_size=5).map(" ".join)


@pytest.fixture(scope="module")
def tokenizer(bert):
    return VDBertProcessor.from_bert(bert).tokenizer


def spell(processor, ids):
    return " ".join(processor.tokenizer.convert_ids_to_tokens(ids))


def context(processor, **arguments):
    return spell(processor, processor(**arguments)["input_ids"][0])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "a cat [EOT] what ? a dog [EOT] is it red ? no [EOT] is it big ? [PRED]"),
        ({"history": "last"}, "is it red ? no [EOT] is it big ? [PRED]"),
        ({"history": "none"}, "is it big ? [PRED]"),
        ({"max_context_length": 20}, "a cat [EOT] is it red ? no [EOT] is it big ? [PRED]"),
        ({"max_context_length": 11}, "a [EOT] is it big ? [PRED]"),
        (
            {"max_caption_tokens": 1, "max_past_answer_tokens": 1, "max_past_round_tokens": 3},
            "a [EOT] what ? a [EOT] is it no [EOT] is it big ? [PRED]",
        ),
    ],
)
def test_layout(tokenizer, settings, expected):
    processor = VDBertProcessor(tokenizer, **settings)
    assert context(processor, regions=tiny.regions(2), **ROUND) == f"[CLS] [UNK] [UNK] [SEP] {expected}"
    assert bool(processor.cuts) == any(name.startswith("max") for name in settings)


def test_last_keeps_the_caption_in_round_one(tokenizer):
    processor = VDBertProcessor(tokenizer, history="last")
    assert context(processor, question="what", caption="a cat") == "[CLS] [SEP] a cat [EOT] what ? [PRED]"


@given(st.lists(st.tuples(texts, texts), max_size=8), texts, st.integers(9, 60), st.lists(texts, min_size=1))
def test_a_context_keeps_the_newest_rounds_that_fit_whatever_its_options(tokenizer, history, question, limit, options):
    spelt = [f"{asked} ? {answer} [EOT]" for asked, answer in history]
    layouts = (" ".join(["[CLS] [SEP]", *spelt[n:], question, "? [PRED]"]) for n in range(len(history) + 1))
    expected = next(layout for layout in layouts if len(layout.split()) <= limit)
    processor = VDBertProcessor(tokenizer, max_context_length=limit)
    assert context(processor, question=question, history=history, options=options) == expected


@pytest.mark.parametrize("lower_case", [True, False])
def test_typed_special_tokens_stay_text(tokenizer, lower_case):
    processor = VDBertProcessor(tokenizer, lower_case=lower_case)
    inputs = processor("is it [SEP]", caption="[PRED] [EOT]", options=["[PAD] [MASK]"])
    assert spell(processor, inputs["input_ids"][0]) == "[CLS] [SEP] [ [UNK] ] [ [UNK] ] [EOT] is it [ sep ] ? [PRED]"
    assert spell(processor, inputs["option_ids"][0, 0]) == "[ [UNK] ] [ [UNK] ] [SEP]"


@pytest.mark.parametrize("typed", ["Is it BIG", "is it big?", " is it  big ? \n"])
def test_capitals_and_a_typed_question_mark_change_nothing(tokenizer, typed):
    assert context(VDBertProcessor(tokenizer), question=typed) == "[CLS] [SEP] is it big ? [PRED]"


def test_a_cut_option_keeps_its_end(tokenizer):
    processor = VDBertProcessor(tokenizer, max_answer_tokens=2)
    assert spell(processor, processor("what", options=["a big red cat"])["option_ids"][0, 0]) == "a big [SEP]"
    assert processor.cuts == {"option": 1}


def test_geometry(tokenizer):
    boxes = [[10, 20, 110, 70], [150, 0, 200, 100]]
    regions = {"features": np.ones((2, 3)), "boxes": boxes, "classes": [800, 0], "scores": [0.25, 1]}
    geometry = VDBertProcessor(tokenizer)("what", regions=regions)["region_geometry"][0, 0]
    assert geometry.tolist() == pytest.approx([0.05, 0.2, 0.55, 0.7, 0.25, 0.5, 0.25], abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"options": []}, "1 to 100,000 options"),
        ({"options": "yes"}, "a list of options"),
        ({"options": [None]}, "must be strings"),
        ({"history": ["what", "no"]}, "pairs"),
        ({"caption": "a " * 20_000}, "20,000 characters"),
        ({"question": "a " * 500}, "do not fit"),
        ({"question": ["a", "a"], "caption": "a cat"}, "list of that length"),
        ({"regions": {"features": np.ones((2, 3))}}, "lack boxes and classes and scores"),
        ({"regions": tiny.regions(2) | {"scores": [1.0]}}, "scores must have the shape"),
        ({"regions": tiny.regions(1) | {"features": [[np.nan]]}}, "finite"),
    ],
)
def test_bad_input_names_its_cause(tokenizer, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        VDBertProcessor(tokenizer)(**{"question": "what"} | arguments)


def test_decoding_closes_apostrophes(tokenizer):
    assert tokenizer.decode_answer(tokenizer("can't see it").input_ids) == "can't see it"
