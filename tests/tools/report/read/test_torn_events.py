"""A torn event file gives every whole record and no other, from files that TensorBoard's own writer wrote."""

import itertools
import random
import struct
from pathlib import Path
from unittest import mock

import pytest
from report_support import noted, scores, study_of
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools import events
from mmdqn_tools.checksums import MANY, checksums

TAG = "losses/mine"
STEPS = range(1, 121)  # enough for the checksums to be taken side by side


def split(data):
    """The records of a sound file."""
    records = []
    while data:
        size = 16 + struct.unpack_from("<Q", data)[0]
        records.append(data[:size])
        data = data[size:]
    return records


def write(steps, folder="run", **options):
    """A new file, and its records. The first record gives the version, so record 1 is of the first step."""
    before = set(Path(folder).glob("*"))
    with SummaryWriter(folder, **options) as writer:
        for step in steps:
            writer.add_scalar(TAG, step + 0.5, step)
    (path,) = set(Path(folder).glob("*")) - before
    return path, split(path.read_bytes())


def read():
    """The steps that arrive. Each must have its own value."""
    points = events.read_tags(Path("run"), [TAG])[TAG]
    assert [point.value for point in points] == [point.step + 0.5 for point in points]
    return [point.step for point in points]


def surviving(records, data):
    """The steps whose records are in `data` byte for byte."""
    return [step for step in STEPS if records[step] in data]


@pytest.mark.parametrize("count", [1, MANY])
@pytest.mark.parametrize("length", [0, 1, 8, 300])
def test_the_checksums_are_tensorboards(count, length):
    rng = random.Random(0)
    messages = [rng.randbytes(length) for _ in range(count)]
    assert checksums(messages) == [struct.pack("<I", masked_crc32c(message)) for message in messages]


@pytest.mark.parametrize("torn", [0, 1, 60, 119, 120])
def test_a_tear_at_any_offset_costs_only_its_own_record(torn):
    """In the length, in its checksum, in the payload and in the payload's checksum."""
    path, records = write(STEPS)
    for offset in range(len(records[torn])):
        data = b"".join([*records[:torn], records[torn][:offset], *records[torn + 1 :]])
        path.write_bytes(data)
        steps = read()
        assert steps == surviving(records, data), offset
        assert len(steps) >= len(STEPS) - 1
        assert events.read_log(Path("run"), [TAG]).is_torn == (offset > 0 and torn < 120), offset


@pytest.mark.parametrize("at_the_end", [False, True])
def test_a_tear_whose_length_leads_to_a_later_record_hides_none(at_the_end):
    path, records = write(STEPS)
    with SummaryWriter("other") as writer:
        writer.add_text("remark", "long " * 100)
    _, text = split(next(Path("other").iterdir()).read_bytes())

    place = 118 if at_the_end else 60
    three_records = len(b"".join(records[place : place + 3]))
    path.write_bytes(b"".join([*records[:place], text[:-three_records], *records[place:]]))
    assert read() == list(STEPS)


def test_two_halves_that_add_up_to_a_record_make_no_point():
    path, records = write(STEPS)
    for offset in range(1, len(records[60])):
        data = b"".join([*records[:60], records[60][:-offset], records[61][:offset], *records[62:]])
        path.write_bytes(data)
        assert read() == surviving(records, data), offset


@pytest.mark.parametrize("zeros", [2, 12, 600])
@pytest.mark.parametrize("overwritten", [False, True])
def test_a_run_of_zeros_costs_only_the_records_that_it_touches(zeros, overwritten):
    path, records = write(STEPS)
    sound = b"".join(records)
    first = sound.index(records[60])
    for start in [0, *range(first, first + len(records[60])), len(sound)]:
        resume = start + zeros if overwritten else start
        data = sound[:start] + bytes(zeros) + sound[resume:]
        path.write_bytes(data)
        assert read() == surviving(records, data), start


def test_many_tears_of_every_kind():
    path, records = write(STEPS)
    rng = random.Random(0)
    for _ in range(100):
        parts = []
        for record in records:
            start = record[: rng.randrange(len(record))]
            damaged = [b"", start, start + bytes(rng.randrange(100)), rng.randbytes(30)]
            parts.append(rng.choice([record] * 4 + damaged))
        path.write_bytes(b"".join(parts))
        assert read() == surviving(records, b"".join(parts))


@pytest.mark.parametrize("data", [b"", bytes(5000), b"no log, though it names\n\x0blosses/mine"])
def test_a_file_without_a_record_gives_no_point(data):
    path, _ = write([1])
    path.write_bytes(data)
    write([2, 3])
    assert read() == [2, 3]


def test_torn_files_are_read_in_the_order_of_their_writing():
    """Twelve are opened in one second, so only the count in their names, which passes 10 and 100, tells their order."""
    counts = itertools.count(9)
    writer_module = "tensorboard.summary.writer.event_file_writer"
    with mock.patch(f"{writer_module}._global_uid.get", side_effect=lambda: next(counts) ** 2):
        with mock.patch("time.time", return_value=1_700_000_000):
            for first in range(10, 130, 10):
                path, records = write([first, first + 1, first + 2])
                path.write_bytes(b"".join(records)[:-20])
    write([200])
    assert read() == [step for step in range(10, 130) if step % 10 < 2] + [200]


def test_a_resumed_run_drops_later_steps_from_every_earlier_file():
    path, records = write([1, 2, 3, 4], purge_step=0)
    path.write_bytes(b"".join(records)[:-20])
    write([6, 7, 8])
    write([7, 9], purge_step=7)
    assert read() == [1, 2, 3, 6, 7, 9]


def test_a_hidden_copy_of_a_log_is_not_read():
    path, _ = write([1, 2])
    path.with_name(f"._{path.name}").write_bytes(path.read_bytes())
    assert read() == [1, 2]


def write_cleanrl(last_step):
    """Its records: the version, the flags, and then a return and a speed for every tenth step."""
    with SummaryWriter("runs/PongNoFrameskip-v4__theirs__1__170") as writer:
        writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|total_timesteps|1000|")
        for step in range(10, last_step + 1, 10):
            writer.add_scalar("charts/episodic_return", step, step)
            writer.add_scalar("charts/SPS", 1, step)
    (path,) = Path("runs").glob("*/events*")
    return path, split(path.read_bytes())


def test_a_torn_run_of_cleanrl_is_finished_and_scored():
    path, records = write_cleanrl(1000)
    assert not noted(study_of(), "gap")

    path.write_bytes(b"".join([*records[:60], records[60][:30], *records[80:]]))  # steps 300 to 390 are lost
    study = study_of()
    assert len(study.results[0].episodes) == 90
    assert scores(study, "theirs") == {"Pong": 905}
    assert noted(study, "theirs__1__170 has a gap")


def test_a_gap_does_not_make_an_unfinished_run_of_cleanrl_finished():
    path, records = write_cleanrl(800)
    path.write_bytes(b"".join([*records[:60], records[60][:30], *records[150:]]))  # steps 300 to 740 are lost
    with pytest.raises(SystemExit, match="unfinished, at step 800"):
        study_of()
