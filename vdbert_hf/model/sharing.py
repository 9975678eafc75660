"""What lets a process that has not imported this package load a saved model with `trust_remote_code=True`."""

import os
from pathlib import Path
from typing import Any

STUB = "remote_vdbert"
_STUB_TEXT = '''"""Points the Auto classes at the vdbert_hf package, which must be installed."""

from vdbert_hf import VDBertConfig, VDBertForVisualDialog, VDBertModel, VDBertProcessor, VDBertTokenizer
'''


def write_stub(folder: str | os.PathLike[str]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{STUB}.py").write_text(_STUB_TEXT, encoding="utf-8")


class Installed:
    """Keeps transformers from copying a class's source beside each checkpoint once the stub has named it."""

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        pass
