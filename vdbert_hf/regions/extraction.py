"""Extracting many pictures into a store, once."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm

from ..data.files import stamp
from .extractors import Extractor
from .pictures import open_picture
from .store import FORMAT_VERSION, RegionFile, write_store

_BATCH_SIZE = 16


def extract_cached(paths: Sequence[Path], extractor: Extractor) -> RegionFile:
    """A store with a row for each of `paths`, reused until a picture or the extractor changes."""
    key = json.dumps([FORMAT_VERSION, extractor.identity, [stamp(path) for path in paths]])
    store = cached_assets_path("vdbert_hf", "regions") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.h5"
    if not store.exists():
        batches = (
            extractor([open_picture(path) for path in paths[start : start + _BATCH_SIZE]])
            for start in tqdm(range(0, len(paths), _BATCH_SIZE), desc="Extracting regions", unit="batch")
        )
        write_store(store, [str(path) for path in paths], batches, extractor.identity)
    return RegionFile(store)
