"""From pixels or feature files to regions."""
