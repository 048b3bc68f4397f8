import pytest
from playwright.sync_api import sync_playwright

from driftwire.agents.demo.scenario import generate_scenario
from driftwire.agents.store.database import open_database
from tests.agents.command_line import replay_records


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def engine(tmp_path):
    """The empty database that commands read by default."""
    engine = open_database(f"sqlite:///{tmp_path / 'driftwire.db'}")
    yield engine
    engine.dispose()


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The output directory of a replay of the demo's streams."""
    return replay_records(tmp_path_factory.mktemp("demo"), generate_scenario(1, 1_790_000_000 * 10**6))


@pytest.fixture(scope="module")
def browser(program):
    """Not session-scoped, since Playwright occupies the thread's event loop."""
    executable = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Open a file. Fail if it scrolls horizontally, requests another URL or causes a console message."""
    context = browser.new_context(offline=True)
    unexpected_events = []

    def open_file(path, width=1280):
        page, url = context.new_page(), path.resolve().as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url == url or unexpected_events.append(request.url))
        page.on("console", lambda message: unexpected_events.append(message.text))
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, "the page scrolls horizontally"
        return page

    yield open_file
    context.close()
    assert not unexpected_events
