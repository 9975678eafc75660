"""The comparisons of docs/results.md, on real dialogs without pictures.

    python benchmarks/ablations.py DATA RUNS [PART ...]

DATA holds train.jsonl, val.json and val_dense.json. Every `vdbert` command is printed as it runs. Finished work in RUNS
is kept, so parts can run side by side, one to a core. `table` prints the results.
"""

import argparse
import json
import shlex
import tempfile
from pathlib import Path

import numpy as np

from vdbert_hf import Rounds, cli, load_visdial
from vdbert_hf.ranking.metrics import interval, per_round
from vdbert_hf.ranking.predictions import read_predictions
from vdbert_hf.results import match_labels

RECIPE = Path(__file__).parents[1] / "examples/recipes/cpu_text_only.yaml"
SECONDS, FOLDS, EPOCHS = 150, 3, 3
SHORT = "--per_device_train_batch_size 16 --learning_rate 1.5e-4 --warmup_steps 0.1"
SHORT_RUNS = {
    "seq2seq": "",
    "bidirectional": "--ranking_attention bidirectional --num_wrong_options 1",
    "history_all": "--max_context_length 448",
    "history_last": "--history last",
    "history_none": "--history none",
}
DENSE_RUNS = {
    "listnet": "",
    "listmle": "--dense_loss listmle",
    "approx_ndcg": "--dense_loss approx_ndcg",
    "pointwise": "--dense_loss pointwise",
    "listnet_temperature_1": "--dense_temperature 1",
    "listnet_true_answer": "--true_answer_weight 0.5",
}
GENERATIVE = "--stage generative --history last"
SCORINGS = ("likelihood", "likelihood_without_end", "likelihood_mean")
ENSEMBLES = {
    "by_epoch": ([f"epoch_{epoch + 1}" for epoch in range(EPOCHS)], "softmax"),
    "by_history": (["history_all", "history_last", "history_none"], "softmax"),
    "by_history_rank": (["history_all", "history_last", "history_none"], "rank"),
    "by_loss": (list(DENSE_RUNS)[:4], "softmax"),
    "two_step": (["recipe", "listnet"], "two_step"),
}
# Each comparison's rows; the first is what the others are paired with.
COMPARISONS = [
    ["seq2seq", "bidirectional", "pretrained"],
    ["history_all", "history_last", "history_none", "by_history", "by_history_rank"],
    [f"epoch_{EPOCHS}", "by_epoch"],
    list(SCORINGS),
    ["recipe", *DENSE_RUNS, "by_loss", "two_step"],
]


def vdbert(*words: object) -> None:
    print("vdbert", shlex.join(map(str, words)), flush=True)
    if cli.main([str(word) for word in words]):
        raise SystemExit(1)


