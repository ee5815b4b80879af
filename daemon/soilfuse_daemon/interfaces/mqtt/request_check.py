"""Whether requests can reach the station. If they cannot, `stop` over MQTT does nothing, and someone must know."""

import time

from soilfuse_daemon.interfaces.mqtt.link import Link

ECHO = "request/echo"
_ECHO_WITHIN_S = 5.0


class RequestCheck:
    """Mosquitto's ACL file grants any subscription, and then withholds its messages. So the station sends itself one.

    That proves something only under MQTT 5, which tells whether it was accepted. Once one has not been, no other is
    sent, since some brokers drop a client for what they deny.
    """

    def __init__(self, root: str, is_mqtt_5: bool) -> None:
        self._root, self._topic, self._may_echo = root, root + "request/+", is_mqtt_5
        self._echo_id: int | None = None
        self._accepted_s: float | None = None
        self._was_heard = False

    def subscribe(self, link: Link) -> None:
        """For each new connection."""
        link.subscribe(self._topic, with_our_own=True)
        self._echo_id = link.publish(self._root + ECHO, b"{}") if self._may_echo else None
        self._may_echo, self._accepted_s, self._was_heard = False, None, False

    def note_answer(self, publish_id: int, is_accepted: bool) -> None:
        if publish_id == self._echo_id:
            self._echo_id, self._may_echo = None, is_accepted
            self._accepted_s = time.monotonic() if is_accepted else None

    def note_request(self) -> None:
        self._was_heard = True

    def warning(self, link: Link) -> str | None:
        is_overdue = self._accepted_s is not None and time.monotonic() - self._accepted_s > _ECHO_WITHIN_S
        if self._topic in link.denied_topics or (is_overdue and not self._was_heard):
            return (
                f"{link.name} does not let the station read {self._topic}, so no command over MQTT reaches it, "
                "not even stop. Allow that in the broker's ACL."
            )
        return None
