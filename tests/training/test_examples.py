import pytest
import torch
from datasets import Dataset

from vdbert_hf import Rounds, VDBertProcessor, VDBertTrainingArguments
from vdbert_hf.training.collator import RoundCollator
from vdbert_hf.training.examples import Draw, TrainingExamples

from .. import tiny


def examples_of(turn, attention="bidirectional", regions=None, **settings):
    args = VDBertTrainingArguments("unused", **settings)
    dialog = {"image_id": 1, "caption": "a cat", "dialog": [{"question": "what is it"} | turn]}
    return TrainingExamples(Rounds(Dataset.from_list([dialog]), "answered"), regions, args, attention), args


def numbered(relevant):
    relevance = [1.0] * relevant + [0.0] * (100 - relevant)
    return {"answer": "99", "answer_options": [str(n) for n in range(100)], "relevance": relevance}


@pytest.mark.parametrize(("attention", "length"), [("bidirectional", 2), ("seq2seq", 16)])
def test_wrong_options_are_drawn_afresh_each_epoch(attention, length):
    examples, _ = examples_of(numbered(1), attention)
    lists = [examples[Draw(0, epoch)].round.options for epoch in range(10)]
    assert all(options[0] == "99" and len(set(options)) == length for options in lists)
    assert len({options[1] for options in lists}) > 5
    assert examples[Draw(0, 3)].round.options == lists[3]


@pytest.mark.parametrize(
    ("relevant", "attention", "length"), [(5, "bidirectional", 30), (40, "bidirectional", 41), (5, "seq2seq", 100)]
)
def test_a_dense_list_drops_nothing_relevant(relevant, attention, length):
    examples, _ = examples_of(numbered(relevant), attention, stage="dense", true_answer_weight=1.0)
    round = examples[0].round
    assert (len(set(round.options)), sum(round.relevance), round.options[round.gt_index]) == (length, relevant, "99")
    assert round.relevance == [float(int(option) < relevant) for option in round.options]


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
def test_masking_spares_regions_and_does_not_give_the_label_away(bert, attention):
    turn = {"answer": "a big red cat", "answer_options": ["a big red cat", "a big red dog"]}
    examples, args = examples_of(turn, attention, {(None, 1): tiny.regions(2)}, stage="pretrain")
    processor = VDBertProcessor.from_bert(bert)
    batch = RoundCollator(processor, args, attention)([examples[Draw(0, epoch)] for epoch in range(2000)])
    clean = processor("what is it", caption="a cat", regions=tiny.regions(2), options=turn["answer_options"])
    truth = torch.cat([clean["input_ids"][0], clean["option_ids"][0, 0]])
    shown, labels = torch.cat([batch["input_ids"], batch["option_ids"][:, 0]], dim=1), batch["mlm_labels"]
    chosen = labels != -100

    # [CLS] two regions | [SEP] a cat [EOT] what is it ? | [PRED] | a big red cat | [SEP]
    expected = [0] * 3 + [0.15] * 8 + [0] + [0.15] * 4 + [0 if attention == "seq2seq" else 0.15]
    assert chosen.float().mean(0).tolist() == pytest.approx(expected, abs=0.03)
    assert chosen.any(0).tolist() == [rate > 0 for rate in expected]
    assert (labels.where(chosen, shown) == truth).all()
    right, wrong = (batch["option_ids"][..., :4] == processor.tokenizer.mask_token_id).float().mean((0, 2)).tolist()
    assert (right, wrong) == pytest.approx((0.12, 0.12), abs=0.015)


def test_a_share_of_pretraining_is_seq2seq_with_the_true_answer_alone(bert):
    examples, args = examples_of(numbered(1), stage="pretrain", seq2seq_share=0.25)
    collate = RoundCollator(VDBertProcessor.from_bert(bert), args, "bidirectional")
    batch = collate([examples[Draw(0, epoch)] for epoch in range(400)])
    assert batch["seq2seq_rounds"].float().mean() == pytest.approx(0.25, abs=0.06)
    assert batch["option_ids"][:, 1].any(1).equal(~batch["seq2seq_rounds"])
