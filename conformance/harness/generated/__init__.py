"""Generated values, and the snippets that reproduce their failures."""
