"""The pytest plugin: options, factory loading, collection and known failures."""
