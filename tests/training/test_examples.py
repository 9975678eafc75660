import pytest
import torch
from datasets import Dataset

from vdbert_hf import Rounds, VDBertProcessor, VDBertTrainingArguments
from vdbert_hf.training.collator import RoundCollator
from vdbert_hf.training.examples import Draw, TrainingExamples

from .. import tiny


def examples_of(turn, seq2seq=False, regions=None, **settings):
    args = VDBertTrainingArguments("unused", **settings)
    dialog = {"image_id": 1, "caption": "a cat", "dialog": [{"question": "what is it"} | turn]}
    return TrainingExamples(Rounds(Dataset.from_list([dialog]), "answered"), regions, args, seq2seq), args


def numbered(relevant):
    relevance = [1.0] * relevant + [0.0] * (100 - relevant)
    return {"answer": "99", "answer_options": [str(n) for n in range(100)], "relevance": relevance}


@pytest.mark.parametrize(("seq2seq", "length"), [(False, 2), (True, 16)])
def test_wrong_options_are_drawn_afresh_each_epoch(seq2seq, length):
    examples, _ = examples_of(numbered(1), seq2seq)
    lists = [examples[Draw(0, epoch)].round.options for epoch in range(10)]
    assert all(options[0] == "99" and len(set(options)) == length for options in lists)
    assert len({options[1] for options in lists}) > 5
    assert examples[Draw(0, 3)].round.options == lists[3]


@pytest.mark.parametrize(("relevant", "seq2seq", "length"), [(5, False, 30), (40, False, 41), (5, True, 100)])
def test_a_dense_list_drops_nothing_relevant(relevant, seq2seq, length):
    examples, _ = examples_of(numbered(relevant), seq2seq, stage="dense", true_answer_weight=1.0)
    round = examples[0].round
    assert (len(set(round.options)), sum(round.relevance), round.options[round.gt_index]) == (length, relevant, "99")
    assert round.relevance == [float(int(option) < relevant) for option in round.options]


@pytest.mark.parametrize("seq2seq", [False, True])
def test_masking_spares_regions_and_does_not_give_the_label_away(bert, seq2seq):
    turn = {"answer": "a big red cat", "answer_options": ["a big red cat", "a big red dog"]}
    examples, args = examples_of(turn, seq2seq, {(None, 1): tiny.regions(2)}, stage="pretrain")
    processor = VDBertProcessor.from_bert(bert)
    batch = RoundCollator(processor, args, seq2seq)([examples[Draw(0, epoch)] for epoch in range(2000)])
    clean = processor("what is it", caption="a cat", regions=tiny.regions(2), options=turn["answer_options"])
    truth = torch.cat([clean["input_ids"][0], clean["option_ids"][0, 0]])
    shown, labels = torch.cat([batch["input_ids"], batch["option_ids"][:, 0]], dim=1), batch["mlm_labels"]
    chosen = labels != -100

    # [CLS] two regions | [SEP] a cat [EOT] what is it ? | [PRED] | a big red cat | [SEP]
    expected = [0] * 3 + [0.15] * 8 + [0] + [0.15] * 4 + [0 if seq2seq else 0.15]
    assert chosen.float().mean(0).tolist() == pytest.approx(expected, abs=0.03)
    assert chosen.any(0).tolist() == [rate > 0 for rate in expected]
    assert (labels.where(chosen, shown) == truth).all()
    right, wrong = (batch["option_ids"][..., :4] == processor.tokenizer.mask_token_id).float().mean((0, 2)).tolist()
    assert (right, wrong) == pytest.approx((0.12, 0.12), abs=0.015)


def test_a_share_of_pretraining_is_seq2seq_with_the_true_answer_alone(bert):
    examples, args = examples_of(numbered(1), stage="pretrain", seq2seq_share=0.25)
    collate = RoundCollator(VDBertProcessor.from_bert(bert), args, seq2seq=False)
    batch = collate([examples[Draw(0, epoch)] for epoch in range(400)])
    assert batch["seq2seq_rounds"].float().mean() == pytest.approx(0.25, abs=0.06)
    assert batch["option_ids"][:, 1].any(1).equal(~batch["seq2seq_rounds"])
