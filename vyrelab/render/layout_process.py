"""DOT in on standard input, its layout out in the format that the argument names.

It is run as a script, so it imports nothing of the package.
"""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

NO_PYGRAPHVIZ = 69  # an exit status. Python's own are 1 and 2, and Windows gives 3 for an abort.


def with_its_libraries(source: bytes, form: str, folder: Path) -> bytes:
    """The layout by the libraries of pygraphviz's Linux wheel, for where the package cannot be imported.

    It links its picture plug-ins, and so GLib and X11, which a slim server lacks. Layout needs neither.
    """
    gvc, *plugins = (
        ctypes.CDLL(str(next(folder.glob(f"lib{name}-*")))) for name in ("gvc", "gvplugin_core", "gvplugin_dot_layout")
    )
    gvc.gvContextPlugins.restype = gvc.agmemread.restype = ctypes.c_void_p
    context = ctypes.c_void_p(gvc.gvContextPlugins(None, 0))
    for plugin, name in zip(plugins, ("core", "dot_layout"), strict=True):
        gvc.gvAddLibrary(context, ctypes.byref(ctypes.c_char.in_dll(plugin, f"gvplugin_{name}_LTX_library")))
    graph, result, size = ctypes.c_void_p(gvc.agmemread(source)), ctypes.c_void_p(), ctypes.c_size_t()
    if not graph or gvc.gvLayout(context, graph, b"dot"):
        raise SystemExit("the layout failed")
    gvc.gvRenderData(context, graph, form.encode(), ctypes.byref(result), ctypes.byref(size))
    return ctypes.string_at(result, size.value)


def wheel_libraries() -> Path | None:
    """Where the Linux wheel keeps Graphviz, if that wheel is installed."""
    if sys.platform != "linux" or not (spec := find_spec("pygraphviz")) or not spec.origin:
        return None
    folder = Path(spec.origin).parent.with_name("pygraphviz.libs")
    return folder if folder.is_dir() else None


def layout(source: bytes, form: str) -> bytes:
    try:
        import pygraphviz
    except ImportError as error:
        if folder := wheel_libraries():
            return with_its_libraries(source, form, folder)
        print(error, file=sys.stderr)
        sys.exit(NO_PYGRAPHVIZ)
    return pygraphviz.AGraph(string=source.decode()).draw(format=form, prog="dot")


if __name__ == "__main__":
    sys.stdout.buffer.write(layout(sys.stdin.buffer.read(), sys.argv[1]))
