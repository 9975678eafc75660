"""Train one stage, from a BERT or from a VD-BERT checkpoint. Running a killed command again resumes it."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any, get_args

from transformers import HfArgumentParser, set_seed
from transformers.utils import CONFIG_NAME

from ..common.files import replacing, write_json
from ..data.builder import load_visdial
from ..model.config import Attention, VDBertConfig
from ..model.modeling import VDBertForVisualDialog
from ..model.processor import History, VDBertProcessor
from ..training.arguments import VDBertTrainingArguments
from ..training.trainer import VDBertTrainer
from .checkpoints import load_checkpoint, load_config, saving_into
from .options import add_picture_flags
from .recipes import recipe_flags
from .runs import RUN_NAME, begin_run, describe_run, starting_point

_REQUIRED = ("stage", "model", "dialogs", "output_dir")
_PICTURE_FLAGS = ("regions", "images", "no_image")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = HfArgumentParser(
        VDBertTrainingArguments,
        prog="vdbert train",
        description=__doc__,
        usage="%(prog)s --stage STAGE --model ID_OR_DIR --dialogs FILE --output_dir DIR [--config RECIPE.yaml] [flags]",
        allow_abbrev=False,
    )
    parser.set_defaults(stage=None)
    files = parser.add_argument_group("files")
    files.add_argument("--config", metavar="RECIPE.yaml", help="any of these flags; the command line wins")
    files.add_argument("--model", metavar="ID_OR_DIR", help="a BERT or a VD-BERT checkpoint")
    files.add_argument("--dialogs", metavar="FILE")
    files.add_argument("--dense", metavar="FILE", help="relevance labels of --dialogs")
    files.add_argument("--eval_dialogs", metavar="FILE", help="held-out dialogs, evaluated at least at the end")
    files.add_argument("--eval_dense", metavar="FILE", help="relevance labels of --eval_dialogs")
    files.add_argument("--overwrite_output_dir", action="store_true", help="replace what another run left there")
    add_picture_flags(parser).add_argument("--no_image", action="store_true", help="train on the text alone")

    saved = parser.add_argument_group("settings that are saved with the model; by default, those of --model")
    saved.add_argument("--extractor", metavar="NAME", help="what turns pictures into regions")
    saved.add_argument("--ranking_attention", choices=get_args(Attention))
    saved.add_argument("--history", choices=get_args(History))
    saved.add_argument("--from_scratch", action="store_true", help="take only the sizes and vocabulary of the BERT")
    saved.add_argument("--dropout", type=float, help="of hidden states and of attention")
    saved.add_argument("--max_context_length", type=int, help="positions from [CLS] to [PRED], regions included")
    saved.add_argument("--max_answer_tokens", type=int)

    args = parser.parse_args(argv)
    if args.config:
        flags = recipe_flags(args.config, parser)
        if any(getattr(args, name) for name in _PICTURE_FLAGS):
            overridden = (*_PICTURE_FLAGS, *(() if args.images else ("extractor",)))
            flags = {name: words for name, words in flags.items() if name not in overridden}
        args = parser.parse_args([word for words in flags.values() for word in words] + argv)
    if missing := [f"--{name}" for name in _REQUIRED if getattr(args, name) is None]:
        parser.error(f"the following arguments are required: {', '.join(missing)}")
    if args.eval_dense and not args.eval_dialogs:
        parser.error("--eval_dense needs --eval_dialogs")
    if args.no_image and args.extractor:
        parser.error("--no_image takes no --extractor")
    return args


def run(args: argparse.Namespace) -> str | None:
    names = [field.name for field in dataclasses.fields(VDBertTrainingArguments) if field.init]
    settings = VDBertTrainingArguments(**{name: getattr(args, name) for name in names})
    record = describe_run(args, settings.world_size)
    checkpoint = starting_point(args, record)
    record["resumed_from"] = checkpoint and checkpoint.name
    with settings.main_process_first(desc="dialogs"):
        dialogs = load_visdial(args.dialogs, args.dense)
        held_out = load_visdial(args.eval_dialogs, args.eval_dense) if args.eval_dialogs else None

    set_seed(settings.seed)
    model, processor = _load(args)
    expects_pictures = model.config.region_feature_size is not None
    trainer = VDBertTrainer(
        model,
        settings,
        processing_class=processor,
        train_dataset=dialogs,
        eval_dataset=held_out,
        regions=args.regions,
        images=args.images,
        extractor=args.extractor,
    )
    if expects_pictures and model.config.region_feature_size is None:
        raise ValueError("These dialogs name no pictures. Give --regions or --images, or --no_image for text alone.")
    trainer.accelerator.wait_for_everyone()
    if settings.should_save:
        begin_run(args.output_dir, record, checkpoint)

    metrics = trainer.train(checkpoint).metrics
    if settings.should_save:
        with saving_into(args.output_dir) as folder:
            trainer.save_model(str(folder), _internal_call=True)
            write_json(folder / RUN_NAME, record | {"metrics": metrics}, indent=2)
    if held_out is not None:
        metrics |= trainer.evaluate()
    if not trainer.is_world_process_zero():
        return None
    write_json(Path(args.output_dir, RUN_NAME), record | {"metrics": metrics}, indent=2)
    with replacing(Path(args.output_dir, CONFIG_NAME)) as temporary:
        model.config.to_json_file(temporary)  # Its log has the evaluation now.
    trainer.create_model_card()
    if settings.push_to_hub:
        trainer.push_to_hub()
    return json.dumps(metrics)


def _load(args: argparse.Namespace) -> tuple[VDBertForVisualDialog, VDBertProcessor]:
    fields = _given(
        ranking_attention=args.ranking_attention,
        hidden_dropout_prob=args.dropout,
        attention_probs_dropout_prob=args.dropout,
    )
    limits = _given(
        history=args.history, max_context_length=args.max_context_length, max_answer_tokens=args.max_answer_tokens
    )
    if not isinstance(config := load_config(args.model), VDBertConfig):
        model = VDBertForVisualDialog.from_bert(args.model, from_scratch=args.from_scratch, seed=args.seed, **fields)
        processor = VDBertProcessor.from_bert(args.model, **limits)
    elif args.from_scratch:
        raise ValueError(f"--from_scratch takes the sizes of a plain BERT, but {args.model} is a VD-BERT.")
    else:
        changes_attention = args.ranking_attention not in (None, config.ranking_attention)
        if changes_attention and args.stage == "generative" and config.has_trained("nsp"):
            raise ValueError("The generative stage cannot change --ranking_attention: it does not retrain ranking.")
        model, processor = load_checkpoint(args.model, dtype="float32", **fields)
        for name, value in limits.items():
            setattr(processor, name, value)
    context, answer, positions = (
        processor.max_context_length,
        processor.max_answer_tokens,
        config.max_position_embeddings,
    )
    if min(context, answer) < 1 or context + answer >= positions:
        raise ValueError(
            f"--max_context_length and --max_answer_tokens must be positive, and together below the model's "
            f"{positions} positions; got {context} and {answer}."
        )
    if args.no_image:
        model.bert.reset_regions(None)
    return model, processor


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
