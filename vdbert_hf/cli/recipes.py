"""Recipes: a command's flags, written as YAML."""

import argparse
import json
from pathlib import Path

import yaml

from ..common.files import located


def recipe_flags(path: str, parser: argparse.ArgumentParser) -> dict[str, list[str]]:
    """Each setting of the recipe as it would be typed, so that the parser checks both alike."""
    actions = {action.dest: action for action in reversed(parser._actions)}
    flags = {}
    with located(path):
        try:
            recipe = yaml.safe_load(Path(path).read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML ({' '.join(str(error).split())}).") from None
        if not isinstance(recipe, dict):
            raise ValueError("a recipe must map flags to values, such as `stage: dense`.")
        for name, value in recipe.items():
            if name not in actions or name in ("config", "help"):
                raise ValueError(f"there is no setting {name!r}; see vdbert train --help.")
            if value is None:
                continue
            if actions[name].nargs == 0:
                if not isinstance(value, bool):
                    raise ValueError(f"{name} must be true or false; got {value!r}.")
                flags[name] = [f"--{name}"] if value else []
            elif isinstance(value, list):
                flags[name] = [f"--{name}", *map(str, value)]
            elif value is False and "no" in (actions[name].choices or ()):
                flags[name] = [f"--{name}=no"]  # YAML reads the `no` of `save_strategy: no` as false.
            else:
                flags[name] = [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]
    return flags
