"""The accelerator's path. The meta device has no values, so whatever would wait for a device fails on it."""

import pytest
import torch
from transformers import DynamicCache

from .. import tiny


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
@pytest.mark.parametrize("scoring", ["nsp", "likelihood_mean"])
def test_scoring_and_its_gradients_never_read_from_the_device(bert, attention, scoring):
    model, processor = tiny.load(bert, attention, max_tokens_per_pass=20)
    inputs = tiny.encode(processor, [tiny.request(seed, options=5) for seed in range(4)])
    labels = torch.full((4, inputs["input_ids"].shape[1] + inputs["option_ids"].shape[2]), -100)
    labels[:, inputs["input_ids"].shape[1]] = 20
    inputs.update(answer_ids=inputs["option_ids"][:, 0], mlm_labels=labels)
    output = model.to("meta")(**tiny.already_read(inputs, "meta"), scoring=scoring)
    sum(values.sum() for values in output.values()).backward()
    assert output.logits.shape == (4, 5)
    assert model.bert.embeddings.regions.features.weight.grad.is_meta


@torch.no_grad()
def test_a_decoding_step_never_reads_from_the_device(bert):
    model, processor = tiny.load(bert)
    inputs = tiny.encode(processor, [tiny.request(seed, options=0) for seed in range(4)])
    cache = DynamicCache()
    tokens = model.to("meta")(**tiny.already_read(inputs, "meta"), cache=cache).logits.argmax(-1)
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, 1), value=1).to("meta")
    step = model(tokens, mask, region_mask=inputs["region_mask"].to("meta"), cache=cache)
    assert step.logits.shape == (4, 1, model.config.vocab_size)
    assert cache.get_seq_length() == mask.shape[1]


@torch.no_grad()
def test_weights_may_be_offloaded(bert, tmp_path):
    model, processor = tiny.load(bert)
    model.save_pretrained(tmp_path)
    offloaded = model.from_pretrained(tmp_path, device_map={"bert": "disk", "cls": "disk"}, offload_folder=tmp_path)
    inputs = tiny.encode(processor, [tiny.request(seed) for seed in range(4)])
    torch.testing.assert_close(offloaded(**inputs).logits, model(**inputs).logits)
