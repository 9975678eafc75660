"""Draw pictures of shapes with dialogs about them, train a small model on those, and talk to it. No network is used."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import BertConfig, BertTokenizer, pipeline

from ..common.files import write_json
from ..data.builder import load_visdial
from ..data.rounds import Round, Rounds
from ..data.scenes import GRID, write_scenes
from ..ranking.metrics import RankedRound, visdial_metrics
from ..ranking.ranks import ranks_from_scores
from . import train

_TRAINING_SCENES, _UNSEEN_SCENES = 6000, 200
_LABELS = {
    "mrr": "MRR",
    "exact_match": "written answers exactly right",
    "mrr_shuffled_images": "MRR with the pictures shuffled",
    "mrr_no_history": "MRR with the history removed",
}
_SIZES = {
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "intermediate_size": 192,
    "initializer_range": 0.1,  # BERT's 0.02 leaves so narrow a model's attention flat for thousands of steps.
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert demo", description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("demo"), metavar="DIR")
    parser.add_argument("--max_steps", type=int, default=2000, help="fewer are quicker and learn less")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str:
    folder: Path = args.output_dir
    data = folder / "scenes"
    if folder.exists() and any(folder.iterdir()) and not (data / "train.jsonl").exists():
        raise ValueError(f"{folder} holds files that are not the demo's. Choose another --output_dir.")
    write_scenes(data / "train.jsonl", range(_TRAINING_SCENES))
    write_scenes(data / "unseen.jsonl", range(_TRAINING_SCENES, _TRAINING_SCENES + _UNSEEN_SCENES))
    _write_bert(data / "bert", data / "train.jsonl")

    flags = {
        "stage": "joint",
        "model": data / "bert",
        "dialogs": data / "train.jsonl",
        "output_dir": folder,
        "extractor": f"patches,grid={GRID}",
        "ranking_attention": "seq2seq",
        "num_wrong_options": 7,
        "learning_rate": 8e-4,
        "dropout": 0,
        "max_steps": args.max_steps,
        "logging_steps": 200,
        "save_strategy": "no",
    }
    train.run(
        train.parse(
            [f"--{name}={value}" for name, value in flags.items()] + ["--from_scratch", "--overwrite_output_dir"]
        )
    )

    pipe = pipeline("visual-dialog", model=str(folder))
    rounds = list(Rounds(load_visdial(data / "unseen.jsonl")))
    metrics = _measure(pipe, rounds)
    write_json(folder / "metrics.json", metrics, indent=2)
    return "\n".join(
        [
            f"On {len(rounds)} rounds about {_UNSEEN_SCENES} unseen pictures:",
            *(f"  {label:32}{metrics[name]:.3f}" for name, label in _LABELS.items()),
            f"\nA conversation about {rounds[0].image}:",
            *_conversation(pipe, [round for round in rounds if round.image == rounds[0].image]),
            "\nTo load the model:",
            f'  import vdbert_hf, transformers; pipe = transformers.pipeline("visual-dialog", model={str(folder)!r})',
        ]
    )


def _write_bert(folder: Path, dialogs: Path) -> None:
    """The sizes and vocabulary of a very small BERT."""
    texts = (f"{r.caption} {r.question} {r.answer}" for r in Rounds(load_visdial(dialogs).select(range(200))))
    words = sorted({word for text in texts for word in re.findall(r"\w+", text)})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", *words]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    BertConfig(vocab_size=len(tokens), max_position_embeddings=128, **_SIZES).save_pretrained(folder)


def _request(round: Round) -> dict[str, Any]:
    return {"image": round.image, "caption": round.caption, "history": round.history, "question": round.question}


def _measure(pipe: Any, rounds: list[Round]) -> dict[str, float]:
    def mrr(variants: list[Round]) -> float:
        results = pipe([_request(round) | {"candidates": round.options} for round in variants])
        scores = ([answer["score"] for answer in sorted(answers, key=lambda a: a["index"])] for answers in results)
        ranked = [RankedRound(ranks_from_scores(row), r.gt_index) for row, r in zip(scores, variants, strict=True)]
        return visdial_metrics(ranked)["mrr"]

    written = pipe([_request(round) for round in rounds])
    others = rounds[len(rounds) // 2 :] + rounds[: len(rounds) // 2]
    return {
        "mrr": mrr(rounds),
        "exact_match": sum(a[0]["answer"] == r.answer for a, r in zip(written, rounds, strict=True)) / len(rounds),
        "mrr_shuffled_images": mrr([replace(r, image=other.image) for r, other in zip(rounds, others, strict=True)]),
        "mrr_no_history": mrr([replace(round, history=[]) for round in rounds]),
    }


def _conversation(pipe: Any, rounds: list[Round]) -> list[str]:
    lines = []
    history: list[tuple[str, str]] = []
    for round in rounds:
        request = _request(round) | {"history": history}
        ranked = ", ".join(f"{a['answer']} {a['score']:.2f}" for a in pipe(request, candidates=round.options, top_k=3))
        written = pipe(request)[0]["answer"]
        lines += [f"  {round.question}?", f"    written: {written}    (true: {round.answer})", f"    ranked:  {ranked}"]
        history = [*history, (round.question, written)]
    return lines
