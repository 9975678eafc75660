"""Small models and made-up data."""

import json
import random

import h5py
import numpy as np
import torch
from transformers import BertConfig, BertForPreTraining, BertTokenizer

from vdbert_hf import VDBertForVisualDialog, VDBertProcessor, VDBertTrainer, VDBertTrainingArguments, load_visdial

WORDS = ["yes", "no", "it", "is", "a", "cat", "dog", "red", "big", "what", "on", "sofa", "2", "can", "t", "see"]
TOKENS = ["[PAD]", *(f"[unused{i}]" for i in range(5)), "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"?'[]", "sep", *WORDS]
FEATURES = 6
STAGES = ["pretrain", "discriminative", "generative", "joint", "dense"]
ATTENTIONS = ["bidirectional", "seq2seq"]


def write_bert(folder, tokens=TOKENS, architecture=BertForPreTraining):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        initializer_range=0.3,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    architecture(config).save_pretrained(folder)
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    return str(folder)


def load(bert, attention="bidirectional", **fields):
    fields = {"region_feature_size": FEATURES, "ranking_attention": attention} | fields
    return VDBertForVisualDialog.from_bert(bert, **fields), VDBertProcessor.from_bert(bert)


def text(rng, longest=4, words=WORDS):
    return " ".join(rng.choices(words, k=rng.randint(1, longest)))


def regions(count, seed=0):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (count, 2))
    return {
        "features": rng.normal(size=(count, FEATURES)).astype(np.float32),
        "boxes": np.hstack([corners, corners + rng.uniform(1, 50, (count, 2))]).astype(np.float32),
        "classes": rng.integers(1600, size=count).astype(np.float32),
        "scores": rng.uniform(size=count).astype(np.float32),
    }


def request(seed, options=None):
    """The processor's arguments for a round. Its options use few words, so that they share prefixes and repeat."""
    rng = random.Random(seed)
    return {
        "question": text(rng),
        "regions": rng.choice([None, regions(1, seed), regions(4, seed)]),
        "caption": rng.choice([None, text(rng, 6)]),
        "history": [(text(rng), text(rng)) for _ in range(rng.randint(0, 3))],
        "options": [text(rng, 5, WORDS[:4]) for _ in range(rng.randint(1, 7) if options is None else options)] or None,
    }


def encode(processor, requests):
    return processor(**{name: [request[name] for request in requests] for name in requests[0]})


def dialog(image_id):
    """A plain dialog, ragged in every way."""
    rng = random.Random(image_id)
    turns = []
    for _ in range(rng.randint(1, 3)):
        options = list(dict.fromkeys(text(rng) for _ in range(rng.randint(4, 9))))
        relevance = [rng.choice([0, 0, 0.2, 0.6, 1]) for _ in options]
        turns.append(
            {"question": text(rng), "answer": rng.choice(options), "answer_options": options, "relevance": relevance}
        )
    return {"image_id": image_id, "caption": text(rng, 6), "dialog": turns}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_regions(path, image_ids, count=3):
    pictures = [regions(count, image_id) for image_id in image_ids]
    with h5py.File(path, "w") as file:
        file["image_ids"] = list(image_ids)
        for name in pictures[0]:
            file[name] = np.stack([picture[name] for picture in pictures])
    return path


def write_world(folder):
    write_lines(folder / "train.jsonl", map(dialog, range(9)))
    write_lines(folder / "val.jsonl", map(dialog, range(9, 13)))
    write_regions(folder / "regions.h5", range(13))
    return folder


def trainer(bert, world, output_dir, attention="seq2seq", model=None, callbacks=None, **settings):
    new_model, processor = load(bert, attention)
    defaults = {"per_device_train_batch_size": 4, "max_steps": 2, "warmup_steps": 0, "learning_rate": 1e-2}
    quiet = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}
    return VDBertTrainer(
        model or new_model,
        VDBertTrainingArguments(str(output_dir), **defaults | quiet | settings),
        processing_class=processor,
        train_dataset=load_visdial(world / "train.jsonl"),
        eval_dataset=load_visdial(world / "val.jsonl"),
        regions=world / "regions.h5",
        callbacks=callbacks,
    )


def already_read(inputs, device):
    """The inputs on `device`, where `cpu()` gives each one's values without asking the device."""
    moved = {name: tensor.to(device) for name, tensor in inputs.items()}
    for name, tensor in inputs.items():
        moved[name].cpu = tensor.cpu
    return moved
