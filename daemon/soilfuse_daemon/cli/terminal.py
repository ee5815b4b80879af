"""Carrying a command through at the terminal: its prompts, its progress and its outcome."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from typer import Exit

from soilfuse_daemon.interfaces.control.client import Request


def converse(state: Path, name: str, arguments: dict[str, Any]) -> Any:
    """Returns the response's data, or exits with its message. Ctrl-C stops it, and waits for the beam to be off."""
    with Request(state, name, arguments) as request:
        signal.signal(signal.SIGINT, lambda *_: request.cancel())
        keyboard, prompt, doing = _Keyboard(), None, ""
        while "response" not in (event := request.next_event(0.05 if prompt else 1.0) or {}):
            if event.get("remark"):
                print(("\n" if doing else "") + event["remark"], flush=True)
            if event and event["doing"] != doing:
                doing = event["doing"]
                if doing:
                    print(doing, flush=True)
            if event.get("progress") and sys.stdout.isatty():
                print(f"  {100 * event['progress']:3.0f} %", end="\r", flush=True)
            if event and event["prompt"] != prompt and (prompt := event["prompt"]):
                keyboard.ask(_question(prompt))
            if prompt:
                keyboard.on_line(lambda line, prompt=prompt: _answer(request, keyboard, prompt, line))  # type: ignore[misc]
    response = event["response"]
    if response["message"]:
        print(response["message"], file=sys.stdout if response["status"] == "ok" else sys.stderr)
    if response["status"] != "ok":
        raise Exit(2 if response["status"] == "refused" else 1)
    return response["data"]


def _default(prompt: dict[str, Any]) -> str | None:
    """What Enter alone means. Replacing a sample, or saying where it is from, has no default."""
    return None if prompt["kind"] in ("used_id", "other_place") else str(prompt["choices"][0])


def _question(prompt: dict[str, Any]) -> str:
    others = [choice for choice in prompt["choices"] if choice != _default(prompt)]
    if _default(prompt) is None:
        return f"{prompt['text']}\n[Type {', '.join(others)}] "
    if prompt["fires"]:
        enter = "Enter FIRES X-RAYS"
    else:
        enter = "Enter tries again" if prompt["kind"] == "retry" else "Enter goes on"
    return f"{prompt['text']}\n[{enter}; or type {', '.join(others)}] "


def _answer(request: Request, keyboard: _Keyboard, prompt: dict[str, Any], line: str | None) -> None:
    if line is None:  # the input has ended, and nobody is there to confirm
        request.cancel()
        return
    matches = [choice for choice in prompt["choices"] if choice.startswith(line)] if line else [_default(prompt)]
    if len(matches) == 1 and matches[0]:
        request.answer(prompt["id"], matches[0])
    else:
        keyboard.ask(_question(prompt))


class _Keyboard:
    """Reads one line for each question, in a thread, so that events still arrive meanwhile."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._reader: threading.Thread | None = None

    def ask(self, question: str) -> None:
        if sys.stdin.isatty():
            _discard_typed_ahead()
            self._lines = queue.SimpleQueue()
        print(question, end="" if sys.stdin.isatty() else "\n", flush=True)
        if not (self._reader and self._reader.is_alive()) and self._lines.empty():
            self._reader = threading.Thread(target=self._read, daemon=True)
            self._reader.start()

    def on_line(self, handle: Callable[[str | None], None]) -> None:
        if not self._lines.empty():
            line = self._lines.get()
            if self._reader:
                self._reader.join()
            handle(line)

    def _read(self) -> None:
        # Unbuffered, so that nothing is read ahead and no lock is held when the program ends.
        line = b""
        while not line.endswith(b"\n") and (byte := os.read(sys.stdin.fileno(), 1)):
            line += byte
        self._lines.put(line.decode(errors="replace").strip().lower() if line else None)


def _discard_typed_ahead() -> None:
    """An Enter pressed during one scan must not fire the next."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
