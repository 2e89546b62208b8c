"""A report on the real catalog: one right provider, and one whose every text is hostile."""

from conformance import Capabilities
from conformance.harness.catalog import all_cases
from conformance.harness.outcomes import CallRecord, Failure
from conformance.harness.settings import Settings
from conformance.report.model import CaseReport, made_printable
from conformance.report.verdicts import ProviderRun, build_report

MARKUP = (
    "</code></pre></details><script>document.title='owned'</script><img src=x> "
    "````\n# [link](https://example.invalid) **bold** | &amp;"
)
HOSTILE = f"{MARKUP} \x00 \ud800 mongodb://me:hunter2@db"
AS_SHOWN = rf"{MARKUP} \x00 \ud800 mongodb://me:***@db"

RACE = [
    CallRecord(call="first()", outcome="-> True", actor="caller 1", start=1.0, end=3.0),
    CallRecord(call="second()", outcome=f"-> {HOSTILE}", actor="caller 2", start=2.0, end=4.0),
    CallRecord(call="the clock moves", start=4.5, end=4.5),
    CallRecord(call="third()", outcome="has not returned", start=500.0, end=None),
]


def sample_report(failing=2):
    claims = Capabilities(max_file_bytes=2**20, max_state_bytes=2**20, leases=True)
    passes = {case.id: CaseReport(id=case.id, outcome="passed") for case in all_cases()}
    failures = {
        case.id: made_printable(
            CaseReport(
                id=case.id,
                outcome="failed",
                rerun="pytest",
                failure=Failure(
                    message=HOSTILE,
                    expected="True",
                    actual=HOSTILE,
                    cause=f"{number} {HOSTILE}",
                    traceback=HOSTILE,
                    snippet=HOSTILE,
                    calls=RACE,
                    is_race=number == 0,
                ),
            )
        )
        for number, case in enumerate(all_cases()[:failing])
    }
    runs = [
        ProviderRun("stores.good:factory", claims, passes),
        ProviderRun("stores.__bad__:factory", claims, passes | failures),
    ]
    return build_report(runs, settings=Settings(seed=7))
