"""The `mmdqn` command, and the way in which each of its tools ends."""

import argparse
import importlib
import inspect
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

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
    first_word = words[0] if words else "--help"
    return parser.parse_args([first_word]).tool


def is_meant_to_be_ignored(number: int) -> bool:
    """As SIGHUP is under nohup. A shell has every background job ignore SIGINT, so that says nothing."""
    return number != signal.SIGINT and signal.getsignal(number) == signal.SIG_IGN


@contextmanager
def on_stop_signals(handler: Callable[[int], None], numbers: Iterable[int] = STOP_SIGNALS) -> Iterator[None]:
    """Within this context, each of these signals calls the handler with its number."""

    def handle(number: int, _frame: object) -> None:
        handler(number)

    with ExitStack() as stack:
        for number in numbers:
            if not is_meant_to_be_ignored(number):
                previous = signal.signal(number, handle)
                stack.callback(signal.signal, number, previous)
        yield


def ignoring_stop_signals() -> AbstractContextManager[None]:
    """Around tidying that a further Ctrl-C must not cut short."""
    return on_stop_signals(lambda _number: None)


def say_stopped() -> None:
    with suppress(OSError):  # the terminal may be gone
        print("Stopped.", file=sys.stderr, flush=True)


def stop_at_once(number: int) -> None:
    """For a signal during the imports. Nothing needs tidying yet, and a half-loaded library may swallow an exception."""
    say_stopped()
    os._exit(128 + number)


def is_importing() -> bool:
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    return any(file.startswith("<frozen importlib") for file in files)


def interrupt_between_imports(*_: object) -> None:
    """Raise KeyboardInterrupt now or, as a half-loaded library may swallow it, once no import is under way.

    A tool loads PyTorch only once it needs it, and may have something to tidy by then.
    """
    if not is_importing():
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, interrupt_between_imports)
    signal.setitimer(signal.ITIMER_REAL, 0.05)


def output_is_closed() -> bool:
    """Whether a reader such as `head` has left. A broken pipe may also be a worker's, which is an error."""
    poll = select.poll()
    for descriptor in (1, 2):  # stdout and stderr
        poll.register(descriptor, select.POLLOUT)
    closed = select.POLLERR | select.POLLHUP
    return any(events & closed for _, events in poll.poll(0))


def drop_unwritable_output() -> None:
    """If the terminal or the pipe has gone, Python would try again at exit, print the error, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def run_tool(words: list[str], signals: list[int]) -> None:
    """Run the tool that the first word names. A stop signal is added to `signals`, and ends it with KeyboardInterrupt."""

    def unwind(number: int) -> None:
        """An exception lets the tool end its workers and remove its temporary folders."""
        signals.append(number)
        if len(signals) > 1:  # an import may hang, so a second signal does not wait for it
            raise KeyboardInterrupt
        interrupt_between_imports()

    with on_stop_signals(stop_at_once):
        tool = chosen_tool(words)
        command = importlib.import_module(f"mmdqn_tools.{tool}.command")  # only now, as most take seconds to load

    with on_stop_signals(unwind):
        try:
            command.main(words[1:])
        finally:
            if signals:  # whatever the tool made of the interrupt, or if it ended before that came
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        sys.stdout.flush()


def main(*first_words: str) -> None:
    """Run a tool, and end a stop or a refusal with one line and the usual exit status."""
    words = [*first_words, *sys.argv[1:]]
    signals: list[int] = []
    try:
        run_tool(words, signals)
    except KeyboardInterrupt:
        say_stopped()
        number = signals[0] if signals else signal.SIGINT
        sys.exit(128 + number)
    except (UserError, OSError) as error:  # anything else is a bug, and shows its traceback
        if isinstance(error, BrokenPipeError) and output_is_closed():
            sys.exit(128 + signal.SIGPIPE)
        sys.exit(f"error: {error}")
    finally:
        drop_unwritable_output()
