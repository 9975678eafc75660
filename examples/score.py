"""Call a text-only model directly, for raw scores.

python examples/score.py runs/ranker
"""

import sys

import torch

from vdbert_hf import VDBertForVisualDialog, VDBertProcessor

model = VDBertForVisualDialog.from_pretrained(sys.argv[1])
processor = VDBertProcessor.from_pretrained(sys.argv[1])

options = ["yes", "no", "a cat"]
inputs = processor("is it asleep?", caption="a cat on a sofa", history=[("is it grey?", "yes")], options=options)
with torch.no_grad():
    scores = model(**inputs).logits[0]
print(dict(zip(options, scores.tolist(), strict=True)))
