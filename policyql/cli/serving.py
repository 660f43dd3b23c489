"""What the two servers on standard input and output, `lsp` and `mcp`, have in common."""

import os
import signal
import threading


def end_at_once_on_interrupt() -> None:
    """An orderly exit would wait for the thread that is reading standard input. They have nothing to save."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    signal.signal(signal.SIGINT, _end)
    if hasattr(signal, "pthread_sigmask"):
        # A handler runs only when the main thread next wakes, which an idle server may never do.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        threading.Thread(target=lambda: _end(signal.sigwait({signal.SIGINT}), None), daemon=True).start()


def end_at_once_on_closed_pipe() -> None:
    """For a library that would log a traceback for each message to a client that has gone."""
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, _end)


def _end(signal_number: int, frame: object) -> None:
    """With the status that a shell gives for the signal."""
    os._exit(128 + signal_number)
