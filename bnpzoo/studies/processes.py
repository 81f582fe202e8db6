"""Processes that run one call at a time, can be timed out, and die with their parent.

multiprocessing will not do: it cannot stop one call, it leaves CmdStan running, it needs a
`__main__` guard in the user's script, and a Dask worker may not use it.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _kill_group(pid: int) -> None:
    """End a process, with any sampler or compiler that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)


def serve() -> None:
    """The child's whole life."""
    import cloudpickle

    replies, requests = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)  # so that a stray print cannot corrupt a reply
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(requests))
        _kill_group(os.getpid())  # the pipe closes however the parent ends

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, args = pickle.loads(inbox.get())
            reply = cloudpickle.dumps((function(*args), None))
        except Exception as error:
            error.add_note("In a worker process:\n" + traceback.format_exc())
            try:
                pickle.loads(reply := cloudpickle.dumps((None, error)))
            except Exception:
                reply = pickle.dumps((None, RuntimeError(f"{type(error).__name__}: {error}")))
        pickle.dump(reply, replies)
        replies.flush()


class _Process:
    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        places = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "TMPDIR": self.scratch.name}
        self.child: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | places,
            start_new_session=True,  # Ctrl-C is for the parent to act on
        )

    def kill(self) -> None:
        if self.child.returncode is None:  # once it is reaped, its number may be another's
            _kill_group(self.child.pid)

    def close(self) -> None:
        self.kill()
        self.child.wait()
        for pipe in self.child.stdin, self.child.stdout:
            with suppress(OSError):
                pipe.close()
        self.scratch.cleanup()


class Pool:
    """Each thread that calls gets a process, which is kept for the next call."""

    def __init__(self) -> None:
        self.idle: list[_Process] = []
        self.busy: set[_Process] = set()
        self.lock, self.closed = threading.Lock(), False

    def __reduce__(self) -> tuple:
        return Pool, ()

    def __del__(self) -> None:  # nobody closes the copy that a Dask worker holds
        self.close()

    def call(self, function: Callable[..., Any], *args: Any, timeout: float | None = None) -> Any:
        """`function(*args)`. Raises TimeoutError, or ChildProcessError if the process dies."""
        import cloudpickle

        request = cloudpickle.dumps((function, args))
        with self.lock:
            if self.closed:
                raise InterruptedError("the study has stopped")
            process = self.idle.pop() if self.idle else _Process()
            self.busy.add(process)
        late, reply = threading.Event(), None

        def expire() -> None:
            late.set()
            process.kill()

        alarm = threading.Timer(timeout or 0, expire)
        try:
            if timeout:
                alarm.start()
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                pickle.dump(request, process.child.stdin)
                process.child.stdin.flush()
                reply = pickle.load(process.child.stdout)
        finally:
            alarm.cancel()
            with self.lock:
                self.busy.remove(process)
                if reply is None or late.is_set() or self.closed:
                    process.close()
                else:
                    self.idle.append(process)
        if reply is None and late.is_set():
            raise TimeoutError(f"stopped after {timeout:g} seconds")
        if reply is None:
            raise ChildProcessError(f"a worker process died, with code {process.child.returncode}")
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def close(self) -> None:
        with self.lock:
            self.closed = True
            for process in self.busy:
                process.kill()
            while self.idle:
                self.idle.pop().close()
