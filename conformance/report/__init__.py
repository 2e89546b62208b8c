"""One result of a run, rendered to the terminal, JSON, Markdown and HTML."""
