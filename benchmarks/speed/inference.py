"""The interfaces that rank many rounds, and generation."""

import json
from functools import partial

import torch
from torch import Tensor
from transformers import BertForMaskedLM

from vdbert_hf import Rounds, VDBertTrainer, VDBertTrainingArguments, load_visdial

from . import made_up
from .bench import DTYPES, Bench, Table, command, forget_precision, interleave, median, speed_up

_DIALOGS = {"cpu": 6, "cuda": 150}
_NEW_TOKENS, _BATCH = 10, 32


def interfaces(bench: Bench) -> Table:
    """Seq2seq NSP in bfloat16, the quickest way to rank, where any overhead shows most."""
    folder, model = bench.folder, bench.model("seq2seq", "bfloat16")
    official = json.loads(bench.args.dialogs.read_bytes())
    dialogs = official["data"]["dialogs"] = official["data"]["dialogs"][-_DIALOGS[bench.device] :]
    (folder / "dialogs.json").write_text(json.dumps(official))
    store = made_up.store(folder / "regions.h5", [dialog["image_id"] for dialog in dialogs])
    pipe, dataset = bench.pipeline(model), load_visdial(folder / "dialogs.json")
    pipe.save_pretrained(folder / "model")
    requests = [bench.request(round) | {"candidates": round.options} for round in Rounds(dataset)]
    forget_precision()
    settings = VDBertTrainingArguments(str(folder), use_cpu=bench.use_cpu, disable_tqdm=True)
    trainer = VDBertTrainer(model, settings, processing_class=bench.processor, regions=store)
    flags = {"model": folder / "model", "dialogs": folder / "dialogs.json", "regions": store, "dtype": "bfloat16"}
    words = [f"--output={folder}/out.json", *(f"--{k}={v}" for k, v in flags.items()), *["--use_cpu"] * bench.use_cpu]
    jobs = {
        "The pipeline, a call a round": lambda: [pipe(request) for request in requests],
        "The pipeline, one list": partial(pipe, requests),
        "`Trainer.predict`": partial(trainer.predict, dataset),
        "`vdbert predict`, with loading the model and files": partial(command, "predict", *words),
    }
    times = interleave([jobs] * bench.args.repeats, {"": partial(pipe, requests[:2])})
    yield [f"{len(requests)} rounds", "Seconds a round", "Over the first"]
    for name, own in times.items():
        yield [name, median(value / len(requests) for value in own), speed_up(next(iter(times.values())), own)]


def generation(bench: Bench) -> Table:
    """The baseline is the paper's loop on stock BERT, with the vocabulary head on the [MASK] alone."""
    yield [f"Writing {_NEW_TOKENS} tokens", "dtype", "Baseline's seconds", "Seconds", "Speed-up"]
    for dtype in DTYPES:
        stock = BertForMaskedLM.from_pretrained(bench.args.bert, dtype=dtype, attn_implementation="sdpa").to(
            bench.device
        )
        pipe = bench.pipeline(bench.model("bidirectional", dtype), batch_size=_BATCH)

        def jobs(rounds: list, stock: BertForMaskedLM = stock, pipe=pipe) -> dict:
            requests = [bench.request(round) for round in rounds]
            ids = pipe.preprocess([request | {"candidates": None} for request in requests])["inputs"]["input_ids"]
            return {
                "stock": partial(_uncached_loop, stock, ids.to(bench.device), pipe.model.config.mask_token_id),
                "ours": partial(pipe, requests, min_new_tokens=_NEW_TOKENS, max_new_tokens=_NEW_TOKENS),
            }

        first, *rest = (jobs([round]) for round in bench.sample(bench.args.rounds + 1))
        for case, trials in (("Alone", rest), (f"A batch of {_BATCH}, once", [jobs(bench.sample(_BATCH))])):
            times = interleave(trials, first)
            yield [case, dtype, median(times["stock"]), median(times["ours"]), speed_up(times["stock"], times["ours"])]


@torch.inference_mode()
def _uncached_loop(stock: BertForMaskedLM, ids: Tensor, mask_id: int) -> None:
    context = ids.shape[1]
    for _ in range(_NEW_TOKENS):
        ids = torch.nn.functional.pad(ids, (0, 1), value=mask_id)
        columns = torch.arange(ids.shape[1], device=ids.device)
        seen = ((columns < context) | (columns <= columns[:, None])) & (ids != 0)[:, None, None]
        states = stock.bert(ids, attention_mask=seen).last_hidden_state
        ids[:, -1] = stock.cls(states[:, -1]).argmax(-1)
