import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close
from transformers import EarlyStoppingCallback, pipeline

from vdbert_hf import Rounds, VDBertTrainer, VDBertTrainingArguments, load_visdial
from vdbert_hf.ranking.losses import DENSE_LOSSES
from vdbert_hf.training.examples import Draw

from .. import tiny
from ..definition import Definition

TERMS = {
    "pretrain": {"nsp_loss", "mlm_loss"},
    "discriminative": {"nsp_loss"},
    "generative": {"generation_loss"},
    "joint": {"nsp_loss", "generation_loss"},
    "dense": {"dense_loss"},
}


@pytest.fixture
def make(bert, world, tmp_path):
    return lambda *args, **kwargs: tiny.trainer(bert, world, tmp_path, *args, **kwargs)


def weights(trainer):
    return {name: value.detach().clone() for name, value in trainer.model.named_parameters()}


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
@pytest.mark.parametrize("stage", tiny.STAGES)
def test_each_stage_learns_moves_its_own_weights_and_logs_its_terms(make, stage, attention):
    trainer = make(attention, stage=stage, max_steps=30, logging_steps=10, per_device_train_batch_size=16)
    before = weights(trainer)
    trainer.train()
    first, _, last = trainer.state.log_history[:3]
    assert last["loss"] < first["loss"]
    assert {name for name in first if name.endswith("_loss")} == TERMS[stage]
    assert first["loss"] == pytest.approx(sum(first[name] for name in TERMS[stage]), rel=1e-4)
    assert trainer.model.config.stages == [stage]

    unused = {"generative": ("bert.pooler", "cls.seq_relationship"), "pretrain": (), "joint": ()}
    for name, value in weights(trainer).items():
        if not name.endswith(("key.bias", "seq_relationship.bias")):  # A softmax ignores these.
            assert value.equal(before[name]) == name.startswith(unused.get(stage, "cls.predictions")), name


