"""Every method, field and list as data, so that one rule can try them all."""
