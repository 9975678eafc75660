"""The program, killed as it extracts its third batch."""

import os
import signal
import sys
from itertools import count

from vdbert_hf.cli import main
from vdbert_hf.regions.extractors import Patches

extract, calls = Patches.extract, count(1)


def extract_or_die(self, pixels):
    if next(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return extract(self, pixels)


if __name__ == "__main__":
    Patches.extract = extract_or_die
    sys.exit(main())
