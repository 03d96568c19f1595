"""Find the whole records of a TensorBoard event file, also after a torn one.

A record is a length (8 bytes), that length's checksum (4), the payload, and the payload's checksum (4). A write to a
full disk leaves only the start of a record, and later records follow it at once. A crash can leave a run of zeros. So
the first checksum shows where a record starts, and the second shows that it is whole.
"""

import re
from collections.abc import Iterable, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.checksums import checksum, checksums

LENGTH_BYTES = 8
CHECKSUM_BYTES = 4
HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES

# A length above 0 and below 4 GB, with its lowest byte first. A lookahead finds overlapping matches too.
POSSIBLE_HEADER = re.compile(rb"(?!\0{4})(?=.{4}\0{4})", re.DOTALL)


def record_size(header: bytes) -> int | None:
    """The size of the record that starts with this header. None if these bytes are no header."""
    length = header[:LENGTH_BYTES]
    if header[LENGTH_BYTES:] != checksum(length):
        return None
    return HEADER_BYTES + int.from_bytes(length, "little") + CHECKSUM_BYTES


class Records:
    """The records of one file. Only those that are asked for have their payloads checked."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.is_torn = False  # whether a record has been found after some damage
        self.starts = self.find_starts()

    def next_header(self, position: int) -> int:
        """Where the first header at or after `position` starts, or else where the file ends."""
        for match in POSSIBLE_HEADER.finditer(self.data, position):
            start = match.start()
            if record_size(self.data[start : start + HEADER_BYTES]):
                return start
        return len(self.data)

    def find_starts(self) -> list[int]:
        """Go from each header to the next by its length. Where that leads to no header, search for one."""
        data = self.data
        end = len(data)
        starts: list[int] = []
        sizes: dict[bytes, int | None] = {}  # a log has few different headers, so each is checked once

        position = 0
        while position != end:
            header = data[position : position + HEADER_BYTES]
            try:
                size = sizes[header]
            except KeyError:
                size = sizes[header] = record_size(header)
            if size:
                starts.append(position)
                position += size
                continue

            # If the last record was torn, its length has led past the next one's start.
            position = self.next_header(starts[-1] + 1 if starts else 0)
            if position != end:
                self.is_torn = True
        return starts

    def whole_payloads(self, starts: Iterable[int]) -> dict[int, bytes]:
        """The payload of each of these records whose checksum holds, by the record's start."""
        data = self.data
        payloads = {}
        for header, alike in grouped(starts, lambda start: data[start : start + HEADER_BYTES]).items():
            size = record_size(header)
            assert size is not None
            footer = size - CHECKSUM_BYTES

            complete = [start for start in alike if start + size <= len(data)]
            messages = [data[start + HEADER_BYTES : start + footer] for start in complete]
            for start, message, expected in zip(complete, messages, checksums(messages), strict=True):
                if data.startswith(expected, start + footer):
                    payloads[start] = message
        return payloads

    def starts_within(self, torn: int) -> list[int]:
        """The records that a torn one hides, if they happen to be just as long as the part that it lacks."""
        size = record_size(self.data[torn : torn + HEADER_BYTES])
        assert size is not None
        end = min(torn + size, len(self.data))

        hidden = []
        position = self.next_header(torn + 1)
        while position < end:
            hidden.append(position)
            position = self.next_header(position + 1)
        return hidden

    def read(self, starts: Sequence[int]) -> list[bytes]:
        """The payloads of the whole records among these, in the file's order."""
        payloads = self.whole_payloads(starts)
        for torn in set(starts).difference(payloads):
            payloads |= self.whole_payloads(self.starts_within(torn))
            if torn != self.starts[-1]:
                self.is_torn = True
        return [payloads[start] for start in sorted(payloads)]
