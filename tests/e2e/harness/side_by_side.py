"""Tests that mostly wait run all at once, in threads of one worker, so that they can take their time."""
import functools
import inspect
import time
from concurrent.futures import Future

import pytest

from .real_brokers import RealBrokers
from .site import Site
from .sockets import spawn

# Programs that all start in the same moment would hold up the tests that are already counting time.
_SECONDS_BETWEEN_STARTS = 0.25


def side_by_side(case):
    """Makes a test of a function that takes `site` and its parameters, but no other fixture.

    A parameter `broker` is given as a name (see `on_brokers`), and arrives as that broker, running.
    What the function returns is printed, for `pytest -rP`.
    """
    @functools.wraps(case)
    def test(stage, request, **_):
        __tracebackhide__ = True
        stage.report(request.node)

    names = ["stage", "request", *list(inspect.signature(case).parameters)[1:]]
    test.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
    test.case = case
    return pytest.mark.side_by_side(pytest.mark.xdist_group("side_by_side")(test))


def _parameters(item):
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


class Stage:
    """Starts all such tests among `items`. Each then only has to wait for its own outcome."""

    def __init__(self, site, items):
        items = [item for item in items if hasattr(getattr(item, "function", None), "case")]
        self._brokers = RealBrokers(site, {_parameters(item).get("broker") for item in items})
        self._outcomes = {item: Future() for item in items}
        self._logs = {}
        for number, item in enumerate(items):
            thread = spawn(self._play, item, Site(site.folder / f"{item.originalname[:60]}-{number}"))
            site.callback(thread.join)
            time.sleep(_SECONDS_BETWEEN_STARTS)

    def report(self, item):
        __tracebackhide__ = True
        if failure := self._outcomes[item].exception():
            for title, text in self._logs.get(item, ()):
                item.add_report_section("call", title, text)
            raise failure
        print(self._outcomes[item].result() or "")

    def _play(self, item, site):
        __tracebackhide__ = True
        try:
            with site:
                site.folder.mkdir()
                parameters = _parameters(item)
                if "broker" in parameters:
                    parameters["broker"] = self._brokers.get(parameters["broker"], site)
                result = item.function.case(site, **parameters)
        except BaseException as failure:  # pytest's skips and failures are no `Exception`
            try:
                self._logs[item] = list(site.logs())
            finally:
                self._outcomes[item].set_exception(failure)
        else:
            self._outcomes[item].set_result(result)
