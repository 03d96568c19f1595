"""The host's benchmark, on a clock that only the emulator and the buffer move."""

import ale_py
import pytest

import dqn_atari
from benchmarks import host


@pytest.fixture
def table(monkeypatch, capsys):
    """A frame takes 100 microseconds, storing a step 200, and drawing a batch 800. The networks would take an hour."""
    clock = [0.0]

    def costs(owner, name, seconds):
        function = getattr(owner, name)

        def charged(*args):
            clock[0] += seconds
            return function(*args)

        monkeypatch.setattr(owner, name, charged)

    costs(ale_py.ALEInterface, "act", 100e-6)
    costs(dqn_atari.ReplayBuffer, "add", 200e-6)
    costs(dqn_atari.ReplayBuffer, "sample", 800e-6)
    costs(dqn_atari.QNetwork, "forward", 3600)
    monkeypatch.setattr(host, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(host, "import_script", lambda path: dqn_atari)
    monkeypatch.setattr(host, "_STEPS", 32)
    host.main(host.Args(only=("dqn-pong",), turns=2))
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    return {row[0]: row[1:] for row in rows}


def test_the_ratio_and_the_profile_follow_from_the_costs(table):
    assert table["dqn-pong"] == ["1250", "2500", "0.50 (0.50 to 0.50)"]
    assert (table["the emulator"], table["rb.add"], table["rb.sample"]) == (["400"], ["200"], ["200"])
    assert float(table["the vector environment"][0]) == float(table["the rest of the loop"][0]) == 0


@pytest.mark.parametrize("flags, cause", [(dict(only=("pong",)), "--only 'pong'"), (dict(turns=0), "--turns")])
def test_bad_flags_are_named(flags, cause):
    with pytest.raises(SystemExit, match=cause):
        host.main(host.Args(**flags))
