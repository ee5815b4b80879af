"""One command's conversation with the operator, at the terminal, on the page or over MQTT."""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from soilfuse_daemon.messages import Prompt
from soilfuse_drivers.errors import InputError, ScanStoppedError

GO, CANCEL = "go", "cancel"
_PATIENCE_S = 30 * 60.0


class Dialogue:
    """`listener` hears of every change, and of each remark."""

    def __init__(self, listener: Callable[["Dialogue", str], None] = lambda dialogue, remark: None) -> None:
        self.listeners = [listener]
        self.stop = threading.Event()
        self.prompt: Prompt | None = None
        self.doing = ""
        self.progress: float | None = None
        self._answers: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()

    def ask(self, kind: str, text: str, choices: tuple[str, ...] = (GO,), fires: bool = False) -> str:
        """Waits for one of the choices. Cancelling, or leaving it for half an hour, raises."""
        prompt = self.prompt = Prompt(secrets.token_hex(4), kind, text, (*choices, CANCEL), fires)
        self.doing, self.progress = "", None
        deadline = time.monotonic() + _PATIENCE_S
        try:
            self.tell("")
            while not self.stop.is_set() and time.monotonic() < deadline:
                with suppress(queue.Empty):
                    answered, choice = self._answers.get(timeout=1.0)
                    if choice == CANCEL or self.stop.is_set():
                        break
                    if answered == prompt.id:
                        return choice
            self.stop.set()
            raise ScanStoppedError("Cancelled.")
        finally:
            self.prompt = None
            self.tell("")

    def answer(self, prompt_id: str, choice: str) -> None:
        """An answer names its prompt, so a double tap or a late message cannot confirm the next one."""
        prompt = self.prompt
        if prompt is None or prompt.id != prompt_id:
            raise InputError("That question is no longer being asked.")
        if choice not in prompt.choices:
            raise InputError(f"The choices are {', '.join(prompt.choices)}.")
        self._answers.put((prompt_id, choice))

    def cancel(self) -> None:
        self.stop.set()
        self._answers.put(("", CANCEL))

    def show(self, doing: str, progress: float | None = None) -> None:
        self.doing, self.progress = doing, progress and round(min(progress, 1.0), 2)
        self.tell("")

    def tell(self, remark: str) -> None:
        for listener in self.listeners:
            listener(self, remark)
