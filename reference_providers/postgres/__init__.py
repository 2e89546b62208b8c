"""The PostgreSQL provider, on asyncpg."""

from reference_providers.base.configuration import missing_driver

try:
    import asyncpg  # noqa: F401
except ImportError as error:
    raise missing_driver("asyncpg", "postgres") from error

from reference_providers.postgres.certification import factory, plain_factory
from reference_providers.postgres.provider import PostgresProvider

__all__ = ["PostgresProvider", "factory", "plain_factory"]
