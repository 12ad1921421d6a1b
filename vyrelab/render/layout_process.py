"""DOT in on standard input, its layout out as JSON. Run as a script, so it imports nothing of the package."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path


def with_pygraphviz(source: bytes) -> bytes:
    import pygraphviz

    return pygraphviz.AGraph(string=source.decode()).draw(format="json0", prog="dot")


def with_its_libraries(source: bytes, folder: Path) -> bytes:
    """pygraphviz's Linux wheel links its picture plug-ins, and so GLib and X11, which a slim server lacks.

    Layout needs neither, and the wheel's other libraries load without them.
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
    gvc.gvRenderData(context, graph, b"json0", ctypes.byref(result), ctypes.byref(size))
    return ctypes.string_at(result, size.value)


def wheel_libraries() -> Path:
    spec = find_spec("pygraphviz")
    return Path(spec.origin if spec and spec.origin else "").parent.with_name("pygraphviz.libs")


if __name__ == "__main__":
    dot = sys.stdin.buffer.read()
    try:
        sys.stdout.buffer.write(with_pygraphviz(dot))
    except ImportError:
        if not wheel_libraries().is_dir():
            raise
        sys.stdout.buffer.write(with_its_libraries(dot, wheel_libraries()))
