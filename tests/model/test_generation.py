import pytest
import torch
from torch.testing import assert_close
from transformers import TextIteratorStreamer

from .. import tiny
from ..definition import Definition

REQUESTS = [tiny.request(seed, options=0) for seed in range(6)]


@pytest.fixture(scope="module")
def loaded(bert):
    return tiny.load(bert)


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
def test_a_padded_batch_equals_the_plain_append_mask_loop(bert, use_cache, implementation):
    model, processor = tiny.load(bert, attn_implementation=implementation)
    inputs = tiny.encode(processor, REQUESTS)
    output = model.generate(
        **inputs, max_new_tokens=6, use_cache=use_cache, return_dict_in_generate=True, output_logits=True
    )
    for row, request in enumerate(REQUESTS):
        definition = Definition(model, processor(**request))
        answer = definition.greedy(6)
        assert output.sequences[row, inputs["input_ids"].shape[1] :][: len(answer)].tolist() == answer
        for step in range(len(answer)):
            expected = definition.next_token(answer[:step])
            assert_close(output.logits[step][row].log_softmax(-1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 3, "num_return_sequences": 2},
        {"do_sample": True, "num_return_sequences": 3},
        {"do_sample": True, "num_beams": 2},
        {"no_repeat_ngram_size": 2},
    ],
)
def test_the_cache_changes_nothing(loaded, settings):
    model, processor = loaded
    results = []
    for use_cache in (True, False):
        torch.manual_seed(0)
        results.append(
            model.generate(**tiny.encode(processor, REQUESTS), max_new_tokens=6, use_cache=use_cache, **settings)
        )
    assert results[0].equal(results[1])


def test_padding_does_not_change_a_beam(loaded):
    model, processor = loaded
    inputs = tiny.encode(processor, REQUESTS)
    together = model.generate(**inputs, max_new_tokens=5, num_beams=3)[:, inputs["input_ids"].shape[1] :]
    for row, request in zip(together, REQUESTS, strict=True):
        one = processor(**request)
        alone = model.generate(**one, max_new_tokens=5, num_beams=3)[0, one["input_ids"].shape[1] :]
        assert row[: len(alone)].equal(alone)


def test_a_streamer_gets_the_answer(loaded):
    model, processor = loaded
    inputs = processor(**REQUESTS[0])
    streamer = TextIteratorStreamer(processor.tokenizer, skip_prompt=True)
    answer = model.generate(**inputs, max_new_tokens=4, streamer=streamer)[0, inputs["input_ids"].shape[1] :]
    assert "".join(streamer) == processor.tokenizer.decode(answer)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prefill_chunk_size": 2}, "prefill_chunk_size"),
        ({"cache_implementation": "static"}, "dynamic"),
        ({"prompt_lookup_num_tokens": 2}, "only supports"),
        ({"guidance_scale": 2.0}, "guidance_scale"),
        ({"option_ids": torch.ones(1, 1, 1, dtype=torch.long)}, "options"),
    ],
)
def test_modes_that_would_be_wrong_are_refused(loaded, settings, cause):
    model, processor = loaded
    with pytest.raises(ValueError, match=cause):
        model.generate(**processor("what"), max_new_tokens=3, **settings)


def test_bare_token_ids_are_refused(loaded):
    model, processor = loaded
    with pytest.raises(ValueError, match="VDBertProcessor"):
        model.generate(processor.tokenizer("what", return_tensors="pt").input_ids, max_new_tokens=2)
