"""The code in the project's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "model_card.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each Python, shell or JSON example as (language, code)."""
    return re.findall(r"^```(python|sh|json)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)
