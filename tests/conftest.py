import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def default_width(monkeypatch):
    """Reports wrap at `COLUMNS`, which a shell or pytest-xdist may have set."""
    monkeypatch.delenv("COLUMNS", raising=False)


def pytest_addoption(parser):
    parser.addoption("--regenerate", action="store_true", help="write the golden reports in tests/golden/ anew")


def pytest_configure():
    """`nohup` and a shell's `&` ignore these signals, and so would the programs to which the tests send them.

    A handler that does nothing serves this process as well, and programs do not inherit it.
    """
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
