"""What is known of one Bruker scan, from frames that do not say which scan they are about.

A "Complete" may come seconds after a Stop, twice, or never. So it counts only after this scan's own start, and where
an earlier scan could have sent it, only once the spectra have ceased too. Times are on the monotonic clock.
"""

from dataclasses import dataclass, field
from math import inf

# As shares of `slowest_s`. A scan sends a spectrum each second, but may take five to send its first.
_QUIET_WHILE_STARTING, _QUIET_WHILE_SCANNING = 0.8, 0.4
_MISSED_SPECTRA = 2.5
_LEAST_PACE = 0.8


@dataclass
class Assay:
    """`earlier_end_s` is when the scan before it ended. No frame is taken to be later than `slowest_s`.

    `opened_s` is when we asked for it, or first heard of it. `counted_s` is its newest spectrum's real time.
    """

    began_s: float
    earlier_end_s: float
    slowest_s: float
    opened_s: float = field(init=False)
    counted_s: float = 0.0
    has_started: bool = False
    ran_its_time: bool = False
    spectrum_s: float = -inf
    stop_s: float = -inf
    complete_s: float | None = None
    _spectra: int = 0
    _own_packet: int = 0
    _last_packet_heard: int = 0
    _spectra_since_complete: int = 0

    def __post_init__(self) -> None:
        self.opened_s = self.began_s

    def keeps_time(self, second_s: float) -> bool:
        """Whether its spectra's times bear out our clock. Their unit is not documented."""
        return not self.counted_s or self.spectrum_s - self.opened_s >= _LEAST_PACE * self.counted_s * second_s

    def hear_start(self, now_s: float) -> None:
        """A second one may be a repeat, or the trigger's next scan or phase. So what was known of the end is void."""
        if self.complete_s is not None:
            self.earlier_end_s = now_s
        if self.has_started:
            self.began_s, self.stop_s, self.complete_s = now_s, -inf, None
            self.ran_its_time, self._spectra = False, 0
        self.has_started = True

    def hear_complete(self, now_s: float) -> None:
        if self.has_started:
            self.complete_s, self._spectra_since_complete = now_s, 0

    def hear_straggler(self, now_s: float) -> None:
        """A spectrum that is too old to be this scan's. Even so, it breaks the silence."""
        self.spectrum_s = now_s

    def hear_spectrum(self, packet: int, counted_s: float, now_s: float) -> bool:
        """Whether it is this scan's next, and no repeat. Any spectrum may mean that the tube is on."""
        self.spectrum_s = now_s
        self._spectra_since_complete += 1
        if self._spectra_since_complete > 1:  # one may trail the end of a scan
            self.complete_s = None
        is_next = packet > self._own_packet and packet - 1 in (self._own_packet, self._last_packet_heard)
        self._last_packet_heard = packet
        if is_next:
            self.has_started, self._own_packet, self.counted_s = True, packet, counted_s
            self._spectra += 1
        return is_next

    @property
    def ended_by_itself(self) -> bool:
        """Whether the instrument's own timer ended it."""
        return self.ran_its_time and self.complete_s is not None

    def is_over(self, now_s: float) -> bool:
        """Silence counts as the end, so the caller must know that the link still answered after `now_s`."""
        return self.ended_by_itself or self._is_surely_complete() or now_s > self._last_event_s() + self._quiet_s()

    def _is_surely_complete(self) -> bool:
        return self.complete_s is not None and self.complete_s > self.earlier_end_s + self.slowest_s

    def _last_event_s(self) -> float:
        return max(self.began_s, self.spectrum_s, self.stop_s)

    def _quiet_s(self) -> float:
        if not self._spectra:
            return _QUIET_WHILE_STARTING * self.slowest_s
        longest_s = _QUIET_WHILE_SCANNING * self.slowest_s
        if self.complete_s is None:
            return longest_s
        return min(_MISSED_SPECTRA * (self.spectrum_s - self.began_s) / self._spectra, longest_s)
