"""The ``fastortd`` command."""

import signal
import sys
import warnings
from collections.abc import Sequence

from .. import io
from .arguments import parse
from .cleaning import clean_file

FAILED, UNCONVERGED, INTERRUPTED = 1, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    before = signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # So that drafts are removed.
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
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        _tell(f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        _tell("interrupted")
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, before)


def _tell(message: str) -> None:
    print(f"fastortd: {message}", file=sys.stderr)
