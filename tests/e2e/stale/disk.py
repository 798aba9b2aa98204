"""A disk that takes as long over a write as a test wants, for the program started with `env`."""
import contextlib

from harness import wait_until

from .clock import build_library, preloading


class SlowDisk:
    def __init__(self, folder):
        self._folder = folder / "slow-disk"
        self._folder.mkdir()
        self.env = {**preloading(build_library("disk", self._folder)),
                    "FRESHGATE_TEST_DISK": str(self._folder)}

    @contextlib.contextmanager
    def holding(self, text):
        """Meanwhile, no write to the state folder that contains `text` comes to an end."""
        (self._folder / "text").write_text(text)
        try:
            yield
        finally:
            (self._folder / "text").unlink()

    def wait_held(self):
        __tracebackhide__ = True
        wait_until((self._folder / "held").exists, "a write to be held back")
