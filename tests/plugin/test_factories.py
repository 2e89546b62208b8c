"""A wrong factory gets one plain message, and no case runs."""

import pytest

from tests.plugin.projects import ending, output, verdicts


def refusal(result):
    assert (result.ret, verdicts(result)) == (pytest.ExitCode.USAGE_ERROR, [])
    result.assert_outcomes()
    message = str(result.stderr)
    assert message.count("ERROR:") == 1
    assert "conformance/harness" not in message
    return message


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "is empty. Name it as module:name"),
        ("mymodule", "'mymodule' has no colon"),
        ("mymodule:", "is not the name of a factory"),
        ("mymodule.py:factory", "not its file: mymodule:factory"),
        ("mymodul:factory", "Did you mean mymodule?"),
        ("mymodule:factroy", "mymodule has no 'factroy'. Did you mean factory?"),
        ("mymodule:build", "It defines Mine, factory, right."),
        ("mymodule:os", "not callable: its type is module"),
        ("postgres://me:hunter2@host/db", "postgres://me:***@host/db"),
    ],
)
def test_a_wrong_name(project, spec, message):
    assert message in refusal(project.pytest(f"--provider={spec}"))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import no_such_driver", "import no_such_driver\nModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("sys.exit(0)", "importing mymodule raised SystemExit"),
        ("pytest.importorskip('no_such_driver')", "importing mymodule raised Skipped"),
        ("def factory(store, url): ...", "missing a required argument: 'url'"),
        ("def factory(store): raise KeyError('DSN')", "the factory raised KeyError: 'DSN'"),
        ("def factory(store): pytest.skip('no server')", "the factory raised Skipped: no server"),
        ("def factory(store): Mine()", "the factory returned None"),
        ("def factory(store): return Mine", "`return Mine(...)`"),
        ("def factory(store): yield Mine()", "the factory yields"),
        ("def factory(store): return {}", "returned a dict, which has no method capabilities()"),
    ],
)
def test_a_wrong_factory(project, code, message):
    project.provider(rest=code)
    assert message in refusal(project.certify())


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("async def connect(self): raise OSError('refused')", "connect() raised OSError: refused"),
        ("def connect(self): pass", "`connect` must be a coroutine"),
        ("def get_tasks(self, **filters): return []", "`get_tasks` is not async"),
        ("def delete_task(self, id): pass", "`delete_task` is not async"),
        ("async def capabilities(self): pass", "`def`, not `async def`"),
        ("def capabilities(self): return {}", "must return a conformance.Capabilities, not {}"),
        ("def capabilities(self): return self.pool", "It must work before connect()"),
        ("capabilities = Capabilities(max_file_bytes=1, max_state_bytes=1)", "must be a method"),
        ("max_bytes = float('inf')", "must be ints"),
    ],
)
def test_a_wrong_provider(project, method, message):
    project.provider(f"    {method}")
    assert message in refusal(project.certify())


def test_a_factory_that_hangs(project):
    project.provider(rest="async def factory(store): await asyncio.sleep(60)")
    assert "factory() did not return" in refusal(project.certify("--conformance-timeout=0.01"))


def test_a_connect_that_hangs(project):
    project.provider("    async def connect(self): await asyncio.sleep(60)")
    assert "connect() did not return" in refusal(project.certify("--conformance-timeout=0.2"))


@pytest.mark.parametrize("flag", ["persistent", "multi_instance"])
def test_a_claim_that_needs_a_store(project, flag):
    claims = f"Capabilities(max_file_bytes=1, max_state_bytes=1, {flag}=True)"
    project.provider(f"    def capabilities(self): return {claims}", "factory = Mine")
    assert f"claims {flag}, so" in refusal(project.certify())


def test_a_missing_server_is_its_message_alone(project):
    project.provider(
        rest="""
        from conformance.servers import ServerError
        def factory(store): raise ServerError("No PostgreSQL. Set the URL.")
        """
    )
    assert refusal(project.certify()).strip() == "ERROR: No PostgreSQL. Set the URL."


def test_a_store_with_data_is_left_untouched(project):
    project.provider(
        rest="""
        async def factory(store):
            provider = Mine()
            await provider.connect()
            await provider.create_task(agent_id="a", input="real work")
            await provider.disconnect()
            store.on_drop(lambda: open("wiped", "w").close())
            return provider
        """
    )
    assert "already holds tasks" in refusal(project.certify())
    assert not (project.path / "wiped").exists()


SHARES_ITS_TABLE = """
    table = {}
    def factory(store):
        provider = Mine()
        provider.conversations = table
        return provider
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_store_found_with_data_later_stops_the_run(project, workers):
    project.provider(rest=SHARES_ITS_TABLE)
    result = project.certify("-n", workers)
    assert ending(result) == (pytest.ExitCode.USAGE_ERROR, "INCOMPLETE")
    assert output(result).count("already holds conversations") == 1
    assert "failed" not in result.parseoutcomes()


def test_a_refused_run_replaces_an_older_report(project):
    project.certify("--conformance-report=report.json")
    project.provider(rest="factory = None")
    refusal(project.certify("--conformance-report=report.json"))
    (provider,) = project.json()["providers"]
    assert (provider["verdict"], provider["capabilities"]) == ("incomplete", None)


@pytest.mark.parametrize(
    "code",
    [
        "factory = Mine",
        "async def factory(store): return Mine()",
        "def factory(url='memory://'): return Mine() if url == 'memory://' else None",
        "Mine.get_task = lambda self, id: PlainProvider.get_task(self, id)",
    ],
)
def test_every_legal_kind_of_factory_conforms(project, code):
    project.provider(rest=code)
    assert ending(project.certify()) == (0, "CONFORMS")


@pytest.mark.parametrize("method", ["get_task", "get_tasks", "disconnect"])
def test_a_half_built_provider_still_runs(project, method):
    project.provider(f"    {method} = None")
    result = project.certify()
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert f"Fix first: `{method}` is not implemented" in output(result)


def test_a_finished_cases_provider_is_freed_although_it_holds_itself(project):
    project.provider(
        rest="""
        import weakref
        alive = weakref.WeakSet()
        def factory(store):
            provider = Mine()
            provider.itself = provider
            alive.add(provider)
            with open("alive", "w") as file:
                file.write(str(len(alive)))
            return provider
        """
    )
    project.certify_apart()
    assert (project.path / "alive").read_text() == "1"


@pytest.mark.parametrize("annotation", ["OnlyForTypeCheckers", "len[int]"])
def test_annotations_are_never_evaluated(project, annotation):
    """`list[Event]` is like the second in an event log, which has a method named `list`."""
    factory = f"def factory(store: {annotation}, make=factory): return make(store)"
    project.provider(rest=factory)
    assert ending(project.certify()) == (0, "CONFORMS")

    project.provider(f"    def get_tasks(self, **filters) -> {annotation}: return []")
    assert "`get_tasks` is not async" in refusal(project.certify())
