"""Does a model see real photos? It learns to answer "what is in the picture?" with the caption, from regions alone.

    python benchmarks/photos.py PHOTOS RUNS --extractor grid

PHOTOS holds images/, and train.jsonl and val.jsonl with a caption for each photo. A held-out photo is ranked among its
own caption and 99 others, and again with the photos shuffled.
"""

import argparse
import json
import random
import time
from pathlib import Path

from ablations import RECIPE, vdbert


def write_dialogs(source: Path, target: Path, options: int | None, shuffled: bool = False) -> Path:
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    captions, rng = sorted({row["caption"] for row in rows}), random.Random(0)
    pictures = rows[1:] + rows[:1] if shuffled else rows
    with target.open("w") as file:
        for row, picture in zip(rows, pictures, strict=True):
            wrong = [caption for caption in captions if caption != row["caption"]]
            listed = [row["caption"], *rng.sample(wrong, options - 1 if options else len(wrong))]
            rng.shuffle(listed)
            turn = {"question": "what is in the picture?", "answer": row["caption"], "answer_options": listed}
            print(json.dumps({"image_id": picture["image_id"], "dialog": [turn]}), file=file)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--extractor", default="grid")
    args, training_flags = parser.parse_known_args()
    args.runs.mkdir(parents=True, exist_ok=True)

    if not (store := args.runs / "regions.h5").exists():
        start = time.perf_counter()
        vdbert("extract", args.photos / "images", "--output", store, "--extractor", args.extractor)
        count = len(list((args.photos / "images").iterdir()))
        print(f"{count / (time.perf_counter() - start):.1f} pictures a second, loading included")

    train = write_dialogs(args.photos / "train.jsonl", args.runs / "train.jsonl", options=None)
    model = args.runs / "model"
    settings = ["--max_steps", 400, "--per_device_train_batch_size", 16, "--num_wrong_options", 7]
    settings += ["--learning_rate", 1.5e-4, *training_flags]
    vdbert("train", "--config", RECIPE, "--dialogs", train, "--regions", store, "--output_dir", model, *settings)
    for name in ("val", "shuffled"):
        dialogs = write_dialogs(args.photos / "val.jsonl", args.runs / f"{name}.jsonl", 100, shuffled=name != "val")
        files = ["--dialogs", dialogs, "--regions", store, "--output", args.runs / f"{name}.json"]
        vdbert("predict", "--model", model, *files, "--dtype", "bfloat16")
        vdbert("evaluate", args.runs / f"{name}.json", "--dialogs", dialogs)


if __name__ == "__main__":
    main()
