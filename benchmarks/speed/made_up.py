"""Inputs of VisDial's shape and size, whose values do not change the work."""

import json
from pathlib import Path

import h5py
import numpy as np

from vdbert_hf.data.rounds import Round

TRAIN = {"dialogs": 123_287, "questions": 376_083, "answers": 337_528}
VALIDATION = {"dialogs": 2_064, "questions": 45_238, "answers": 34_822}


def regions() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    shapes = {"features": (36, 2048), "boxes": (36, 4), "classes": (36,), "scores": (36,)}
    return {name: rng.random(shape, dtype=np.float32) for name, shape in shapes.items()}


def store(path: Path, image_ids: list[int]) -> Path:
    picture = regions()
    picture["features"] = picture["features"].astype(np.float16)
    with h5py.File(path, "w") as file:
        file["image_ids"] = image_ids
        for name, array in picture.items():
            file[name] = np.broadcast_to(array, (len(image_ids), *array.shape))
    return path


def turn(round: Round) -> dict:
    """A real round as a plain dialog holds it, with its true answer as the one relevant option."""
    relevance = [float(option == round.answer) for option in round.options]
    return {"question": round.question, "answer": round.answer, "answer_options": round.options, "relevance": relevance}


def texts(count: int, seed: int = 0) -> list[str]:
    words = "yes no it is a the can see not there are two white black man small looks like on some".split()  # noqa: SIM905
    rows = np.random.default_rng(seed).integers(len(words), size=(count, 4)).tolist()
    return [f"{' '.join(words[word] for word in row)} {number}" for number, row in enumerate(rows)]


def official_file(path: Path, dialogs: int, questions: int, answers: int) -> Path:
    """Ten rounds a dialog, and 100 options a round."""
    rng = np.random.default_rng(0)
    tables = json.dumps({"questions": texts(questions), "answers": texts(answers, 1)})
    with path.open("w") as file:
        file.write('{"version": "1.0", "split": "train", "data": ' + tables[:-1] + ', "dialogs": [')
        for image_id in range(dialogs):
            asked, listed = rng.integers(questions, size=10).tolist(), rng.integers(answers, size=(10, 100)).tolist()
            rounds = [
                {"question": question, "answer": options[7], "answer_options": options, "gt_index": 7}
                for question, options in zip(asked, listed, strict=True)
            ]
            dialog = {"image_id": image_id, "caption": "a man on a horse beside a small white house", "dialog": rounds}
            file.write(", " * bool(image_id) + json.dumps(dialog))
        file.write("]}}")
    return path


def labels_and_predictions(folder: Path, dialogs: int) -> list[Path]:
    """A dense file, a predictions file and a submission for an `official_file`."""
    rng = np.random.default_rng(0)
    relevance = rng.choice([0, 0, 0, 0, 0, 0, 0.2, 0.6, 1], size=(dialogs, 100)).tolist()
    labels = [{"image_id": index, "round_id": 3, "gt_relevance": row} for index, row in enumerate(relevance)]
    scores = rng.standard_normal((dialogs * 10, 100), dtype=np.float32)
    rows = enumerate(zip(((-scores).argsort().argsort() + 1).tolist(), scores.tolist(), strict=True))
    records = [{"image_id": i // 10, "round_id": i % 10 + 1, "ranks": r, "scores": s} for i, (r, s) in rows]
    submission = [{name: value for name, value in record.items() if name != "scores"} for record in records]
    files = {"dense.json": labels, "predictions.json": records, "submission.json": submission}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return [folder / name for name in files]
