"""The `vdbert` program. A command is a module with `parse(argv)`, and a `run` that returns or yields what to print."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

COMMANDS = {
    "demo": "train a small model on drawn pictures and talk to it",
    "train": "train one stage",
    "predict": "rank the options of a dialog file",
    "evaluate": "score predictions with the VisDial metrics",
    "ensemble": "combine several models' predictions",
    "extract": "turn a folder of pictures into regions",
    "download": "fetch VisDial",
    "export": "write dialogs as a Parquet dataset",
    "chat": "talk about a picture",
    "convert": "convert a checkpoint of the original code",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="vdbert",
        description="Visual dialog with VD-BERT.",
        epilog="\n".join(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see vdbert COMMAND --help")
    args = parser.parse_args(argv)
    command = import_module(f".{args.command}", __name__)
    stdout = sys.stdout
    try:
        options = command.parse(args.arguments)
        with redirect_stdout(sys.stderr):  # The Trainer prints its logs.
            result = command.run(options) or ()
            for line in [result] if isinstance(result, str) else result:
                print(line, file=stdout, flush=True)
    except BrokenPipeError:  # Whoever was reading, such as `head`, has had enough.
        return 1
    except (ValueError, OSError) as error:
        print(f"vdbert {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        distributed = sys.modules.get("torch.distributed")  # Only some commands import torch.
        if distributed and distributed.is_available() and distributed.is_initialized():
            distributed.destroy_process_group()
    return 0
