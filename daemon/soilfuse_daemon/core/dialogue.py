"""One command's conversation with the operator, at the terminal, on the page or over MQTT."""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from soilfuse_daemon.core.messages import Prompt
from soilfuse_drivers.errors import InputError, ScanStoppedError

GO, CANCEL = "go", "cancel"
UNATTENDED_S = 10.0
_PATIENCE_S = 30 * 60.0


class Dialogue:
    """`listener` hears of every change, and of each remark.

    A terminal's dialogue `is_held_open`: it is cancelled when the terminal goes, so someone can always stop it.
    """

    def __init__(
        self, listener: Callable[[Dialogue, str], None] = lambda dialogue, remark: None, is_held_open: bool = False
    ) -> None:
        self.may_fire = False  # from the operator's confirmation until the next question
        self._is_held_open, self._attended_s = is_held_open, time.monotonic()
        self.listeners = [listener]
        self.stop = threading.Event()
        self.prompt: Prompt | None = None
        self.doing = ""
        self.remarks: list[str] = []
        self.progress: float | None = None
        self._answers: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()

    def ask(self, kind: str, text: str, choices: tuple[str, ...] = (GO,), fires: bool = False) -> str:
        """Waits for one of the choices. Cancelling, or leaving it for half an hour, raises."""
        prompt = self.prompt = Prompt(secrets.token_hex(4), kind, text, (*choices, CANCEL), fires)
        self.doing, self.progress, self.may_fire = "", None, False
        deadline = time.monotonic() + _PATIENCE_S
        try:
            self.tell("")
            while not self.stop.is_set() and time.monotonic() < deadline:
                with suppress(queue.Empty):
                    answered, choice = self._answers.get(timeout=1.0)
                    if choice == CANCEL or self.stop.is_set():
                        break
                    if answered == prompt.id:
                        self.may_fire = fires and choice == choices[0]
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
        self.attend()
        self._answers.put((prompt_id, choice))

    def attend(self) -> None:
        """Someone who could press Stop has just been heard from."""
        self._attended_s = time.monotonic()

    def is_attended(self) -> bool:
        return self._is_held_open or time.monotonic() - self._attended_s < UNATTENDED_S

    def cancel(self) -> None:
        self.stop.set()
        self._answers.put(("", CANCEL))

    def show(self, doing: str, progress: float | None = None) -> None:
        self.doing, self.progress = doing, progress and round(min(progress, 1.0), 2)
        self.tell("")

    def tell(self, remark: str) -> None:
        if remark:
            self.remarks.append(remark)
        for listener in self.listeners:
            listener(self, remark)
