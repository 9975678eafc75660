"""Extracting many pictures into a store.

Each batch is first saved as a part of its own, named after its pictures and the extractor. That is what lets processes
share the work, and a killed run go on.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm

from ..common.files import FilePath, replacing, stamp
from .extractors import Extractor, Pixels, Regions
from .hdf5 import FORMAT_VERSION, Hdf5File, write_store

_BATCH_SIZE = 16


class Extraction:
    """The job of turning `pictures`, by the names that they get in the store, into `store`."""

    def __init__(self, pictures: Mapping[str, Path], extractor: Extractor, store: FilePath) -> None:
        self.extractor, self.store, self.folder = extractor, store, Path(f"{store}.parts")
        self.names, paths = list(pictures), list(pictures.values())
        batches = [paths[start : start + _BATCH_SIZE] for start in range(0, len(paths), _BATCH_SIZE)]
        self.parts = [(self.folder / f"{_key(batch, extractor)}.npz", batch) for batch in batches]

    def work(self, process_index: int = 0, processes: int = 1) -> None:
        """Extract this process's share of the parts that are not there yet."""
        share = self.parts[process_index::processes]
        missing = [(part, batch) for part, batch in share if not part.exists()]
        bar = tqdm(
            desc="Extracting regions",
            total=sum(len(batch) for _, batch in share),
            initial=sum(len(batch) for _, batch in share) - sum(len(batch) for _, batch in missing),
            unit="picture",
            disable=process_index > 0,
        )
        with bar:
            for (part, _), pictures in zip(missing, _ahead(self._read, [batch for _, batch in missing]), strict=True):
                readable = [picture for picture in pictures if isinstance(picture, Pixels)]
                errors = np.array([picture if isinstance(picture, str) else "" for picture in pictures])
                arrays = (self.extractor(readable) if readable else {}) | {"errors": errors}
                with replacing(part) as temporary, temporary.open("wb") as file:
                    np.savez(file, allow_pickle=False, **arrays)
                bar.update(len(pictures))

    def errors(self) -> dict[str, str]:
        """Why each unreadable picture is so, once all parts are there."""
        messages = []
        for part, _ in self.parts:
            with np.load(part) as arrays:
                messages += arrays["errors"].tolist()
        return {name: message for name, message in zip(self.names, messages, strict=True) if message}

    def finish(self) -> None:
        """Join the parts into the store, without the unreadable pictures."""
        errors = self.errors()
        if names := [name for name in self.names if name not in errors]:
            write_store(self.store, names, self._regions(), self.extractor.identity)
        shutil.rmtree(self.folder)

    def _regions(self) -> Iterator[Regions]:
        for part, _ in self.parts:
            with np.load(part) as arrays:
                if "features" in arrays:
                    yield {name: arrays[name] for name in arrays if name != "errors"}

    def _read(self, path: Path) -> Pixels | str:
        try:
            return self.extractor.read(path)
        except ValueError as error:
            return str(error)


def extract_cached(paths: Sequence[Path], extractor: Extractor) -> Hdf5File:
    """A store with a row for each of `paths`, reused until a picture or the extractor changes."""
    store = cached_assets_path("vdbert_hf", "regions") / f"{_key(paths, extractor)}.h5"
    with FileLock(f"{store}.lock"):
        if not store.exists():
            job = Extraction({str(path): path for path in paths}, extractor, store)
            job.work()
            if errors := job.errors():
                raise ValueError(f"{len(errors)} picture(s) are unreadable. {next(iter(errors.values()))}")
            job.finish()
    return Hdf5File(store)


def _key(paths: Sequence[Path], extractor: Extractor) -> str:
    text = json.dumps([FORMAT_VERSION, extractor.identity, [stamp(path) for path in paths]])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _ahead(read: Callable[[Path], Pixels | str], batches: list[list[Path]]) -> Iterator[list[Pixels | str]]:
    """Read batches in threads, each while the one before it is in use."""
    with ThreadPoolExecutor() as pool:
        pending = None
        for batch in [*batches, []]:
            ready, pending = pending, pool.map(read, batch)
            if ready is not None:
                yield list(ready)
