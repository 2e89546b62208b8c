"""The plugin in a project that has tests, fixtures, options and plugins of its own."""

import pytest

from tests.plugin.projects import CASES, LOSES_TITLES, PROVIDER, TINY_CATALOG, ending, output

OWNS_PROVIDER = "def pytest_addoption(parser): parser.addoption('--provider', default='openai')"


def test_without_a_provider_only_the_entry_module_loads(project):
    project.write(
        "test_mine.py",
        """
        import sys
        def test_nothing_is_loaded():
            ours = {name for name in sys.modules if name.startswith(("conformance", "msgspec"))}
            assert ours == {"conformance", "conformance.plugin", "conformance.plugin.entry"}
        """,
    )
    result = project.pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    assert "conformance:" not in output(result)


def test_the_users_tests_run_only_when_typed(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = mine")
    project.write("mine/test_mine.py", "def test_mine(): assert len([]) == 1")
    assert ending(project.certify()) == (0, "CONFORMS")
    result = project.certify("mine")
    assert ending(result) == (1, "CONFORMS")
    result.assert_outcomes(passed=CASES - 1, skipped=1, failed=1)
    assert "assert 0 == 1" in output(result)


def test_a_project_keeps_its_own_provider_option(project):
    project.write("conftest.py", OWNS_PROVIDER)
    project.write(
        "test_mine.py", "def test(pytestconfig): assert pytestconfig.option.provider == 'x'"
    )
    project.pytest("--provider=x").assert_outcomes(passed=1)
    project.provider(LOSES_TITLES)
    result = project.pytest("--provider=x", "--conformance-provider=mymodule:factory")
    assert "Rerun: pytest --conformance-provider=mymodule:factory" in output(result)


def test_a_conftest_found_late_may_own_the_option_too(project):
    project.write("deep/conftest.py", OWNS_PROVIDER)
    project.write("deep/test_mine.py", "def test_mine(): pass")
    project.pytest().assert_outcomes(passed=1)


@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_no_fixture_setting_or_async_plugin_gets_hold_of_a_case(project, mode):
    project.write(
        "pytest.ini",
        f"""
        [pytest]
        addopts = --strict-markers --strict-config -W error
        python_functions = check_*
        asyncio_mode = {mode}
        asyncio_default_fixture_loop_scope = function
        """,
    )
    project.write(
        "conftest.py",
        """
        import inspect, pytest

        @pytest.fixture(autouse=True)
        def provider(): raise RuntimeError("the project's own")

        def pytest_collection_modifyitems(items):
            for item in items:
                if inspect.iscoroutinefunction(item.function) and "db" not in item.fixturenames:
                    item.add_marker("asyncio")
        """,
    )
    result = project.pytester.runpytest_subprocess(*TINY_CATALOG, PROVIDER)
    assert ending(result) == (0, "CONFORMS")
    result.stdout.fnmatch_lines(["plugins:*anyio*"])


def test_the_users_async_tests_still_run_beside_the_kit(project):
    project.write(
        "test_mine.py",
        """
        import pytest

        @pytest.fixture
        def anyio_backend(): return "asyncio"

        @pytest.mark.anyio
        async def test_on_anyio(): pass

        @pytest.mark.asyncio
        async def test_on_asyncio(): pass
        """,
    )
    result = project.pytester.runpytest_subprocess(*TINY_CATALOG, PROVIDER, "test_mine.py")
    assert ending(result) == (0, "CONFORMS")
    result.assert_outcomes(passed=CASES + 1, skipped=1)


def test_the_real_contract_runs_from_a_folder_with_one_file(project):
    (project.path / "plain.py").rename(project.path / "mymodule.py")
    result = project.pytester.runpytest_subprocess(PROVIDER, "conformance::lifecycle")
    assert ending(result) == (0, "INCOMPLETE")
    assert result.parseoutcomes()["passed"] > 5
