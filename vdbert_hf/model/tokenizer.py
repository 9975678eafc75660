"""BERT's tokenizer with the two tokens that give a dialog its structure."""

import os
import re
from pathlib import Path
from typing import Any

from transformers import BertTokenizer, PreTrainedConfig

from .sharing import STUB, Installed, write_stub

_UNSPACED = r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"  # Chinese and Japanese, with their punctuation.


class VDBertTokenizer(Installed, BertTokenizer):
    """Adds [EOT], which ends a round, and [PRED], which ends the context.

    They take the rows `[unused2]` and `[unused3]`, as in the original, and are appended to a vocabulary without those.
    Text that spells a special token, such as "[SEP]", is tokenized as ordinary text.
    """

    def __init__(
        self,
        vocab: str | dict[str, int] | None = None,
        eot_token: str = "[EOT]",
        pred_token: str = "[PRED]",
        **kwargs: Any,
    ) -> None:
        if isinstance(vocab, str):
            lines = Path(vocab).read_text(encoding="utf-8").removesuffix("\n").split("\n")
            vocab = {token: index for index, token in enumerate(lines)}
        if vocab is not None:
            vocab = dict(vocab)
            for token, row in ((str(eot_token), "[unused2]"), (str(pred_token), "[unused3]")):
                if token not in vocab and row in vocab:
                    vocab[token] = vocab.pop(row)
        kwargs["split_special_tokens"] = True
        super().__init__(vocab=vocab, eot_token=eot_token, pred_token=pred_token, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        self.init_kwargs["auto_map"] = {"AutoTokenizer": [f"{STUB}.VDBertTokenizer", None]}
        write_stub(save_directory)
        return super().save_pretrained(save_directory, *args, **kwargs)

    def config_fields(self) -> dict[str, int]:
        """The token ids that the model must know, under their names in `VDBertConfig`."""
        return {
            "pad_token_id": self.pad_token_id,
            "eos_token_id": self.sep_token_id,
            "mask_token_id": self.mask_token_id,
            "pred_token_id": self.pred_token_id,
        }

    def check_fits(self, config: PreTrainedConfig) -> None:
        """Refuse a model that was built for another vocabulary."""
        fields = self.config_fields()
        if len(self) > config.vocab_size or any(getattr(config, name) != value for name, value in fields.items()):
            raise ValueError(
                f"The tokenizer does not belong to this model: it needs vocab_size >= {len(self)} and {fields}. "
                "Load the model and the processor from the same checkpoint."
            )

    def structural_ids(self) -> list[int]:
        """The ids that never belong inside an answer: special tokens and unused rows."""
        unused = (index for token, index in self.get_vocab().items() if re.fullmatch(r"\[unused\d+\]", token))
        return sorted({*self.all_special_ids, *unused})

    def decode_answer(self, token_ids: list[int]) -> str:
        """Decode without special tokens, and close the gaps that WordPiece leaves in "can't", "t-shirt" and Chinese."""
        text = self.decode(token_ids, skip_special_tokens=True).removeprefix("##")
        text = re.sub(f"(?<={_UNSPACED}) (?={_UNSPACED})", "", text)
        return re.sub(r"(?<=\w) ?(['\-/]) ?(?=\w)", r"\1", text)
