"""A Gradio page for talking about a picture. It needs the `app` extra, and a model that has learnt to write answers.

    python examples/app.py runs/joint

In a Space, set the variable VDBERT_MODEL instead.
"""

import html
import os
import sys

import gradio as gr
from transformers import pipeline

from vdbert_hf.attention import round_attention
from vdbert_hf.plots import plot_regions


def build(pipe) -> gr.Blocks:
    def choose(picture):
        """Extract a picture's regions, once, and start a new dialog."""
        return None if picture is None else pipe.regions(picture), [], [], None, None

    def ask(picture, regions, history, caption, question, candidates):
        if picture is None or not question.strip():
            raise gr.Error("Choose a picture and type a question.", print_exception=False)
        regions = regions or pipe.regions(picture)
        request = {"image": regions, "question": question, "caption": caption, "history": history}
        options = [line.strip() for line in candidates.splitlines() if line.strip()]
        try:
            answers = pipe(**request, candidates=options or None)
        except ValueError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from None
        answer = answers[0]["answer"]
        looked = plot_regions(picture, round_attention(pipe, answer=answer, **request))
        history = [*history, (question, answer)]
        roles = ("user", "assistant")
        # The chat renders HTML even with Markdown off.
        turns = (turn for pair in history for turn in zip(roles, pair, strict=True))
        messages = [{"role": role, "content": html.escape(text)} for role, text in turns]
        return regions, history, messages, {a["answer"]: a["score"] for a in reversed(answers)}, looked, ""

    with gr.Blocks(title="VD-BERT", analytics_enabled=False) as page:
        regions, history = gr.State(), gr.State([])
        gr.Markdown("# VD-BERT\nChoose a picture and ask about it.")
        with gr.Row():
            with gr.Column():
                picture = gr.Image(label="Picture", type="pil", image_mode=None, sources=["upload"], height=320)
                caption = gr.Textbox(label="Caption (optional)")
                candidates = gr.Textbox(label="Candidates, one a line (optional)", lines=3)
            with gr.Column():
                chat = gr.Chatbot(label="Dialog", render_markdown=False, latex_delimiters=[], height=420)
                question = gr.Textbox(label="Question", submit_btn=True)
            with gr.Column():
                ranked = gr.Label(label="Answers", show_heading=False)
                looked = gr.Plot(label="Attention", format="png", show_label=False)
        shown = [regions, history, chat, ranked, looked]
        picture.change(choose, picture, shown, concurrency_id="model")
        chat.clear(list, None, history)
        inputs = [picture, regions, history, caption, question, candidates]
        question.submit(ask, inputs, [*shown, question], concurrency_id="model")
    return page


if __name__ == "__main__":
    if not (model := sys.argv[1] if len(sys.argv) > 1 else os.environ.get("VDBERT_MODEL")):
        sys.exit(__doc__)
    # Gradio listens on loopback unless GRADIO_SERVER_NAME says otherwise, as it does in a Space.
    build(pipeline("visual-dialog", model=model)).launch()