@pytest.mark.parametrize(
    ("attention", "settings"),
    [
        ("bidirectional", {"stage": "discriminative"}),
        ("seq2seq", {"stage": "joint", "generation_weight": 0.5}),
        ("seq2seq", {"stage": "dense", "dense_temperature": 0.5, "true_answer_weight": 0.3}),
        ("seq2seq", {"stage": "dense", "true_answer_weight": 0.3}),
        ("bidirectional", {"stage": "dense", "true_answer_weight": 0.3}),
    ],
)
def test_the_loss_is_the_papers(make, attention, settings):
    trainer = make(attention, **settings)
    examples = [trainer.train_dataset[Draw(index, 0)] for index in range(4)]
    losses, likelihood, tokens = [], 0, 0
    for round, regions, _, _ in examples:
        inputs = trainer.processing_class(
            round.question, regions=regions, caption=round.caption, history=round.history, options=round.options
        )
        definition = Definition(trainer.model, inputs)
        scores = definition.scores("nsp")
        true_answer = -scores.log_softmax(0)[round.gt_index]
        if settings["stage"] == "discriminative":
            losses.append(binary_cross_entropy_with_logits(scores, torch.tensor([1.0, 0.0])))
        elif settings["stage"] == "dense":
            temperature = settings.get("dense_temperature", 0.2 if attention == "seq2seq" else 1)
            target = (torch.tensor(round.relevance) / temperature).softmax(0)
            losses.append(0.3 * true_answer - target @ scores.log_softmax(0))
        else:
            losses.append(true_answer)
            likelihood, tokens = likelihood + definition.scores("likelihood")[0], tokens + len(round.answer.split()) + 1
    expected = torch.stack(losses).mean() - 0.5 * likelihood / max(tokens, 1)
    assert_close(trainer.compute_loss(trainer.model, trainer.data_collator(examples)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("loss", DENSE_LOSSES)
def test_each_dense_loss_raises_ndcg_on_its_own_labels(make, world, loss):
    trainer = make(stage="dense", dense_loss=loss, max_steps=100, learning_rate=3e-3, per_device_train_batch_size=16)
    dialogs = load_visdial(world / "train.jsonl")
    before = trainer.predict(dialogs).metrics["test_ndcg"]
    trainer.train()
    assert trainer.predict(dialogs).metrics["test_ndcg"] > before + 0.1


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
@pytest.mark.parametrize(
    "variant",
    [
        {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 4},
        {"activation_checkpointing": True},
        {"dataloader_num_workers": 1},
    ],
    ids=lambda variant: list(variant)[-1],
)
def test_ways_of_running_give_the_same_update(make, attention, variant):
    results = []
    for settings in ({}, variant):
        trainer = make(attention, stage="pretrain", optim="sgd", max_steps=5, max_grad_norm=0, **settings)
        trainer.train()
        results.append(weights(trainer))
        assert trainer.model.bert.encoder["layer"][0].gradient_checkpointing == ("activation_checkpointing" in settings)
    assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("stage", tiny.STAGES)
def test_mixed_precision_is_near_float32(make, stage):
    exact, mixed = (make(stage=stage, bf16=bf16).train().training_loss for bf16 in (False, True))
    assert mixed != exact
    assert mixed == pytest.approx(exact, rel=0.05)


def test_predictions_keep_the_order_of_the_input(make, world):
    trainer = make(per_device_eval_batch_size=3)
    dialogs = load_visdial(world / "val.jsonl")
    output = trainer.predict(dialogs)
    pipe = pipeline("visual-dialog", model=trainer.model, processor=trainer.processing_class, device="cpu")
    reciprocal_ranks = []
    for round, scores in zip(Rounds(dialogs), output.predictions, strict=True):
        request = {"question": round.question, "caption": round.caption, "history": round.history}
        answers = pipe(request, image=tiny.regions(3, round.image_id), candidates=round.options)
        assert np.isfinite(scores).sum() == len(answers)
        assert [a["score"] for a in answers] == pytest.approx(
            torch.tensor(scores).softmax(0)[[a["index"] for a in answers]].tolist(), abs=1e-5
        )
        reciprocal_ranks.append(1 / (1 + [a["index"] for a in answers].index(round.gt_index)))
    assert trainer.evaluate()["eval_mrr"] == output.metrics["test_mrr"] == pytest.approx(np.mean(reciprocal_ranks))


@pytest.mark.parametrize(("metric", "best"), [("ndcg", max), ("mean", min), ("loss", min)])
def test_the_best_model_is_loaded_at_the_end(make, metric, best):
    every_step = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 6}
    callbacks = [EarlyStoppingCallback(3)]
    trainer = make(metric_for_best_model=metric, load_best_model_at_end=True, callbacks=callbacks, **every_step)
    trainer.train()
    history = [entry[f"eval_{metric}"] for entry in trainer.state.log_history if "eval_mrr" in entry]
    assert len(set(history)) > 1
    assert trainer.evaluate()[f"eval_{metric}"] == pytest.approx(best(history))


def test_a_lora_adapter_trains_and_reloads(make, bert, world, tmp_path):
    config = LoraConfig(target_modules=["query", "value"], modules_to_save=["seq_relationship", "regions"])
    trainer = make(model=get_peft_model(tiny.load(bert, "seq2seq")[0], config), max_steps=4)
    inputs = trainer.processing_class(**tiny.request(0, options=4) | {"regions": tiny.regions(3)})
    before = trainer.model(**inputs).logits
    trainer.train()
    trainer.save_model(str(tmp_path / "adapter"))
    after = trainer.model.eval()(**inputs).logits
    assert not torch.allclose(before, after, atol=1e-2)
    reloaded = PeftModel.from_pretrained(tiny.load(bert, "seq2seq")[0], tmp_path / "adapter")
    assert_close(reloaded(**inputs).logits, after)
    assert_close(reloaded.merge_and_unload()(**inputs).logits, after, atol=1e-4, rtol=1e-4)


def test_a_new_vocabulary_head_starts_at_the_answers_frequencies(make):
    trainer = make(stage="generative", learning_rate=0.0)
    trainer.train()
    answers = trainer.train_dataset.rounds.answers()
    share = len(answers) / sum(len(answer.split()) + 1 for answer in answers)
    bias = trainer.model.get_output_embeddings().bias
    assert bias.softmax(0)[trainer.model.config.eos_token_id].item() == pytest.approx(share, rel=0.1)


def test_training_dialogs_are_refused_for_evaluation(make, bert, world, tmp_path):
    retyped = tiny.dialog(5)
    retyped["dialog"][0]["question"] = retyped["dialog"][0]["question"].upper() + "?"
    del retyped["dialog"][1:]
    leaky = load_visdial(tiny.write_lines(tmp_path / "leaky.jsonl", [tiny.dialog(9), retyped]))
    with pytest.raises(ValueError, match=r"1 of the evaluation dialogs .* dialog 2 \(image 5\)"):
        make().evaluate(leaky)
    model, processor = tiny.load(bert)
    args = VDBertTrainingArguments(str(tmp_path))
    with pytest.raises(ValueError, match="among the training dialogs"):
        VDBertTrainer(
            model,
            args,
            processing_class=processor,
            train_dataset=load_visdial(world / "train.jsonl"),
            eval_dataset=leaky,
        )
