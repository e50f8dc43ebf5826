"""The command line. It never runs or imports the files that it is given."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from autoloop import converters
from autoloop.errors import AutoloopError
from autoloop.tools import checking, support
from autoloop.tools.files import BadTarget, SourceFile, python_files

_FOUND, _BAD_TARGET = 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="autoloop", description="Look at Python files without running them.")
    commands = parser.add_subparsers(dest="command", required=True)
    show = commands.add_parser("show", help="print the code that a function is rewritten to")
    show.add_argument("target", metavar="FILE:FUNCTION", help="such as solver.py:step or solver.py:Model.step")
    check = commands.add_parser("check", help="list what cannot convert, and exit with 1 if there is any")
    check.add_argument("targets", nargs="+", metavar="PATH", help="a file, a folder, or FILE:FUNCTION")
    check.add_argument("--decorated", action="store_true", help="only functions under @autojit, and their helpers")
    commands.add_parser("functions", help="list the library functions that compile")
    options = parser.parse_args(arguments)

    if options.command == "check":
        return max([_check(target, options.decorated) for target in options.targets])
    if options.command == "show":
        return _show(options.target)
    print(support.as_markdown())
    return 0


def _split(target: str) -> tuple[Path, str | None]:
    path, _, name = target.rpartition(":")
    is_function = path and all(part.isidentifier() for part in name.split(".")) and not Path(target).exists()
    return (Path(path), name) if is_function else (Path(target), None)


def _complain(error: BadTarget) -> int:
    print(error, file=sys.stderr)
    return _BAD_TARGET


def _show(target: str) -> int:
    path, name = _split(target)
    try:
        source = SourceFile(path)
        if name is None:
            raise BadTarget(f"{path}: name a function, as in {path}:{next(iter(source.functions.values()), 'step')}")
        if (function := source.as_function(source.find(name))) is None:
            raise BadTarget(f"{path}: `{name}` is in code that never runs")
        print(converters.to_code(function))
    except BadTarget as error:
        return _complain(error)
    except AutoloopError as error:
        print(error, file=sys.stderr)
        return _FOUND
    return 0


def _check(target: str, decorated: bool) -> int:
    path, name = _split(target)
    try:
        files = [path] if name else python_files(path)
    except BadTarget as error:
        return _complain(error)
    status = 0
    for file in files:
        try:
            findings = checking.check(source := SourceFile(file), only=name, decorated=decorated)
        except BadTarget as error:
            status = _complain(error)
            continue
        for finding in findings:
            print(f"{source.place(finding.line)}: {finding.message}")
            status = max(status, _FOUND)
    return status
