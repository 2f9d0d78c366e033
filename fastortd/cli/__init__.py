"""The ``fastortd`` command."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence

from .. import io
from .arguments import parse
from .cleaning import clean_file

FAILED, MISUSED, UNCONVERGED, INTERRUPTED = 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    endings = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    # They act like Ctrl-C, so that the drafts are removed. Under nohup, one stays ignored.
    before = {
        ending: signal.signal(ending, signal.default_int_handler)
        for ending in endings
        if signal.getsignal(ending) == signal.SIG_DFL
    }
    try:
        if arguments.list:
            for name, what in io.variables(
                arguments.input, byte_order=arguments.byte_order
            ).items():
                print(f"{name}: {what}")
            return 0
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell(f"warning: {message}")
            return 0 if clean_file(arguments) else UNCONVERGED
    except argparse.ArgumentError as error:
        _tell(f"error: {error}")
        return MISUSED
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        _tell(f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        _tell("interrupted")
        return INTERRUPTED
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


def _tell(message: str) -> None:
    print(f"fastortd: {message}", file=sys.stderr)
