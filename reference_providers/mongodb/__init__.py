"""The MongoDB provider, on PyMongo's `AsyncMongoClient` or on motor."""

from reference_providers.base.configuration import missing_driver

try:
    import pymongo  # noqa: F401
except ImportError:
    raise missing_driver("pymongo", "mongodb") from None

from reference_providers.mongodb.factories import factory, motor_factory
from reference_providers.mongodb.provider import MongoDBProvider

__all__ = ["MongoDBProvider", "factory", "motor_factory"]
