import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import (
    AutoModel,
    AutoModelForPreTraining,
    AutoProcessor,
    AutoTokenizer,
    BertForPreTraining,
    BertModel,
    GPT2Config,
)

from vdbert_hf import VDBertForVisualDialog, VDBertModel, VDBertProcessor, VDBertTokenizer

from .. import tiny
from ..definition import Definition


def test_auto_classes_reload_everything(bert, tmp_path):
    model, _ = tiny.load(bert, "seq2seq")
    processor = VDBertProcessor.from_bert(bert, history="last", max_answer_tokens=2, extractor={"name": "patches"})
    model.save_pretrained(tmp_path)
    processor.save_pretrained(str(tmp_path))

    again, processor_again = AutoModelForPreTraining.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    assert processor_again.to_dict() == processor.to_dict()
    assert isinstance(AutoTokenizer.from_pretrained(tmp_path), VDBertTokenizer)
    assert again.get_output_embeddings().weight is again.get_input_embeddings().weight
    request = tiny.request(2)
    for scoring in ("nsp", "likelihood"):
        expected = model(**processor(**request), scoring=scoring).logits
        assert_close(again(**processor_again(**request), scoring=scoring).logits, expected)
    bare = AutoModel.from_pretrained(tmp_path)
    assert isinstance(bare, VDBertModel)
    assert_close(bare.state_dict(), model.bert.state_dict())


def test_from_bert_is_that_bert_on_text(bert):
    model, processor = tiny.load(bert)
    inputs = processor("what is it", options=["a cat"])
    ids = torch.cat([inputs["input_ids"], inputs["option_ids"][0]], dim=1)
    segments = (torch.arange(ids.shape[1]) > 1).long()[None]
    stock = BertForPreTraining.from_pretrained(bert)(ids, token_type_ids=segments)
    is_next, is_not = stock.seq_relationship_logits[0]
    assert_close(model(**inputs).logits[0, 0], is_next - is_not, atol=1e-5, rtol=1e-5)
    states = model.bert(**inputs).last_hidden_state
    assert_close(model.cls.predictions(states), stock.prediction_logits, atol=1e-4, rtol=1e-4)


def test_new_weights_depend_on_the_seed_alone(tmp_path):
    headless = tiny.write_bert(tmp_path, architecture=BertModel)
    first, again, other = (tiny.load(headless, seed=seed)[0].state_dict() for seed in (0, 0, 1))
    assert_close(first, again)
    assert not first["cls.seq_relationship.weight"].equal(other["cls.seq_relationship.weight"])
    assert first["bert.pooler.dense.weight"].equal(other["bert.pooler.dense.weight"])
    assert first["cls.predictions.transform.dense.weight"].equal(torch.eye(16))


def test_a_vocabulary_without_unused_rows_grows(tmp_path):
    tokens = [token for token in tiny.TOKENS if "unused" not in token]
    model, processor = tiny.load(tiny.write_bert(tmp_path, tokens))
    assert {processor.tokenizer.eot_token_id, model.config.pred_token_id} == {len(tokens), len(tokens) + 1}
    words = BertModel.from_pretrained(tmp_path).get_input_embeddings().weight
    assert model.get_input_embeddings().weight[:-2].equal(words)


def test_missing_weights_are_refused(bert, tmp_path):
    with pytest.raises(ValueError, match="from_bert"):
        VDBertForVisualDialog.from_pretrained(bert)
    tiny.load(bert)[0].save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["cls.seq_relationship.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"seq_relationship\.bias"):
        VDBertForVisualDialog.from_pretrained(tmp_path)


def test_other_models_and_bad_fields_are_refused(bert, tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    for name, fields, cause in [
        (tmp_path, {}, "gpt2"),
        (bert, {"rankng_attention": "seq2seq"}, "no field"),
        (bert, {"ranking_attention": "causal"}, "bidirectional, seq2seq"),
        (bert, {"hidden_size": 32}, "from_scratch"),
    ]:
        with pytest.raises(ValueError, match=cause):
            VDBertForVisualDialog.from_bert(str(name), **fields)


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
def test_attentions_and_hidden_states_on_request(bert, attention):
    model, processor = tiny.load(bert, attention)
    inputs = processor("what", regions=tiny.regions(2), options=["a red cat", "no"])
    output = model(**inputs, output_attentions=True, output_hidden_states=True)
    expected = Definition(model, inputs).states(inputs["option_ids"][0, 0].tolist(), attention == "seq2seq")
    assert (len(output.hidden_states), len(output.attentions)) == (3, 2)
    assert_close(output.hidden_states[-1][0], expected, atol=1e-4, rtol=1e-4)
    weights, width = output.attentions[0], inputs["input_ids"].shape[1]
    assert_close(weights.sum(-1), torch.ones(2, 2, width + 4))
    assert not weights[1, ..., width + 2 :].any()
    assert weights[0, :, :width, width:].any() == (attention == "bidirectional")
