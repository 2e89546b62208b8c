"""What the SQLite and PostgreSQL providers share: the layout, the statements and the records."""
