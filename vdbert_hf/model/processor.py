"""Regions, dialog and options to tensors."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, ProcessorMixin
from transformers.utils import PROCESSOR_NAME, logging

from ..common.cycles import without_cycle_collection
from ..common.limits import check_length, check_option_count
from .bert import load_bert_config
from .config import check_choice
from .geometry import REGION_FIELDS, region_arrays
from .sharing import STUB, Installed
from .tokenizer import VDBertTokenizer

logger = logging.get_logger(__name__)

History = Literal["all", "last", "none"]
Tokens = list[int]


class VDBertProcessor(Installed, ProcessorMixin):
    """Lays a round out as `[CLS] regions [SEP] C [EOT] Q1 A1 [EOT] .. Qt [PRED]`, and each option as `A [SEP]`.

    Args:
        history: `"all"` reads the caption and every earlier round, `"last"` only the previous round (the caption in
            round 1), and `"none"` only the question.
        lower_case: Whether text is lower-cased first, as VisDial's is.
        max_context_length: Positions from [CLS] to [PRED], regions included. A longer context loses its oldest rounds,
            then the end of its caption.
        max_answer_tokens: Tokens kept of an option, its closing [SEP] apart.
        max_caption_tokens: Tokens kept of the caption. This and the next two reproduce the original's cuts.
        max_past_answer_tokens: Tokens kept of an earlier answer.
        max_past_round_tokens: Tokens kept of an earlier round; its question gives way.
        extractor: The name and settings of what made the regions that the model was trained on, where known.
        region_fields: Which of `boxes`, `classes` and `scores` the model reads.

    Attributes:
        cuts: How many captions, histories and so on were shortened so far. The first of each kind is logged.
    """

    def __init__(
        self,
        tokenizer: VDBertTokenizer,
        history: History = "all",
        lower_case: bool = True,
        max_context_length: int = 448,
        max_answer_tokens: int = 63,
        max_caption_tokens: int | None = None,
        max_past_answer_tokens: int | None = None,
        max_past_round_tokens: int | None = None,
        extractor: dict[str, Any] | None = None,
        region_fields: Sequence[str] = REGION_FIELDS,
    ) -> None:
        check_choice("history", history, History)
        super().__init__(tokenizer)
        self.history = history
        self.lower_case = lower_case
        self.max_context_length = max_context_length
        self.max_answer_tokens = max_answer_tokens
        self.max_caption_tokens = max_caption_tokens
        self.max_past_answer_tokens = max_past_answer_tokens
        self.max_past_round_tokens = max_past_round_tokens
        self.extractor = extractor
        self.region_fields = list(region_fields)
        self.cuts: Counter[str] = Counter()
        self.auto_map = {"AutoProcessor": f"{STUB}.VDBertProcessor"}

    @classmethod
    def from_bert(cls, name: str, **settings: Any) -> Self:
        """Start from a BERT's vocabulary, with limits that fill its positions unless `settings` say otherwise."""
        positions = load_bert_config(name).max_position_embeddings
        answer = settings.setdefault("max_answer_tokens", min(63, positions // 4))
        settings.setdefault("max_context_length", positions - answer - 1)
        return cls(VDBertTokenizer.from_pretrained(name), **settings)

    @classmethod
    def get_processor_dict(cls, name: Any, **kwargs: Any) -> Any:
        settings, kwargs = super().get_processor_dict(name, **kwargs)
        if not settings:  # The defaults would load, and give other answers than those that the model was trained to.
            raise ValueError(f"{name} has no {PROCESSOR_NAME}. To start from a BERT, use from_bert.")
        return settings, kwargs

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "option_ids", "region_features", "region_geometry", "region_mask"]

    @without_cycle_collection()
    def __call__(
        self,
        question: str | Sequence[str],
        *,
        regions: Any = None,
        caption: Any = None,
        history: Any = None,
        options: Any = None,
        return_tensors: Literal["pt"] = "pt",
    ) -> BatchFeature:
        """Encode one round, or a batch if `question` is a list, in which case so is every other argument.

        Args:
            question: The question to answer. It gets a question mark unless it ends in one.
            regions: A mapping of the arrays `features` (regions, size), `boxes` (regions, 4), `classes` and `scores`.
            caption: The picture's caption.
            history: The earlier rounds as (question, answer) pairs, oldest first.
            options: The answers to score. Leave them out to generate.

        Returns:
            `input_ids` and `attention_mask` (rounds, length), padded on the left, with [UNK] in the regions' slots.
            With options, `option_ids` (rounds, options, length), padded on the right. With regions,
            `region_features`, `region_geometry` and `region_mask` (rounds, regions, ...).
        """
        if return_tensors != "pt":
            raise ValueError(f"return_tensors must be 'pt'; got {return_tensors!r}.")
        columns = {"regions": regions, "caption": caption, "history": history, "options": options}
        if isinstance(question, str):
            question, columns = [question], {name: [value] for name, value in columns.items()}
        if not isinstance(question, Sequence) or not question:
            raise ValueError(f"question must be a string or a list of strings; got {question!r}.")
        for name, values in columns.items():
            if values is None:
                columns[name] = [None] * len(question)
            elif isinstance(values, str | Mapping) or len(values) != len(question):
                raise ValueError(f"With a list of {len(question)} questions, {name} must be a list of that length.")

        data = self._encode_regions(columns["regions"])
        counts = data["region_mask"].sum(1).tolist() if data else [0] * len(question)
        contexts = self._encode_contexts(question, columns["caption"], columns["history"], counts)
        data["input_ids"] = _pad(contexts, self.tokenizer.pad_token_id, "left")
        data["attention_mask"] = _pad([[1] * len(context) for context in contexts], 0, "left")
        if any(values is not None for values in columns["options"]):
            data["option_ids"] = self.encode_options(columns["options"])
        return BatchFeature(data)

    def encode_options(self, options: Sequence[Sequence[str]]) -> Tensor:
        """Each round's options with their closing [SEP], as (rounds, options, length). Absent ones are all padding."""
        for texts in options:
            if texts is None or isinstance(texts, str):
                raise ValueError(f"Each round needs a list of options; got {texts!r:.60}.")
            check_option_count(len(texts))
        tokens = self.tokenize([text for texts in options for text in texts])
        end = self.tokenizer.sep_token_id
        closed = {text: [*self._cut(ids, self.max_answer_tokens, "option"), end] for text, ids in tokens.items()}
        shape = (len(options), max(map(len, options)), max(map(len, closed.values())))
        option_ids = np.full(shape, self.tokenizer.pad_token_id, dtype=np.int64)
        for row, texts in zip(option_ids, options, strict=True):
            for slot, text in zip(row, texts, strict=False):
                slot[: len(closed[text])] = closed[text]
        return torch.from_numpy(option_ids)

    def tokenize(self, texts: Sequence[str]) -> dict[str, Tokens]:
        """The token ids of each distinct text, from one call of the tokenizer."""
        for text in texts:
            _check_text(text)
        distinct = list(dict.fromkeys(texts))
        # An accent may be saved with its letter or after it, and a cased vocabulary knows only the first way.
        composed = [unicodedata.normalize("NFC", text) for text in distinct]
        encoded = self.tokenizer(
            [text.lower() for text in composed] if self.lower_case else composed,
            add_special_tokens=False,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return dict(zip(distinct, encoded["input_ids"], strict=True))

    def _encode_regions(self, pictures: Sequence[Mapping[str, Any] | None]) -> dict[str, Tensor]:
        arrays = {
            row: region_arrays(regions, self.region_fields)
            for row, regions in enumerate(pictures)
            if regions is not None
        }
        if not arrays:
            return {}
        if len(sizes := {features.shape[1] for features, _ in arrays.values()}) > 1:
            raise ValueError(f"All regions of a batch must have one feature size; got {sorted(sizes)}.")
        absent = tuple(array[:0] for array in next(iter(arrays.values())))
        features, geometry = zip(*(arrays.get(row, absent) for row in range(len(pictures))), strict=True)
        return {
            "region_features": _pad(features, 0),
            "region_geometry": _pad(geometry, 0),
            "region_mask": _pad([np.ones(len(array), dtype=bool) for array in features], False),
        }

    def _encode_contexts(
        self, questions: Sequence[str], captions: Sequence[str | None], histories: Sequence[Any], counts: Sequence[int]
    ) -> list[Tokens]:
        dialogs = [self._visible_dialog(*texts) for texts in zip(captions, histories, questions, strict=True)]
        tokens = self.tokenize([text for dialog in dialogs for text in dialog])
        return [
            self._lay_out(count, [tokens[text] for text in dialog])
            for count, dialog in zip(counts, dialogs, strict=True)
        ]

    def _visible_dialog(self, caption: str | None, history: Any, question: str) -> list[str]:
        """The texts that the history mode shows: caption, then earlier questions and answers in turn, then question."""
        history = [] if history is None else list(history)
        for pair in history:
            if isinstance(pair, str | Mapping) or len(pair) != 2:
                raise ValueError(f"history must be a list of (question, answer) pairs; it holds {pair!r:.60}.")
        if self.history == "none" or (self.history == "last" and history):
            caption, history = None, history[-1:] if self.history == "last" else []
        past = [text for asked, answer in history for text in (_as_question(asked), "" if answer is None else answer)]
        return ["" if caption is None else caption, *past, _as_question(question)]

    def _lay_out(self, region_count: int, dialog: list[Tokens]) -> Tokens:
        caption, *past, question = dialog
        ids = self.tokenizer
        end_of_turn = ids.eot_token_id
        head = [ids.cls_token_id, *[ids.unk_token_id] * region_count, ids.sep_token_id]
        tail = [*question, ids.pred_token_id]
        room = self.max_context_length - len(head) - len(tail)
        if room < 0:
            raise ValueError(
                f"A question of {len(question)} tokens and {region_count} regions do not fit the context limit of "
                f"{self.max_context_length} positions."
            )
        caption = self._cut(self._cut(caption, self.max_caption_tokens, "caption"), max(room - 1, 0), "caption")
        head += [*caption, end_of_turn] if caption else []
        for asked, answer in zip(past[-2::-2], past[::-2], strict=True):
            answer = self._cut(answer, self.max_past_answer_tokens, "earlier answer")
            if self.max_past_round_tokens is not None:
                asked = self._cut(asked, max(self.max_past_round_tokens - len(answer), 0), "earlier question")
            longer = [*asked, *answer, end_of_turn, *tail]
            if len(head) + len(longer) > self.max_context_length:
                self._report("history", f"lost its oldest rounds to fit {self.max_context_length} positions")
                break
            tail = longer
        return head + tail

    def _cut(self, tokens: Tokens, limit: int | None, kind: str) -> Tokens:
        if limit is not None and len(tokens) > limit:
            self._report(kind, f"was cut from {len(tokens)} to {limit} tokens")
        return tokens[:limit]

    def _report(self, kind: str, what: str) -> None:
        self.cuts[kind] += 1
        if self.cuts[kind] == 1:
            logger.warning(f"One {kind} {what}; `processor.cuts` counts any more.")


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise ValueError(f"Captions, questions and answers must be strings; got {text!r:.60}.")
    check_length(text)


def _as_question(text: str) -> str:
    """
    >>> _as_question("is it red "), _as_question("is it red?"), _as_question("هل هو أحمر؟")
    ('is it red?', 'is it red?', 'هل هو أحمر؟')
    """
    _check_text(text)
    text = text.strip()
    return text if text and "QUESTION MARK" in unicodedata.name(text[-1], "") else text + "?"


def _pad(rows: Sequence[Any], value: float, side: str = "right") -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value, padding_side=side)
