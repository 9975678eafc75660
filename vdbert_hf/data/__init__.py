"""From dialog files to plain records."""
