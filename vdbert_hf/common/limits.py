"""The largest inputs that are taken. Files and calls are held to the same ones."""

MAX_CHARACTERS = 20_000
MAX_OPTIONS = 100_000


def check_length(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"A text may have {MAX_CHARACTERS:,} characters; {text[:30]!r}... has {len(text):,}.")
    return text


def check_option_count(count: int) -> None:
    if not 0 < count <= MAX_OPTIONS:
        raise ValueError(f"A round needs 1 to {MAX_OPTIONS:,} options; got {count:,}.")
