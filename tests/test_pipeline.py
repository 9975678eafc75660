import math

import pytest
import torch
from datasets import Dataset
from PIL import Image
from transformers import pipeline

from . import tiny
from .definition import Definition

ROUND = {"question": "is it big", "caption": "a cat", "history": [("what", "a dog")]}
CANDIDATES = ["yes", "no", "can't see", "no"]


def build(bert, **fields):
    model, processor = tiny.load(bert, **fields)
    return pipeline("visual-dialog", model=model, processor=processor, device="cpu")


@pytest.fixture(scope="module")
def pipe(bert):
    return build(bert)


def assert_same(answers, expected):
    assert answers == [answer | {"score": pytest.approx(answer["score"], rel=1e-3)} for answer in expected]


@pytest.mark.parametrize("scoring", ["nsp", "likelihood"])
def test_ranking(pipe, scoring):
    inputs = pipe.processor(regions=tiny.regions(3), options=CANDIDATES, **ROUND)
    scores = Definition(pipe.model, inputs).scores(scoring).softmax(0).tolist()
    order = sorted(range(4), key=lambda index: -scores[index])
    answers = pipe(image=tiny.regions(3), candidates=CANDIDATES, top_k=3, scoring=scoring, **ROUND)
    assert_same(answers, [{"answer": CANDIDATES[index], "score": scores[index], "index": index} for index in order[:3]])


@pytest.mark.parametrize("settings", [{}, {"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True}])
def test_written_answers_hold_no_structure_and_score_their_probability(bert, settings):
    pipe = build(bert)
    tokenizer = pipe.processor.tokenizer
    with torch.no_grad():
        bias = pipe.model.get_output_embeddings().bias
        bias[tokenizer.structural_ids()] += 6
        bias[tokenizer.convert_tokens_to_ids(list("?'[]"))] -= 30
    torch.manual_seed(0)
    requests = [{"question": word} for word in tiny.WORDS[:5]]
    for request, answers in zip(requests, pipe(requests, **settings), strict=True):
        assert len(answers) == settings.get("num_return_sequences", 1)
        for answer in answers:
            assert {*answer["answer"].split(" ")} <= {*tiny.WORDS, "sep"}
            likelihood = Definition(pipe.model, pipe.processor(options=[answer["answer"]], **request)).scores(
                "likelihood"
            )
            assert math.log(answer["score"]) == pytest.approx(likelihood.item(), abs=1e-3)


def test_lists_datasets_and_generators_run_in_batches(pipe):
    requests = [
        {"question": word, "candidates": None if n in (2, 3) else tiny.WORDS[:n]}
        for n, word in enumerate(tiny.WORDS[:7], 1)
    ]
    expected = [pipe(request, max_new_tokens=3) for request in requests]
    for inputs in (requests, Dataset.from_list(requests), iter(requests)):
        for answers, alone in zip(pipe(inputs, batch_size=3, max_new_tokens=3), expected, strict=True):
            assert_same(answers, alone)
    sizes = []
    with pipe.model.register_forward_hook(lambda _, __, output: sizes.append(len(output.logits))):
        pipe(requests[3:], batch_size=3)
    assert sizes == [3, 1]
    assert pipe([]) == []


def test_a_saved_pipeline_loads_by_its_folder(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    again = pipeline("visual-dialog", model=str(tmp_path), device="cpu")
    assert_same(again(candidates=CANDIDATES, **ROUND), pipe(candidates=CANDIDATES, **ROUND))


@pytest.mark.parametrize(
    ("fields", "arguments", "cause"),
    [
        ({}, {"candidates": []}, "1 to 100,000 options"),
        ({}, {"question": None}, "question must be a string"),
        ({}, {"candidate": ["yes"]}, "takes no candidate"),
        ({}, {"candidates": ["yes"], "scoring": "best"}, "scoring must be one of"),
        ({}, {"image": Image.new("RGB", (4, 4))}, "does not record an extractor"),
        ({"region_feature_size": 9}, {"image": tiny.regions(2)}, "reads 9 features"),
        ({"region_feature_size": None}, {"image": tiny.regions(2)}, "text-only"),
        ({"stages": ["joint"]}, {}, "trained with pictures"),
        ({"stages": ["dense"]}, {"image": tiny.regions(2)}, "never learnt to write"),
        ({"stages": ["generative"]}, {"image": tiny.regions(2), "candidates": ["a"], "scoring": "nsp"}, "never learnt"),
    ],
)
def test_refusals_name_their_cause(bert, fields, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        build(bert, **fields)(**{"question": "what"} | arguments)
