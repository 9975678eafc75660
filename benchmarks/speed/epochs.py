"""What an epoch of VisDial v1.0 costs under each recipe, from a short run of `vdbert train` on real rounds."""

import json
from pathlib import Path

import yaml

from vdbert_hf.data.rounds import Round

from . import made_up
from .bench import Bench, Table, command, forget_precision

_RECIPES = Path(__file__).parents[2] / "examples/recipes"
_ROUNDS_AN_EPOCH, _DENSE_ROUNDS_AN_EPOCH = 10 * made_up.TRAIN["dialogs"], 2000
_STEPS, _DENSE_STEPS = 100, 5
_COPIES = 5  # Of the dialogs, so that a run ends within its first epoch.


def hours(bench: Bench) -> Table:
    """A run's time includes starting the loader's workers, and leaves out loading the files and saving."""
    files = _write_files(bench)
    yield ["Recipe", "dtype", "Rounds a second", "Hours an epoch"]
    for path in [*sorted(_RECIPES.glob("paper_v1.0/*")), *sorted(_RECIPES.glob("fast_gpu/*"))]:
        recipe = yaml.safe_load(path.read_text())
        is_dense = recipe["stage"] == "dense"
        recipe |= files | {"save_strategy": "no", "disable_tqdm": True, "use_cpu": bench.use_cpu}
        recipe["ranking_attention"] = "seq2seq" if path.parent.name == "fast_gpu" else "bidirectional"
        recipe.pop("dense", None)
        for bf16 in sorted({recipe.get("bf16", False), True}):
            _train(bench, recipe | {"bf16": bf16, "max_steps": 2})
            rate = _train(bench, recipe | {"bf16": bf16, "max_steps": _DENSE_STEPS if is_dense else _STEPS})
            epoch = (_DENSE_ROUNDS_AN_EPOCH if is_dense else _ROUNDS_AN_EPOCH) / rate / 3600
            yield [f"`{path.relative_to(_RECIPES)}`", "bfloat16" if bf16 else "float32", f"{rate:.0f}", f"{epoch:.2g}"]


def _train(bench: Bench, recipe: dict) -> float:
    path = bench.folder / "recipe.yaml"
    path.write_text(yaml.safe_dump(recipe))
    forget_precision()
    printed = command("train", "--config", path, "--output_dir", bench.folder / "run", "--overwrite_output_dir")
    return json.loads(printed.splitlines()[-1])["train_samples_per_second"]


def _write_files(bench: Bench) -> dict[str, str]:
    dialogs: list[list[Round]] = []
    for round in bench.rounds:
        if round.round_id == 1:
            dialogs.append([])
        dialogs[-1].append(round)
    records = [_record(image_id, rounds) for image_id, rounds in enumerate(dialogs * _COPIES)]
    path = bench.folder / "dialogs.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    store = made_up.store(bench.folder / "regions.h5", list(range(len(records))))
    return {"model": bench.args.bert, "dialogs": str(path), "regions": str(store)}


def _record(image_id: int, rounds: list[Round]) -> dict:
    return {"image_id": image_id, "caption": rounds[0].caption, "dialog": [made_up.turn(round) for round in rounds]}
