"""The `visual-dialog` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import LogitsProcessorList, Pipeline

from .model.generation import SuppressTokens
from .model.processor import VDBertProcessor
from .ranking.ranks import ranks_from_scores
from .regions.extractors import Extractor, load_extractor, needs_features

Request = Mapping[str, Any]
Answers = list[dict[str, Any]]

_FIELDS = ("image", "question", "caption", "history", "candidates")
_BATCH_SIZE = 16


class VisualDialogPipeline(Pipeline):
    """Ranks candidate answers to a question about a picture or, given none, writes an answer."""

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False
    processor: VDBertProcessor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("batch_size", _BATCH_SIZE)
        super().__init__(*args, **kwargs)
        if not isinstance(self.processor, VDBertProcessor):
            raise ValueError("The visual-dialog pipeline needs the model's VDBertProcessor, as processor=.")
        self.processor.tokenizer.check_fits(self.model.config)

    def __call__(self, inputs: Any = None, *, batch_size: int | None = None, **kwargs: Any) -> Any:
        """Answer one request, given as keywords or as a dict; or each of a list, dataset or generator of dicts.

        Args:
            image: A path, a PIL image, or a mapping of the arrays `features`, `boxes`, `classes` and `scores`.
                A text-only checkpoint takes none.
            question: The question.
            caption: The picture's caption.
            history: The earlier rounds as (question, answer) pairs, oldest first.
            candidates: The answers to rank. Beside many requests, any of these five is a default for all.
            top_k: How many candidates to return; all by default.
            scoring: `nsp`, `likelihood`, `likelihood_mean` or `likelihood_without_end`.
            generate_kwargs: Settings of `generate()`, which may also be given as keywords, such as `num_beams=3`.

        Returns:
            For each request a list of `{"answer", "score", "index"}`, best first, where `score` is the softmax over all
            candidates. A written answer has no `index`, and its `score` is its probability.
        """
        shared = {name: kwargs.pop(name) for name in _FIELDS if name in kwargs}
        if isinstance(inputs, str | os.PathLike | Image.Image):
            inputs = {"image": inputs}
        is_single = inputs is None or isinstance(inputs, Mapping)
        requests = (_check_request(shared, request) for request in ([inputs or {}] if is_single else inputs))
        if (size := self._batch_size if batch_size is None else batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1; got {size}.")
        self.model.eval()
        _, forward_params, postprocess_params = self._sanitize_parameters(**kwargs)
        params = (self._forward_params | forward_params, self._postprocess_params | postprocess_params)
        results = (answers for batch in _batches(requests, size) for answers in self.run_single(batch, {}, *params))
        return next(results) if is_single else list(results) if isinstance(inputs, Sized) else results

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor, which is all that `pipeline` needs."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _upload_modified_files(self, *args: Any, **kwargs: Any) -> Any:
        return self.model._upload_modified_files(*args, **kwargs)  # The model adds its card.

    def _sanitize_parameters(
        self,
        top_k: int | None = None,
        scoring: str | None = None,
        generate_kwargs: dict[str, Any] | None = None,
        **generation: Any,
    ) -> tuple[dict, dict, dict]:
        if "subfolder" in generation:
            raise ValueError('transformers reads a subfolder only from model_kwargs={"subfolder": ...}.')
        if unknown := generation.keys() - vars(self.model.generation_config).keys() - {"streamer"}:
            raise ValueError(f"The pipeline takes no {min(unknown)}; a request has {', '.join(_FIELDS)}.")
        if top_k is not None and top_k < 1:
            raise ValueError(f"top_k must be at least 1; got {top_k}.")
        forward = generation | (generate_kwargs or {}) | ({} if scoring is None else {"scoring": scoring})
        return {}, forward, {} if top_k is None else {"top_k": top_k}

    def preprocess(self, requests: list[Request]) -> dict[str, Any]:
        images, questions, captions, histories, candidates = ([r[name] for r in requests] for name in _FIELDS)
        keys = [image if isinstance(image, str | os.PathLike) else id(image) for image in images]
        extracted = {key: self.regions(image) for key, image in dict(zip(keys, images, strict=True)).items()}
        regions = [extracted[key] for key in keys]
        inputs = self.processor(questions, regions=regions, caption=captions, history=histories, options=candidates)
        # In lists, every candidate would be visited twice in search of tensors to move.
        return {"inputs": dict(inputs), "candidates": iter(candidates)}

    def _forward(self, batch: dict[str, Any], scoring: str | None = None, **generation: Any) -> dict[str, Any]:
        if "option_ids" not in batch["inputs"]:
            return self._generate(batch["inputs"], generation)
        scoring = self.model.config.choose_scoring(scoring)
        return {"scores": self.model(**batch["inputs"], scoring=scoring).logits, "candidates": batch["candidates"]}

    def postprocess(self, outputs: dict[str, Any], top_k: int | None = None) -> list[Answers]:
        if "candidates" in outputs:
            rounds = zip(outputs["candidates"], outputs["scores"], strict=True)
            return [_ranked(candidates, scores[: len(candidates)], top_k) for candidates, scores in rounds]
        decode = self.processor.tokenizer.decode_answer
        written = [
            [{"answer": decode(ids), "score": score} for ids, score in zip(*request, strict=True)]
            for request in zip(outputs["token_ids"].tolist(), outputs["scores"].double().exp().tolist(), strict=True)
        ]
        return [sorted(answers, key=lambda answer: -answer["score"])[:top_k] for answers in written]

    def _generate(self, inputs: dict[str, torch.Tensor], settings: dict[str, Any]) -> dict[str, Any]:
        config = self.model.config
        config.check_head("mlm")
        defaults: dict[str, Any] = {"begin_suppress_tokens": [config.eos_token_id]}
        if "suppress_tokens" not in settings:
            processors = [*(settings.get("logits_processor") or ()), SuppressTokens(self._suppressed_ids)]
            settings = settings | {"logits_processor": LogitsProcessorList(processors)}
        if "max_length" not in settings and self.model.generation_config.max_new_tokens is None:
            defaults["max_new_tokens"] = self.processor.max_answer_tokens + 1
        output = self.model.generate(**inputs, **defaults | settings, return_dict_in_generate=True, output_logits=True)

        rounds, length = inputs["input_ids"].shape
        token_ids = output.sequences[:, length:]
        steps = tuple(logits.log_softmax(-1) for logits in output.logits)
        log_probs = self.model.compute_transition_scores(output.sequences, steps, output.get("beam_indices"))
        is_end = token_ids == config.eos_token_id
        scores = log_probs.masked_fill(is_end.cumsum(1) > is_end, 0).sum(1)
        return {"token_ids": token_ids.unflatten(0, (rounds, -1)), "scores": scores.unflatten(0, (rounds, -1))}

    def regions(self, image: Any) -> Mapping[str, Any] | None:
        """The regions of `image`. Passing them as `image` saves extracting a picture again for each question."""
        config = self.model.config
        if config.region_feature_size is None:
            if image is not None:
                raise ValueError("This checkpoint is text-only and takes no image.")
        elif image is None:
            if config.stages:
                raise ValueError("This checkpoint was trained with pictures; give one as image=.")
        elif isinstance(image, str | os.PathLike | Image.Image):
            return {name: array[0] for name, array in self._extractor([self._extractor.read(image)]).items()}
        elif not isinstance(image, Mapping):
            raise ValueError(f"image must be a path, a PIL image or a mapping of arrays; got {type(image).__name__}.")
        return image

    @cached_property
    def _extractor(self) -> Extractor:
        if self.processor.extractor is None:
            raise ValueError(needs_features(self.model.config.region_feature_size))
        return load_extractor(self.processor.extractor, self.device)

    @cached_property
    def _suppressed_ids(self) -> torch.Tensor:
        tokenizer = self.processor.tokenizer
        nameless = range(len(tokenizer), self.model.config.vocab_size)
        ids = [index for index in (*tokenizer.structural_ids(), *nameless) if index != tokenizer.sep_token_id]
        return torch.tensor(ids)


def _check_request(shared: Request, request: object) -> Request:
    if not isinstance(request, Mapping):
        raise ValueError(f"Each request must be a dict of {', '.join(_FIELDS)}; got {request!r:.60}.")
    request = {name: request.get(name, shared.get(name)) for name in _FIELDS}
    if not isinstance(request["question"], str):
        raise ValueError(f"question must be a string; got {request['question']!r:.60}.")
    return request


def _batches(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    """Runs of requests that are all to be ranked or all to be generated."""
    for _, run in groupby(requests, key=lambda request: request["candidates"] is None):
        while batch := list(islice(run, size)):
            yield batch


def _ranked(candidates: list[str], scores: torch.Tensor, top_k: int | None) -> Answers:
    probabilities = scores.double().softmax(0).tolist()
    order = np.argsort(ranks_from_scores(scores.numpy()))[:top_k].tolist()
    return [{"answer": candidates[index], "score": probabilities[index], "index": index} for index in order]
