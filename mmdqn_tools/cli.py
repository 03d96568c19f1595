"""The `mmdqn` command, and the way in which each of its tools ends."""

import argparse
import importlib
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mmdqn_tools import UserError

TOOLS = {
    "sweep": "train many runs, on this machine or on Slurm",
    "status": "show how each run of a study is going",
    "report": "make the paper's tables and figures from runs or scores",
    "evaluate": "let a saved agent play, or score every run of a study",
    "diagnose": "measure overestimation and the target's age from snapshots",
    "check": "test that an edited script repeats, resumes and plays",
}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def chosen_tool(words: list[str]) -> str:
    parser = argparse.ArgumentParser("mmdqn", epilog="mmdqn TOOL --help lists a tool's flags.")
    tools = parser.add_subparsers(dest="tool", metavar="TOOL", required=True)
    for name, purpose in TOOLS.items():
        tools.add_parser(name, help=purpose)
    return parser.parse_args(words[:1] or ["--help"]).tool


@contextmanager
def on_stop_signals(handler: Callable[[int], None], numbers: Iterable[int] = STOP_SIGNALS) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers:
            if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
                previous = signal.signal(number, lambda received, _: handler(received))
                stack.callback(signal.signal, number, previous)
        yield


def say_stopped() -> None:
    with suppress(OSError):  # the terminal may be gone
        print("Stopped.", file=sys.stderr, flush=True)


def stop_at_once(number: int) -> None:
    """For a signal during the imports. Nothing needs tidying yet, and a half-loaded library may swallow an exception."""
    say_stopped()
    os._exit(128 + number)


def interrupt_between_imports(*_: object) -> None:
    """For a tool that loads PyTorch only once it needs it, and may have something to tidy by then."""
    if not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in traceback.walk_stack(sys._getframe())):
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, interrupt_between_imports)
    signal.setitimer(signal.ITIMER_REAL, 0.05)


def output_is_closed() -> bool:
    """Whether a reader such as `head` has left. A broken pipe may also be a worker's, which is an error."""
    poll = select.poll()
    for descriptor in (1, 2):
        poll.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def drop_unwritable_output() -> None:
    """If the terminal or the pipe has gone, Python would try again at exit, print the error, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def main(*first_words: str) -> None:
    """A tool is imported only once it is named, as most take seconds to load."""
    words = [*first_words, *sys.argv[1:]]
    signals: list[int] = []

    def unwind(number: int) -> None:
        """Raise KeyboardInterrupt, so that the tool ends its workers and removes its temporary folders."""
        signals.append(number)
        if len(signals) > 1:  # an import may hang
            raise KeyboardInterrupt
        interrupt_between_imports()

    try:
        with on_stop_signals(stop_at_once):
            command = importlib.import_module(f"mmdqn_tools.{chosen_tool(words)}.command")
        with on_stop_signals(unwind):
            try:
                command.main(words[1:])
            finally:
                if signals:  # whatever the tool made of the interrupt, or if it ended before that came
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    raise KeyboardInterrupt
            sys.stdout.flush()
    except KeyboardInterrupt:
        say_stopped()
        sys.exit(128 + (signals[0] if signals else signal.SIGINT))
    except (UserError, OSError) as error:  # anything else is a bug, and shows its traceback
        if isinstance(error, BrokenPipeError) and output_is_closed():
            sys.exit(128 + signal.SIGPIPE)
        sys.exit(f"error: {error}")
    finally:
        drop_unwritable_output()
