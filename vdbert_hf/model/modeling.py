"""The encoder with its two heads: ranking, likelihoods and generation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import Cache
from transformers.utils import ModelOutput, can_return_tuple

from .bert import config_from_bert, load_bert_weights
from .config import Scoring, VDBertConfig, check_choice
from .encoder import VDBertModel
from .generation import VDBertGenerationMixin, encode_next_mask
from .heads import VDBertHeads
from .pretrained import VDBertPreTrainedModel
from .probes import Contexts
from .scoring import Scorer


@dataclass
class VDBertOutput(ModelOutput):
    """
    Attributes:
        logits: With options, their float32 scores (rounds, options), minus infinity where a round has fewer options.
            With neither options nor an answer, the logits of the next token (rounds, 1, vocabulary).
        answer_log_probs: The log-probability of each token of `answer_ids`, zero for padding.
        mlm_log_probs: The log-probability of each token of `mlm_labels`, zero where there is none.
        hidden_states: With options, as `VDBertModel` gives them: a row for each option. Otherwise the context and the
            [MASK] after it. The same goes for `attentions`.
    """

    logits: Tensor | None = None
    answer_log_probs: Tensor | None = None
    mlm_log_probs: Tensor | None = None
    cache: Cache | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class VDBertForVisualDialog(VDBertPreTrainedModel, VDBertGenerationMixin):
    """Ranks options with `model(**inputs)` and writes answers with `model.generate(**inputs)`."""

    _tied_weights_keys: ClassVar[dict[str, str]] = {
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight"
    }

    def __init__(self, config: VDBertConfig) -> None:
        super().__init__(config)
        self.bert = VDBertModel(config)
        self.cls = VDBertHeads(config)
        self.post_init()

    @classmethod
    def from_bert(cls, name: str, *, from_scratch: bool = False, seed: int = 0, **config_fields: Any) -> Self:
        """Start from a BERT checkpoint, or with `from_scratch` from its sizes and vocabulary alone.

        The region projections, and a ranking head if the checkpoint lacks one, are drawn from `seed`.
        """
        base = Path(name).resolve().name if Path(name).is_dir() else name  # A local path means nothing to others.
        config = config_from_bert(name, initialized_from=None if from_scratch else base, **config_fields)
        with torch.random.fork_rng(devices=[]):
            weights = {} if from_scratch else load_bert_weights(name)
            torch.default_generator.manual_seed(seed)
            model = cls._from_config(config)
            for key, target in model.state_dict().items():
                if (source := weights.get(key)) is None:
                    continue
                # Tables may differ in length: a vocabulary grows by [EOT] and [PRED] if it has no unused rows.
                is_table = "_embeddings." in key or ".decoder." in key
                if source.shape[is_table:] != target.shape[is_table:]:
                    raise ValueError(
                        f"{key} is {tuple(source.shape)} in {name}, but the config makes it {tuple(target.shape)}. "
                        "Other sizes need from_scratch=True."
                    )
                target[: len(source)] = source[: len(target)]
            model.bert.reset_regions(config.region_feature_size)
        return model.eval()

    def get_output_embeddings(self) -> nn.Linear:
        return self.cls.predictions.decoder

    def set_output_embeddings(self, decoder: nn.Linear) -> None:
        self.cls.predictions.decoder = decoder

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        option_ids: Tensor | None = None,
        region_features: Tensor | None = None,
        region_geometry: Tensor | None = None,
        region_mask: Tensor | None = None,
        scoring: Scoring | None = None,
        answer_ids: Tensor | None = None,
        mlm_labels: Tensor | None = None,
        seq2seq_rounds: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> VDBertOutput:
        """Score options or, without any, predict the next token. The first six arguments are the processor's output.

        Args:
            scoring: `"nsp"`, under the config's `ranking_attention`; or an option's log-likelihood: summed with its
                closing [SEP] (`"likelihood"`), averaged (`"likelihood_mean"`), or summed without the [SEP], which is
                the published protocol (`"likelihood_without_end"`). By default the config's `default_scoring`.
            answer_ids: (rounds, length), one answer a round to return token log-probabilities for.
            mlm_labels: (rounds, context length + option length), the hidden tokens of the context followed by the
                round's first option, and -100 elsewhere.
            seq2seq_rounds: (rounds,), the rounds that take the seq2seq mask even if ranking is bidirectional.
            cache: Given by `generate()`, as is `use_cache`.
        """
        cached = 0 if cache is None else cache.get_seq_length()
        if attention_mask is None:
            attention_mask = input_ids.new_ones(len(input_ids), cached + input_ids.shape[1])
        regions = (region_features, region_geometry, region_mask)
        contexts = Contexts(input_ids, attention_mask.long(), self.bert.embeddings.embed_regions(input_ids, *regions))
        requests = {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states}

        if option_ids is None and answer_ids is None:
            step = encode_next_mask(self.bert, contexts, cache, **requests)
            logits = self.cls.predictions(step.last_hidden_state)[:, None]
            return VDBertOutput(logits, cache=cache, hidden_states=step.hidden_states, attentions=step.attentions)

        scoring = scoring or self.config.default_scoring
        check_choice("scoring", scoring, Scoring)
        scorer = Scorer(self.bert, self.cls, contexts, seq2seq_rounds)
        output = VDBertOutput(*scorer.run(option_ids, scoring, answer_ids, mlm_labels))
        if any(getattr(self.config, name) if asked is None else asked for name, asked in requests.items()):
            # Scoring shares and skips what it can, so the whole sequences take a pass of their own.
            answers = option_ids if answer_ids is None or option_ids is not None else answer_ids[:, None]
            seq2seq = None if scoring == "nsp" and option_ids is not None else True
            whole = self.bert(input_ids, attention_mask, answers, *regions, seq2seq, return_dict=True, **requests)
            output.hidden_states, output.attentions = whole.hidden_states, whole.attentions
        return output
