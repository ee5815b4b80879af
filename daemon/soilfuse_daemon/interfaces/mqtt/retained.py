"""When each retained topic is sent: on a change, but no faster than a cloud broker allows."""

from dataclasses import dataclass

_AFTER_A_REFUSAL_S = 10.0
_REPEAT_S = 30.0


@dataclass
class _Sent:
    payload: bytes | None  # None if the broker does not hold it
    time_s: float
    is_refused: bool = False


class RetainedTopics:
    """Of one connection. A broker that does not retain gets each again and again, for subscribers that come late."""

    def __init__(self, every_s: float, is_retained: bool) -> None:
        self._every_s, self._is_retained = every_s, is_retained
        self._sent: dict[str, _Sent] = {}

    def wait_s(self, topic: str, payload: bytes, now_s: float, is_urgent: bool = False) -> float:
        """Until this payload is due: 0 if it is now, and infinity if the broker has it for good."""
        if (sent := self._sent.get(topic)) is None or (is_urgent and sent.payload != payload):
            return 0.0
        if sent.is_refused:
            pause_s = _AFTER_A_REFUSAL_S
        elif sent.payload != payload:
            pause_s = self._every_s
        else:
            pause_s = float("inf") if self._is_retained else _REPEAT_S
        return max(sent.time_s + pause_s - now_s, 0.0)

    def note_sent(self, topic: str, payload: bytes, now_s: float) -> None:
        self._sent[topic] = _Sent(payload, now_s)

    def note_answer(self, topic: str, is_accepted: bool) -> None:
        if topic in self._sent:
            self._sent[topic].is_refused = not is_accepted

    def note_overwritten(self, topic: str) -> None:
        if topic in self._sent:
            self._sent[topic].payload = None

    def __contains__(self, topic: str) -> bool:
        return topic in self._sent
