"""The masked CRC-32C that guards each record of a TensorBoard event file.

The standard library has no CRC-32C, and TensorBoard's takes seconds for one run's log.
"""

import struct
from collections.abc import Sequence

POLYNOMIAL = 0x82F63B78  # Castagnoli's, with its bits reversed
MASK_OFFSET = 0xA282EAD8
ALL_ONES = 0xFFFFFFFF
MANY = 50  # messages, from which on it pays to take them side by side


def remainder(byte: int) -> int:
    crc = byte
    for _ in range(8):
        crc = (crc >> 1) ^ POLYNOMIAL if crc & 1 else crc >> 1
    return crc


TABLE = [remainder(byte) for byte in range(256)]
PACKED_TABLE = struct.pack("<256I", *TABLE)
BYTE_TABLES = [PACKED_TABLE[place::4] for place in range(4)]  # each has one byte of every entry


def as_stored(state: int) -> bytes:
    """The four bytes that a file holds for this final state: inverted, rotated by 15 bits, and offset."""
    crc = state ^ ALL_ONES
    masked = ((crc >> 15 | crc << 17) + MASK_OFFSET) & ALL_ONES
    return masked.to_bytes(4, "little")


def checksum(message: bytes) -> bytes:
    state = ALL_ONES
    for byte in message:
        state = TABLE[(state ^ byte) & 0xFF] ^ (state >> 8)
    return as_stored(state)


def checksums(messages: Sequence[bytes]) -> list[bytes]:
    """The `checksum` of each of some messages of one length, with each step taken for all of them at once.

    `lanes[0]` holds the lowest byte of every message's state, as one long integer, and `lanes[3]` the highest.
    """
    count = len(messages)
    if count < MANY:
        return [checksum(message) for message in messages]

    length = len(messages[0])
    joined = b"".join(messages)
    lanes = [int.from_bytes(b"\xff" * count, "little")] * 4
    for offset in range(length):
        next_bytes = int.from_bytes(joined[offset::length], "little")
        indices = (lanes[0] ^ next_bytes).to_bytes(count, "little")
        entries = [int.from_bytes(indices.translate(table), "little") for table in BYTE_TABLES]
        shifted = [*lanes[1:], 0]
        lanes = [entry ^ lane for entry, lane in zip(entries, shifted, strict=True)]

    states = bytearray(4 * count)
    for place, lane in enumerate(lanes):
        states[place::4] = lane.to_bytes(count, "little")
    return [as_stored(state) for state in struct.unpack(f"<{count}I", states)]
