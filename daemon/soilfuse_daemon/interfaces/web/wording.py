"""The station's messages as a phone shows them: with no command, option or folder of the station's computer.

A message that the page can show has what only a terminal's user could type in backticks within parentheses, and reads
whole without it.
"""

import os
import re
from pathlib import Path

from soilfuse_daemon.core.config import Config
from soilfuse_daemon.instruments.xrays import MAY_BE_ON

_FOR_A_TERMINAL = re.compile(r" \(`[^`]*`\)")
_FOLDERS_OF_A_PATH = re.compile(r"(?<!\S)(?:/|[A-Z]:\\)(?:[^\s/\\]+[/\\])+")


def without_commands(text: str) -> str:
    return _FOR_A_TERMINAL.sub("", text)


class Wording:
    def __init__(self, config: Config) -> None:
        self._folders = [Path(config.state), *(Path(each.path) for each in config.folders.values())]

    def plain(self, text: str) -> str:
        """A path keeps its last name. The station's own folders are known, and so may have spaces in theirs."""
        for folder in filter(Path.is_absolute, self._folders):
            text = text.replace(f"{folder}{os.sep}", "/folder/").replace(str(folder), folder.name)
        return _FOLDERS_OF_A_PATH.sub("", without_commands(text))

    def of_the_past(self, *texts: str) -> str:
        """For remarks and answers, which may outlast the warning of X-rays. The page has that from the state."""
        lines = (self.plain(text.replace(MAY_BE_ON, "")).strip() for text in texts)
        return "\n".join(dict.fromkeys(filter(None, lines)))
