"""Run every stage with batches of 4 rounds in all, however many processes there are, and save what came of it."""

import sys
from itertools import product
from pathlib import Path

import torch

from vdbert_hf import load_visdial

from .. import tiny


def run_stages(bert, world, folder, **batching):
    results = {}
    for stage, attention in product(tiny.STAGES, tiny.ATTENTIONS):
        settings = {"seq2seq_share": 0.3, "true_answer_weight": 0.5, "num_dense_options": 5, "logging_steps": 1}
        epochs = {"max_steps": -1, "num_train_epochs": 2, "per_device_eval_batch_size": 2}
        trainer = tiny.trainer(
            bert, world, folder, attention, stage=stage, optim="sgd", max_grad_norm=0, **settings | epochs | batching
        )
        trainer.train()
        output = trainer.predict(load_visdial(world / "train.jsonl"))
        results[f"{stage} {attention}"] = {
            "weights": trainer.model.state_dict(),
            "losses": [{k: v for k, v in log.items() if "loss" in k} for log in trainer.state.log_history],
            "scores": torch.tensor(output.predictions),
            "metrics": {name: output.metrics[f"test_{name}"] for name in ("mrr", "mean", "ndcg", "loss")},
        }
    return trainer.args, results


if __name__ == "__main__":
    bert, world, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    args, results = run_stages(
        bert, world, folder, per_device_train_batch_size=1, gradient_accumulation_steps=2, activation_checkpointing=True
    )
    torch.save((args.world_size, results), folder / f"{args.process_index}.pt")
    torch.distributed.destroy_process_group()