class Experiments:
    def __init__(self, data: Path, runs: Path) -> None:
        self.data, self.runs, self.val = data, runs, data / "val.json"
        runs.mkdir(parents=True, exist_ok=True)

    def train(self, folder: Path, flags: str) -> dict[str, float]:
        if not (folder / "config.json").exists():
            base = ["--config", RECIPE, "--dialogs", self.data / "train.jsonl", "--output_dir", folder]
            vdbert("train", *base, *shlex.split(flags))
        return json.loads((folder / "run.json").read_text())["metrics"]

    def train_for(self, seconds: float, folder: Path, flags: str) -> None:
        """Train for as many steps as a trial says will take `seconds`."""
        if not (folder / "config.json").exists():
            flags = f"{SHORT} --save_strategy no {flags}"
            with tempfile.TemporaryDirectory() as trial:
                self.train(Path(trial, "warm"), f"{flags} --max_steps 1")
                rate = self.train(Path(trial, "timed"), f"{flags} --max_steps 30")["train_steps_per_second"]
            self.train(folder, f"{flags} --max_steps {round(seconds * rate)}")

    def predict(self, name: str, model: Path, *flags: str, dialogs: Path | None = None) -> Path:
        if not (output := self.runs / f"{name}.json").exists():
            files = ["--dialogs", dialogs or self.val, "--output", output]
            vdbert("predict", "--model", model, *files, "--dtype", "bfloat16", *flags)
        return output

    def short(self, name: str) -> None:
        self.train_for(SECONDS, self.runs / name, SHORT_RUNS[name])
        self.predict(name, self.runs / name)

    def pretrained(self) -> None:
        self.train_for(SECONDS / 2, self.runs / "pretrain", "--stage pretrain")
        self.train_for(SECONDS / 2, self.runs / "pretrained", f"--model '{self.runs}/pretrain'")
        self.predict("pretrained", self.runs / "pretrained")

    def epochs(self) -> None:
        subset, folder = self.runs / "subset.jsonl", self.runs / "epochs"
        subset.write_text("\n".join((self.data / "train.jsonl").read_text().splitlines()[:160]))
        flags = f"--num_train_epochs {EPOCHS} --max_steps -1 --save_strategy epoch --save_total_limit {EPOCHS}"
        self.train(folder, f"--dialogs '{subset}' {SHORT} {flags}")
        checkpoints = sorted(folder.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
        for epoch, checkpoint in enumerate(checkpoints, 1):
            self.predict(f"epoch_{epoch}", checkpoint)

    def generative(self) -> None:
        self.train(self.runs / "generative", GENERATIVE)
        for scoring in SCORINGS:
            self.predict(scoring, self.runs / "generative", "--scoring", scoring)

    def recipe(self) -> None:
        self.train(self.runs / "recipe", "")
        self.predict("recipe", self.runs / "recipe")

    def dense(self, name: str) -> None:
        """Fine-tune the recipe's model on the dense rounds of all folds but one, and predict that one's dialogs."""
        val, labels = json.loads(self.val.read_text()), json.loads((self.data / "val_dense.json").read_text())
        held_out = []
        for fold in range(FOLDS):
            folder = self.runs / name / str(fold)
            folder.mkdir(parents=True, exist_ok=True)
            unseen = {dialog["image_id"] for dialog in val["data"]["dialogs"][fold::FOLDS]}
            for part, is_unseen in (("train", False), ("unseen", True)):
                dialogs = [dialog for dialog in val["data"]["dialogs"] if (dialog["image_id"] in unseen) == is_unseen]
                (folder / f"{part}.json").write_text(json.dumps({"data": val["data"] | {"dialogs": dialogs}}))
            (folder / "dense.json").write_text(json.dumps([x for x in labels if x["image_id"] not in unseen]))
            files = f"--model '{self.runs}/recipe' --dialogs '{folder}/train.json' --dense '{folder}/dense.json'"
            steps = "--per_device_train_batch_size 4 --max_steps -1 --num_train_epochs 2 --learning_rate 1e-4"
            self.train(folder, f"--stage dense {files} {steps} --save_strategy no {DENSE_RUNS[name]}")
            held_out += json.loads(self.predict(f"{name}/{fold}", folder, dialogs=folder / "unseen.json").read_text())
        (self.runs / f"{name}.json").write_text(json.dumps(held_out))

    def table(self) -> None:
        for name, (members, method) in ENSEMBLES.items():
            files = [self.runs / f"{member}.json" for member in members]
            vdbert("ensemble", *files, "--method", method, "--output", self.runs / f"{name}.json")
        rounds = Rounds(load_visdial(self.val, self.data / "val_dense.json"))
        print("\n| Run | Training | MRR | Difference | NDCG | Difference |\n" + "| --- " * 6 + "|")
        for names in COMPARISONS:
            matched = [match_labels(read_predictions(self.runs / f"{name}.json"), rounds) for name in names]
            dialogs, values = [round.dialog for round in matched[0]], [per_round(rows) for rows in matched]
            for name, own in zip(names, values, strict=True):
                cells = [name, self._training(name)]
                for metric in ("mrr", "ndcg"):
                    difference = own[metric] - values[0][metric]
                    cells += [
                        _cell(own[metric], dialogs, ""),
                        "" if own is values[0] else _cell(difference, dialogs, "+"),
                    ]
                print("| " + " | ".join(cells) + " |")

    def _training(self, name: str) -> str:
        records = [json.loads(path.read_text()) for path in (self.runs / name).glob("**/run.json")]
        return " + ".join(f"{record['metrics']['train_runtime']:.0f} s" for record in records)


def _cell(values: np.ndarray, dialogs: list, sign: str) -> str:
    low, high = interval(values, dialogs)
    return f"{np.nanmean(values):{sign}.3f} ({low:{sign}.3f}, {high:{sign}.3f})"


def main() -> None:
    parts = ["recipe", *SHORT_RUNS, "pretrained", "epochs", "generative", *DENSE_RUNS, "table"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of: {' '.join(parts)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    experiments = Experiments(args.data, args.runs)
    for part in args.parts or parts:
        if part in SHORT_RUNS:
            experiments.short(part)
        elif part in DENSE_RUNS:
            experiments.dense(part)
        else:
            getattr(experiments, part)()


if __name__ == "__main__":
    main()
