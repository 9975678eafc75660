"""The method as the paper states it: one unpadded sequence at a time through the stock `BertEncoder`.

It borrows the weights of the model under test, and none of its code.
"""

from functools import cache

import torch
from torch.func import functional_call
from torch.nn.functional import gelu, layer_norm, linear
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertEncoder


@cache
def _stock_encoder(hidden, layers, heads, intermediate):
    sizes = {"num_hidden_layers": layers, "num_attention_heads": heads, "intermediate_size": intermediate}
    return BertEncoder(BertConfig(hidden_size=hidden, attn_implementation="eager", **sizes)).eval()


class Definition:
    def __init__(self, model, inputs):
        """`inputs` are the processor's, for one round."""
        self.config, self.inputs = model.config, inputs
        self.weights = dict(model.named_parameters(remove_duplicate=False))
        self.context = inputs["input_ids"][0].tolist()

    def _linear(self, name, x):
        return linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, name, x):
        return layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], 1e-12)

    def states(self, answer, seq2seq):
        ids = self.context + answer
        words, positions, segments = (
            self.weights[f"bert.embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        x = words[ids] + positions[: len(ids)]
        count = 0
        if "region_features" in self.inputs:
            count = self.inputs["region_features"].shape[1]
            features, geometry = (
                self._linear(f"bert.embeddings.regions.{name}", self.inputs[f"region_{name}"][0]).relu()
                for name in ("features", "geometry")
            )
            x = torch.cat([x[:1], features + geometry, x[1 + count :]])
        x = self._norm("bert.embeddings.LayerNorm", x + segments[[0] * (count + 2) + [1] * (len(ids) - count - 2)])

        sees = torch.ones(len(ids), len(ids), dtype=torch.bool)
        if seq2seq:
            sees = sees.tril()
            sees[:, : len(self.context)] = True
        mask = torch.zeros(sees.shape).masked_fill(~sees, -torch.inf)[None, None]
        c = self.config
        encoder = _stock_encoder(c.hidden_size, c.num_hidden_layers, c.num_attention_heads, c.intermediate_size)
        weights = {name: self.weights[f"bert.encoder.{name}"] for name, _ in encoder.named_parameters()}
        return functional_call(encoder, weights, (x[None], mask)).last_hidden_state[0]

    def log_probs(self, state):
        state = gelu(self._linear("cls.predictions.transform.dense", state))
        state = self._norm("cls.predictions.transform.LayerNorm", state)
        return self._linear("cls.predictions.decoder", state).log_softmax(-1)

    def next_token(self, answer):
        return self.log_probs(self.states([*answer, self.config.mask_token_id], seq2seq=True)[-1])

    def score(self, option, scoring):
        """`option` ends in its [SEP]."""
        if scoring == "nsp":
            seq2seq = self.config.ranking_attention == "seq2seq"
            state = self.states(option, seq2seq)[-1 if seq2seq else 0]
            return self._linear("cls.seq_relationship", self._linear("bert.pooler.dense", state).tanh())[0]
        terms = torch.stack([self.next_token(option[:depth])[token] for depth, token in enumerate(option)])
        totals = {
            "likelihood": terms.sum(),
            "likelihood_mean": terms.mean(),
            "likelihood_without_end": terms[:-1].sum(),
        }
        return totals[scoring]

    def scores(self, scoring):
        options = [[token for token in option if token] for option in self.inputs["option_ids"][0].tolist()]
        return torch.stack([self.score(option, scoring) for option in options])

    def greedy(self, limit):
        answer = []
        while len(answer) < limit and self.config.eos_token_id not in answer:
            answer.append(int(self.next_token(answer).argmax()))
        return answer
