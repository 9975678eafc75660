"""Whole training steps: forward, backward, clipping and AdamW, with BERT's dropout."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import BertForPreTraining

from vdbert_hf import VDBertTrainer, VDBertTrainingArguments, load_visdial
from vdbert_hf.data.rounds import Round
from vdbert_hf.training.memory import reusing_freed_memory

from . import made_up
from .bench import DTYPES, Bench, Table, forget_precision, interleave, median, seconds, speed_up

_ROUNDS_A_STEP = {"cpu": 8, "cuda": 32}
_DENSE_ROUNDS_A_STEP = {"cpu": 1, "cuda": 4}
_ORIGINAL_LENGTH = 251
_MIDDLE_ROUND = 5  # A longer context takes over 20 GB in a bidirectional step on 100 options.


def steps(bench: Bench) -> Table:
    """The baseline is stock `BertForPreTraining` on a right and a wrong answer a round, padded as the original pads."""
    yield ["Step", "dtype", "Baseline's rounds a second", "Rounds a second", "Speed-up", "Collating"]
    size = _ROUNDS_A_STEP[bench.device]
    rounds = bench.sample(size * bench.args.repeats)
    for dtype in DTYPES:
        stock = _stock_step(bench.args.bert, dtype, bench.device)
        ours = {stage: Steps(bench, rounds, stage, "bidirectional", dtype) for stage in ("pretrain", "discriminative")}

        def jobs(indices: range, stock: Callable = stock, ours: dict = ours) -> dict:
            return {"stock": partial(stock, len(indices))} | {name: partial(s, indices) for name, s in ours.items()}

        trials = (jobs(range(start, start + size)) for start in range(0, len(rounds), size))
        with reusing_freed_memory():  # As in `VDBertTrainer.train`, and for the baseline too.
            times = interleave(trials, jobs(range(1)))
        for stage, step in ours.items():
            rates = (median(size / value for value in times[name]) for name in ("stock", stage))
            collating = step.collating(range(size), times[stage])
            yield [f"`{stage}`", dtype, *rates, speed_up(times["stock"], times[stage]), collating]


def dense_steps(bench: Bench) -> Table:
    size = _DENSE_ROUNDS_A_STEP[bench.device]
    yield [f"100 options, in steps of {size}", "Bidirectional, seconds", "Seq2seq, seconds", "Speed-up", "Collating"]
    rounds = [round for round in bench.sample(len(bench.rounds)) if round.round_id == _MIDDLE_ROUND]
    rounds = rounds[: size * bench.args.repeats]
    for dtype in DTYPES:
        ours = {
            attention: Steps(bench, rounds, "dense", attention, dtype, num_dense_options=100)
            for attention in ("bidirectional", "seq2seq")
        }
        batches = [range(start, start + size) for start in range(0, len(rounds), size)]
        trials = [{name: partial(step, batch) for name, step in ours.items()} for batch in batches]
        with reusing_freed_memory():
            slow, quick = interleave(trials, {"": trials[0]["seq2seq"]}).values()
        yield [dtype, median(slow), median(quick), speed_up(slow, quick), ours["seq2seq"].collating(batches[0], quick)]


class Steps:
    """Runs the Trainer's own collator, `training_step` and optimizer on chosen rounds."""

    def __init__(self, bench: Bench, rounds: list[Round], stage: Any, attention: str, dtype: str, **settings: Any):
        path = bench.folder / "rounds.jsonl"
        path.write_text("".join(json.dumps(_dialog(index, round)) + "\n" for index, round in enumerate(rounds)))
        forget_precision()
        arguments = VDBertTrainingArguments(
            str(bench.folder), stage=stage, bf16=dtype == "bfloat16", use_cpu=bench.use_cpu, **settings
        )
        self.trainer = trainer = VDBertTrainer(
            bench.model(attention),
            arguments,
            processing_class=bench.processor,
            train_dataset=load_visdial(path),
            regions=made_up.store(bench.folder / f"{stage}{attention}{dtype}.h5", list(range(len(rounds)))),
        )
        self.model, self.optimizer = trainer.accelerator.prepare(trainer.model, trainer.create_optimizer())
        trainer.current_gradient_accumulation_steps = 1
        examples = trainer.train_dataset.rounds
        self.last_rounds = [index for index, round in enumerate(examples) if round.relevance]

    def __call__(self, indices: Any) -> None:
        self.trainer.training_step(self.model, self.collate(indices))
        _update(self.model, self.optimizer)

    def collate(self, indices: Any) -> Any:
        return self.trainer.data_collator([self.trainer.train_dataset[self.last_rounds[index]] for index in indices])

    def collating(self, indices: Any, step_seconds: list[float]) -> str:
        own = float(median(seconds(partial(self.collate, indices)) for _ in range(5)))
        return f"{own / float(median(step_seconds)):.1%} of a step; {len(indices) / own:.0f} rounds a second"


def _dialog(image_id: int, round: Round) -> dict[str, Any]:
    return {"image_id": image_id, "caption": round.caption, "dialog": [*round.history, made_up.turn(round)]}


def _stock_step(name: str, dtype: str, device: str) -> Callable[[int], None]:
    model = BertForPreTraining.from_pretrained(name, attn_implementation="sdpa").to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-5, fused=True)

    def step(rounds: int) -> None:
        with torch.device(device):
            ids = torch.randint(model.config.vocab_size, (2 * rounds, _ORIGINAL_LENGTH))
            mask = (torch.arange(_ORIGINAL_LENGTH) < 111).expand_as(ids)
            labels, is_next = ids.where(mask & (torch.rand(ids.shape) < 0.15), -100), torch.arange(len(ids)) % 2
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = model(ids, mask, labels=labels, next_sentence_label=is_next).loss
        loss.backward()
        _update(model, optimizer)

    return step


def _update(model: torch.nn.Module, optimizer: Any) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    model.zero_grad()
