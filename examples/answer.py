"""Rank and write answers about a picture.

python examples/answer.py demo demo/scenes/images/6000.png
"""

import sys

from transformers import pipeline

import vdbert_hf  # noqa: F401  (registers the pipeline)

model, image = sys.argv[1:]
pipe = pipeline("visual-dialog", model=model)

question = "what shape is the green one?"
[written] = pipe(image=image, question=question)
print(written)

places = ["at the top left", "at the top right", "at the bottom left", "at the bottom right"]
print(pipe(image=image, question="where is it?", history=[(question, written["answer"])], candidates=places, top_k=2))
