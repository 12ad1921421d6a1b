"""Running Graphviz, in a process of its own.

In this one it could kill a notebook's kernel in two ways: it aborts on some graphs with clusters, and the libxcb in
pygraphviz's Linux wheel crashes Mesa when adapters are next listed. Nor could a slow layout be interrupted.
"""

import shutil
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from vyrelab.errors import LimitError, MissingPackageError
from vyrelab.render.layout_process import NO_PYGRAPHVIZ

MOST_SECONDS = 20
_SCRIPT = Path(__file__).with_name("layout_process.py")
_NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # Windows may otherwise open one for each picture
_INSTALL = "Install Graphviz from graphviz.org and put its `dot` on PATH, or run `pip install pygraphviz`."
_LOOK_ELSEWHERE = "Look at one of plan.groups, or give plan.to_dot() to another layout program."


@lru_cache(maxsize=64)
def laid_out(source: str, form: str = "json0") -> bytes:
    """DOT, laid out in one of Graphviz's formats by pygraphviz or, failing that, by a `dot` on PATH."""
    done = _run([sys.executable, "-P", str(_SCRIPT), form], source)
    if done.returncode == NO_PYGRAPHVIZ:
        if (dot := shutil.which("dot")) is None:
            cause = f"Drawing a graph needs Graphviz. There is no `dot` on PATH, and no pygraphviz ({_why(done)})."
            raise MissingPackageError(cause, _INSTALL)
        done = _run([dot, f"-T{form}"], source)
    if done.returncode:
        raise _failure(_why(done))
    return done.stdout


def _run(command: list[str], source: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command, input=source.encode(), capture_output=True, timeout=MOST_SECONDS, creationflags=_NO_CONSOLE
        )
    except subprocess.TimeoutExpired:
        raise _failure(f"it took over {MOST_SECONDS} s") from None
    except OSError as error:
        raise _failure(f"{command[0]} did not start ({error.strerror})") from None


def _why(done: subprocess.CompletedProcess[bytes]) -> str:
    """The last thing that a failed process said."""
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"exit status {done.returncode}"


def _failure(why: str) -> LimitError:
    return LimitError(f"Graphviz could not lay this graph out: {why}.", _LOOK_ELSEWHERE)
