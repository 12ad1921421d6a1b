"""Running Graphviz, in a process of its own.

In this one it could kill a notebook's kernel in two ways: it aborts on some graphs with clusters, and the libxcb in
pygraphviz's Linux wheel crashes Mesa when adapters are next listed. Nor could a slow layout be interrupted.
"""

import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from vyrelab.errors import LimitError

MOST_SECONDS = 20
_SCRIPT = Path(__file__).with_name("layout_process.py")


@lru_cache(maxsize=64)
def laid_out(source: str) -> bytes:
    """DOT in; Graphviz's JSON out."""
    command = [sys.executable, "-P", str(_SCRIPT)]
    try:
        return subprocess.run(
            command, input=source.encode(), capture_output=True, timeout=MOST_SECONDS, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        why = f"it took over {MOST_SECONDS} s"
    except subprocess.CalledProcessError as error:
        why = error.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {error.returncode}"
    fix = "Look at one of plan.groups, or give plan.to_dot() to another layout program."
    raise LimitError(f"Graphviz could not lay this graph out: {why.rstrip('.')}.", fix)
