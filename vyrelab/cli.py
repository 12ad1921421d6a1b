"""The command line: `vyrelab demo`, `vyrelab devices` and `vyrelab check`."""

import argparse
import errno
import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence

import vyrelab as vl
from vyrelab.errors import InputError
from vyrelab.files import as_path, replacing
from vyrelab.runtime import adapters
from vyrelab.runtime.adapters import HOW_TO_GET_AN_ADAPTER

_READING = ("source", "target", "kind", "directed", "header", "sep", "comment", "encoding", "member", "format")


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all went well, 1 after a refusal or a wrong result, 2 for a mistake in the command."""
    arguments = _parser().parse_args(argv)
    arguments.command = shlex.join(["vyrelab", *(sys.argv[1:] if argv is None else argv)])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # labels come in any script
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("warning", str(message))
        try:
            return int(arguments.run(arguments))
        except vl.VyrelabError as error:
            _complain("error", str(error))
            return 1
        except KeyboardInterrupt:
            return 130
        except OSError as error:  # the reader, such as `head`, has seen enough; Python would flush again at exit
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is what Windows gives
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vyrelab", description="GPU kernel fusion and graph reachability.")
    parser.add_argument("--version", action="version", version=f"vyrelab {vl.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("devices", help="list the adapters, and say how to get one").set_defaults(run=_devices)

    about = "try an adapter against the reference, and print a report to paste into a bug"
    check = commands.add_parser("check", help=about, description=f"{about.capitalize()}.")
    check.set_defaults(run=_check)

    about = "fuse softmax, search a graph, time both and write a report"
    demo = commands.add_parser("demo", help=about, description=f"{about.capitalize()}.")
    demo.set_defaults(run=_demo)
    demo.add_argument("graph", nargs="?", metavar="GRAPH_FILE", help="by default, Python's standard library")
    demo.add_argument("-o", "--output", default="vyrelab-demo.html", metavar="FILE", help="default: %(default)s")
    for command in check, demo:
        command.add_argument("--device", help="a kind, a back end, part of a name, or a position in `vyrelab devices`")

    search = demo.add_argument_group("searching")
    search.add_argument("--from", dest="start", metavar="NODE", help="by default, the node with the most edges")
    search.add_argument("--allow", action="append", metavar="KIND", help="follow only this kind of edge; repeatable")

    reading = demo.add_argument_group("reading GRAPH_FILE", "A column is a name, or a position from 0.")
    for name, content in ("source", "where edges start"), ("target", "where edges end"), ("kind", "edges' kinds"):
        reading.add_argument(f"--{name}", type=_column, metavar="COLUMN", help=content)
    reading.add_argument("--directed", action=argparse.BooleanOptionalAction, help="by default, as the file states")
    reading.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    reading.add_argument("--sep", type=lambda text: text.replace(r"\t", "\t"), help=r"the separator; \t is a tab")
    reading.add_argument("--comment", metavar="TEXT", help="what starts a comment line")
    reading.add_argument("--encoding", help="by default, UTF-8")
    reading.add_argument("--member", metavar="NAME", help="the file to read, in an archive of several")
    reading.add_argument("--format", help="such as adjlist or metis; by default, it is told from the file")
    return parser


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _complain(level: str, message: str) -> None:
    """Print a message, with Python's arguments written the way that they are typed here."""
    message = re.sub(
        r"\b(directed|header)=(True|False)", lambda m: f"--{m[1]}" if m[2] == "True" else f"--no-{m[1]}", message
    )
    message = re.sub(rf"(?<=[ (])({'|'.join(_READING)}|allow|device)=", r"--\1=", message)
    print(f"{level}: {message}", file=sys.stderr)


def _devices(_: argparse.Namespace) -> int:
    found = vl.devices()
    for position, device in enumerate(found):
        print(f"{position}  {device}\n   {device.driver}".rstrip())
    for reason in adapters.unusable():
        print(f"-  {reason}")
    print(f"\nThe default is {vl.device()}. To choose another, set VYRELAB_DEVICE to its position, kind or name.")
    if found[0].kind != "gpu":
        print(f"No GPU was found. {HOW_TO_GET_AN_ADAPTER}")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from vyrelab.check import check

    return 0 if check(vl.device(arguments.device)) else 1


def _demo(arguments: argparse.Namespace) -> int:
    from vyrelab import demo
    from vyrelab.render.blocks import page

    options = {name: value for name in _READING if (value := getattr(arguments, name)) is not None}
    if arguments.graph is None and options:
        raise InputError(f"--{next(iter(options))} says how to read a file, and none was given.", "Name a GRAPH_FILE.")
    device, output = vl.device(arguments.device), as_path(arguments.output)
    graph = None if arguments.graph is None else vl.read_graph(arguments.graph, **options)
    if graph is not None and output.exists() and os.path.samefile(output, as_path(arguments.graph)):
        raise InputError("The report would replace the graph's file.", "Name another file with --output.")
    searches = demo.searches(graph, arguments.start, arguments.allow, arguments.device)  # its mistakes show at once

    print(f"Device: {device}")
    if device.kind != "gpu":
        print("These are not GPU times. `vyrelab devices` says how to get an adapter.")
    report = demo.Report()
    report.introduce(arguments.command, arguments.graph, device)
    demo.fusion(report, arguments.device)
    demo.reachability(report, searches)
    with replacing(output) as file:
        file.write(page("vyrelab demo", *report.views).encode())
    print(f"\nWrote {output}")
    if not report.all_right:
        _complain("error", "A result differs from the reference's.\nFix: Try another --device, and report this one.")
    return 0 if report.all_right else 1
