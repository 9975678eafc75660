"""The program, killed while it saves the checkpoint of step 7."""

import os
import signal
import sys
from pathlib import Path

from transformers import TrainerState

from vdbert_hf.cli import main

save = TrainerState.save_to_json


def save_or_die(state, path):
    if state.global_step == 7:
        Path(path).write_text('{"global_step": 7, "ep')
        os.kill(os.getpid(), signal.SIGKILL)
    save(state, path)


if __name__ == "__main__":
    TrainerState.save_to_json = save_or_die
    sys.exit(main())
