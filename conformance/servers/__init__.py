"""Throwaway PostgreSQL and MongoDB servers for factories and tests.

Importing this package imports neither pytest nor a database driver.
"""

from conformance.servers.errors import ServerError
from conformance.servers.mongodb import LocalMongoDB
from conformance.servers.postgres import LocalPostgres
from conformance.servers.run import mongodb_url, postgres_url, shared_run

__all__ = [
    "LocalMongoDB",
    "LocalPostgres",
    "ServerError",
    "mongodb_url",
    "postgres_url",
    "shared_run",
]
