"""Text files that are written as a run goes. They are not staged, because they are wanted most when it fails."""

import io
from pathlib import Path

from archsim.io.failures import writing
from archsim.io.guard import current_guard


class Log(io.TextIOWrapper):
    """A new text file that reports a failed write as one message. It may also be a device or a pipe."""

    def __init__(self, path: Path, role: str, line_buffering: bool = False) -> None:
        self._description = f"{role} to {path}"
        current_guard().claim(path, role, device_allowed=True)
        with writing(self._description):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("wb")
        super().__init__(file, encoding="utf-8", errors="backslashreplace", line_buffering=line_buffering)

    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except OSError:
            with writing(self._description):  # Entering it for every line would double the cost of a line.
                raise

    def close(self) -> None:
        with writing(self._description):
            super().close()
