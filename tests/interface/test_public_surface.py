import copy
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from textwrap import dedent
from typing import get_args, get_type_hints

import pytest
from mypy import api as mypy

import conformance
from conformance import UNSET, Lease, LeaseAttempt

DRIVERS = {"aiosqlite", "asyncpg", "pymongo", "motor"}


def test_every_name_of_the_contract_is_importable():
    names = """Conversation Message FileRecord Task TaskComment TaskResult NewEvent Event EventPage
        EventSummary Lease LeaseAttempt Page Capabilities StorageError ValidationError NotFoundError
        StorageLimitError NotConnectedError UnavailableError UNSET normalize_json Store
        StorageProvider EventLog"""
    star = {}
    exec("from conformance import *", star)
    assert set(names.split()) <= set(star) & set(dir(conformance))
    assert not hasattr(conformance, "Unknown")


def test_the_types_can_be_read_at_run_time():
    assert get_type_hints(conformance.EventLog.append)["return"] == list[conformance.Event]
    assert len(get_args(conformance.TaskStatus)) == 6
    assert get_args(conformance.Order) == ("asc", "desc")


@pytest.mark.parametrize(
    ("name", "status", "code"),
    [
        ("ValidationError", 400, "VALIDATION_ERROR"),
        ("NotFoundError", 404, "NOT_FOUND"),
        ("StorageLimitError", 413, "STORAGE_LIMIT_EXCEEDED"),
        ("NotConnectedError", 500, "NOT_CONNECTED"),
        ("UnavailableError", 503, "STORAGE_UNAVAILABLE"),
    ],
)
def test_an_error_carries_its_status_and_code(name, status, code):
    error = getattr(conformance, name)("why")
    assert isinstance(error, conformance.StorageError)
    assert (error.status_code, error.code, str(error)) == (status, code, "why")


def test_unset_stays_itself():
    assert copy.deepcopy(UNSET) is pickle.loads(pickle.dumps(UNSET)) is UNSET


def test_an_attempt_is_true_when_acquired():
    lease = Lease(key="k", owner="o", expires_at=datetime.now(UTC))
    assert LeaseAttempt(acquired=True, lease=lease)
    assert not LeaseAttempt(acquired=False, lease=lease)


@pytest.mark.parametrize(
    ("statement", "drivers"),
    [
        ("from conformance import *", set()),
        ("from reference_providers import BaseStorageProvider, MemoryProvider, from_url", set()),
        ("from reference_providers import SQLiteProvider", {"aiosqlite"}),
        ("from reference_providers import PostgresProvider", {"asyncpg"}),
        ("from reference_providers import MongoDBProvider", {"pymongo"}),
    ],
)
def test_an_import_brings_no_pytest_and_no_other_driver(statement, drivers):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"pytest", "hypothesis", *DRIVERS} == drivers


def test_mypy_accepts_the_base_class_and_catches_a_wrong_signature(tmp_path, pytestconfig):
    protocols = [name for name in conformance.__all__ if name.endswith("Provider")]
    source = tmp_path / "typed.py"
    source.write_text(
        dedent("""
            from typing import Any
            import conformance
            from reference_providers.base import BaseStorageProvider

            class Wrong(BaseStorageProvider):
                async def get_task(self, id: int) -> Any: ...  # type: ignore[override]

            wrong: conformance.StorageProvider = Wrong()
        """)
        + "".join(f"a{name}: conformance.{name} = BaseStorageProvider()\n" for name in protocols)
    )
    cache = pytestconfig.rootpath / ".mypy_cache"
    report, _, _ = mypy.run(["--strict", f"--cache-dir={cache}", str(source)])
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert len(protocols) == 7
    assert len(errors) == 1 and '"Wrong"' in errors[0], report
    assert "def get_task(self, id: str)" in report
