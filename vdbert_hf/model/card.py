"""A checkpoint's model card, written from what its config records."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from .config import VDBertConfig

_OURS = "<!-- Saving the model rewrites this card. Delete this line to keep your own edits. -->"
_BLANK = "This model card has been automatically generated."  # In the template that `push_to_hub` starts from.
_TAGS = ["visual-dialog", "vd-bert"]
_TEXT = """{marker}

# VD-BERT

One BERT encoder that {jobs} in a dialog about a picture ([Wang et al., 2020](https://arxiv.org/abs/2004.13278)).
It needs the `vdbert_hf` package.

```python
import vdbert_hf
from transformers import pipeline

pipe = pipeline("visual-dialog", model=THIS_FOLDER_OR_ITS_HUB_ID)
```

| | |
| --- | --- |
| Base model | {base} |
| Ranking attention | {attention} |
| Pictures | {pictures} |

## Training

{training}

## Measured on held-out dialogs

{metrics}

## Limits

It answers as its training dialogs did, with their biases, and can be confident and wrong about what a picture shows.
"""


def write_card(folder: str | os.PathLike[str], config: VDBertConfig) -> None:
    """Write `README.md`, unless someone has written their own."""
    path = Path(folder, "README.md")
    tags = _TAGS
    if path.exists():
        if not any(sign.encode() in path.read_bytes() for sign in (_OURS, _BLANK)):
            return
        tags = list(dict.fromkeys([*_TAGS, *(ModelCard.load(path).data.get("tags") or [])]))
    base, log = config.initialized_from, config.training_log or [{}]
    data = ModelCardData(library_name="transformers", tags=tags, base_model=base if base and "/" in base else None)
    jobs = [job for head, job in (("nsp", "ranks"), ("mlm", "writes")) if config.has_trained(head)]  # type: ignore[arg-type]
    text = _TEXT.format(
        marker=_OURS,
        jobs=f"{' and '.join(jobs)} answers" if jobs else "can be trained to rank and write answers",
        base=base or "not recorded, or random weights",
        attention=config.ranking_attention,
        pictures=_pictures(config.region_feature_size, log[-1].get("extractor")),
        training=_table(_training_rows(config), "It has not been trained on dialogs."),
        metrics=_table(list(log[-1].get("evaluations", {}).values()), "These weights have not been evaluated."),
    )
    path.write_text(f"---\n{data.to_yaml()}\n---\n\n{text}", encoding="utf-8")


def _pictures(feature_size: int | None, extractor: str | None) -> str:
    if feature_size is None:
        return "none: it reads text alone"
    return f"{feature_size} features a region, from {f'`{extractor}`' if extractor else 'an unrecorded extractor'}"


def _training_rows(config: VDBertConfig) -> list[dict[str, Any]]:
    converted = [{"stage": "converted from the original code"}] if "original" in (config.stages or ()) else []
    columns = ("stage", "files", "rounds", "steps")
    return converted + [{name: entry[name] for name in columns} for entry in config.training_log or ()]


def _table(rows: list[dict[str, Any]], if_empty: str) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(name, "")) for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else if_empty


def _cell(value: Any) -> str:
    if isinstance(value, list):
        names = (" ".join(name.replace("`", "'").replace("|", r"\|").split()) for name in value)
        return ", ".join(f"`{name}`" for name in names) or "not recorded"
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
