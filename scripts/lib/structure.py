"""The checks of scripts/lint-structure, on src/ in the current directory."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

SRC = Path("src")
FORMAT_NAME = re.compile("debezium|wal2json|pgoutput|goldengate|test_decoding", re.I)

T = TypeVar("T")


class Finding(NamedTuple):
    path: Path
    line: int
    message: str


class CannotCheck(Exception):
    """A tool failed, or an input is missing, so silence would prove nothing."""


def run(*command: str | Path) -> str:
    """Return a tool's output."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    # clang-query exits with 0 even if a file does not compile.
    has_error = re.search(r"^(\S+ )?(fatal )?error: ", done.stderr, re.M)
    if done.returncode != 0 or has_error:
        raise CannotCheck(f"{command[0]} failed:\n{done.stderr or done.stdout}")
    return done.stdout


def for_each_c_file(work: Callable[[Path], T]) -> dict[Path, T]:
    """Do the work on all processors, and return each file's result."""
    paths = files("*.c")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(paths, pool.map(work, paths)))


@cache
def compiler_flags() -> list[str]:
    server, client = run(
        os.environ["PG_CONFIG"], "--includedir-server", "--includedir"
    ).splitlines()
    return [
        "-D_GNU_SOURCE",
        '-DLIBRARY_VERSION="0"',
        "-Werror=implicit-function-declaration",
        f"-I{SRC}",
        f"-isystem{server}",
        f"-isystem{client}",
    ]


def files(pattern: str) -> list[Path]:
    paths = sorted(SRC.rglob(pattern))
    if not paths:
        raise CannotCheck(f"there is no {pattern} in {SRC}/")
    return paths


@cache
def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def folder_of(path: Path) -> str | None:
    """Return the folder of src/ that holds the file, if any does."""
    return path.parts[1] if path.is_relative_to(SRC) and len(path.parts) > 2 else None


def reachable(start: Path, graph: Mapping[Path, Iterable[Path]]) -> set[Path]:
    """Return the start, and every file that the graph leads to from there."""
    seen, pending = {start}, [start]
    while pending:
        new = set(graph.get(pending.pop(), ())) - seen
        seen |= new
        pending += new
    return seen


def includes(path: Path) -> Iterator[tuple[int, str, Path]]:
    """Yield the line, spelling and file of each include of one of our headers."""
    for match in re.finditer(r'^[ \t]*#\s*include\s*["<](.+?)[">]', read(path), re.M):
        for directory in path.parent, SRC:
            header = Path(os.path.normpath(directory / match[1]))
            if header.is_file():
                yield line_of(match), match[1], header
                break


def includes_from_outside(private: str, *folders: str) -> Iterator[Finding]:
    """Find where other folders include a header, even through one of these."""
    graph = {
        path: [header for _, _, header in includes(path)]
        for path in files("*.[ch]")
        if folder_of(path) in folders
    }
    for path in files("*.[ch]"):
        if folder_of(path) in folders:
            continue
        for line, name, header in includes(path):
            if header == SRC / private:
                yield Finding(path, line, f"includes {private}")
            elif SRC / private in reachable(header, graph):
                yield Finding(path, line, f"includes {private} through {name}")


def check_layers() -> Iterator[Finding]:
    """Compare the folders and their includes with the list in src/README."""
    readme = SRC / "README"
    listed = {
        match[1]: line_of(match)
        for match in re.finditer(r"^\t(\w+)/\t", read(readme), re.M)
    }
    if not listed:
        raise CannotCheck(f"{readme} lists no folders")
    present = {name for path in files("*.[ch]") if (name := folder_of(path))}
    for name in present - listed.keys():
        yield Finding(readme, min(listed.values()), f"the list lacks {name}/")
    for name in listed.keys() - present:
        yield Finding(readme, listed[name], f"there is no folder {name}/")

    for path in files("*.[ch]"):
        own = folder_of(path)
        for line, name, header in includes(path):
            other = folder_of(header)
            if ".." in Path(name).parts:
                yield Finding(path, line, f"includes {name} by a relative path")
            elif other and not own:
                yield Finding(path, line, f"includes {name} from the root of src/")
            elif own in listed and other in listed and listed[other] < listed[own]:
                yield Finding(path, line, f"includes {name}, which is above {own}/")


def symbols(path: Path) -> tuple[list[str], list[str]]:
    """Return the symbols that a C file exports, and those that it needs."""
    gcc = ["ccache", "gcc"] if shutil.which("ccache") else ["gcc"]
    with tempfile.TemporaryDirectory() as directory:
        compiled = Path(directory, "file.o")
        run(*gcc, *compiler_flags(), "-O0", "-c", path, "-o", compiled)
        table = run("nm", "--extern-only", "--portability", compiled)
    rows = [line.split() for line in table.splitlines()]
    return (
        [row[0] for row in rows if row[1] != "U"],
        [row[0] for row in rows if row[1] == "U"],
    )


def first_use(path: Path, names: list[str]) -> int:
    """Return the first line with one of the names, or 1 if a header hides them."""
    match = re.search(rf"\b({'|'.join(names)})\b", read(path))
    return line_of(match) if match else 1


def check_circles() -> Iterator[Finding]:
    """Report each group of files that all reach each other, with its edges."""
    tables = for_each_c_file(symbols)
    home = {name: path for path, (exported, _) in tables.items() for name in exported}
    uses: dict[Path, dict[Path, list[str]]] = {path: {} for path in tables}
    for path, (_, needed) in tables.items():
        for name in needed:
            if name in home:
                uses[path].setdefault(home[name], []).append(name)

    reach = {path: reachable(path, uses) for path in uses}
    groups = {
        tuple(sorted(other for other in reach[path] if path in reach[other]))
        for path in uses
    }
    for group in groups:
        edges = [
            f"\n  {path}:{first_use(path, names)}: -> {other}: {', '.join(names)}"
            for path in group
            for other, names in sorted(uses[path].items())
            if other in group
        ]
        if edges:
            yield Finding(group[0], 1, f"{len(group)} files{''.join(edges)}")


def assignment_query() -> list[str]:
    """Return clang-query's commands to bind each member that is assigned to.

    In a->b->c[i].d = 0, those are d and c.  Only the pointer b is not changed.
    A matcher cannot refer to itself, so "changed" is built up level by level.
    """
    one_more_level = """let changed ignoringParenImpCasts(eachOf(
        field,
        memberExpr(unless(isArrow()), hasObjectExpression(changed)),
        arraySubscriptExpr(hasBase(changed))))"""
    match = """match expr(
        anyOf(
            binaryOperator(isAssignmentOperator(), hasLHS(changed)),
            unaryOperator(hasAnyOperatorName("++", "--"), hasUnaryOperand(changed))),
        unless(isExpansionInSystemHeader()))"""
    commands = [
        'let field memberExpr(member(fieldDecl().bind("field")))',
        "let changed ignoringParenImpCasts(field)",
        *[one_more_level] * 12,
        "enable output print",
        match,
    ]
    return [f"-c={' '.join(command.split())}" for command in commands]


def foreign_assignments(source: Path) -> list[Finding]:
    """Return the findings in a C file and in the headers that it includes."""
    output = run("clang-query-14", *assignment_query(), source, "--", *compiler_flags())
    matches = re.split(r"^Match #\d+:$", output, flags=re.M)[1:]
    if not re.search(rf"^{len(matches)} match(es)?\.$", output, re.M):
        raise CannotCheck(f"clang-query did not finish {source}:\n{output}")

    def bound(name: str, match: str) -> tuple[Path, int]:
        note = re.search(rf'^(.+):(\d+):\d+: note: "{name}" binds here', match, re.M)
        if not note:
            raise CannotCheck(f"clang-query gave no place for {name}:\n{match}")
        return Path(os.path.relpath(note[1])), int(note[2])

    findings = []
    for match in matches:
        path, line = bound("root", match)
        header, field_line = bound("field", match)
        if folder_of(header) not in (None, folder_of(path)):
            field = match.partition('Binding for "field":\n')[2].partition("\n")[0]
            message = f"assigns to '{field}' of {header}:{field_line}"
            findings.append(Finding(path, line, message))
    return findings


def check_assignments() -> Iterator[Finding]:
    """Find assignments to the members of another folder's structs."""
    for findings in for_each_c_file(foreign_assignments).values():
        yield from findings


def check_writes() -> Iterator[Finding]:
    """Find who could write rows, apart from apply/."""
    return includes_from_outside("storage/write.h", "apply", "storage")


def check_formats() -> Iterator[Finding]:
    """Find the names of formats in code, comments and the names of files."""
    options = SRC / "catalog/options.c", SRC / "catalog/options.h"
    for path in files("*.[ch]") + files("README"):
        if folder_of(path) in ("format", "install") or path in options:
            continue
        if match := FORMAT_NAME.search(str(path)):
            yield Finding(path, 1, f"is named after {match[0].lower()}")
        for match in FORMAT_NAME.finditer(read(path)):
            yield Finding(path, line_of(match), f"names {match[0].lower()}")


def check_own_tables() -> Iterator[Finding]:
    """Find access to the private tables and views from outside catalog/."""
    yield from includes_from_outside("catalog/store.h", "catalog")

    script = "".join(read(path) for path in files("install/**/*.sql"))
    tables = re.findall(
        r"\b(?:TABLE|VIEW)\s+(?:IF NOT EXISTS\s+)?replapply\.(\w+)", script, re.I
    )
    if not tables:
        raise CannotCheck(f"{SRC}/install/ creates no table in schema replapply")
    table = re.compile(rf"\breplapply\.({'|'.join(tables)})\b", re.I)
    # Comments and characters are matched only so that their quotes are skipped.
    token = re.compile(r"""/\*.*?\*/|//[^\n]*|'(\\.|[^'])*'|"(\\.|[^"])*["]""", re.S)

    for path in files("*.[ch]"):
        if folder_of(path) == "catalog":
            continue
        for match in token.finditer(read(path)):
            if match[0].startswith('"'):
                for name in table.findall(match[0]):
                    yield Finding(path, line_of(match), f"has SQL on replapply.{name}")


def follows_comment(lines: list[str], index: int) -> bool:
    """Does a comment, with no code beside it, end on the line before this one?"""
    return index > 0 and bool(re.fullmatch(r"\s*/?\*(.*\*)?/\s*", lines[index - 1]))


def check_comments() -> Iterator[Finding]:
    """Find the exported functions that have no comment."""
    tags = run(
        "ctags-universal",
        "--options=NONE",
        "--output-format=json",
        "--kinds-C=f",
        "--extras=-{fileScope}",
        "--fields=NFn",
        *files("*.c"),
    )
    for tag in map(json.loads, tags.splitlines()):
        path, name = Path(tag["path"]), tag["name"]
        lines = read(path).split("\n")
        # The return type and attributes stand on the lines above the name.
        start = tag["line"] - 1
        while start > 0 and re.fullmatch(r"\w[^;{}/]*", lines[start - 1]):
            start -= 1
        info = f"PG_FUNCTION_INFO_V1({name});"
        places = [start] + [i for i, line in enumerate(lines) if line == info]
        if not any(follows_comment(lines, place) for place in places):
            yield Finding(path, tag["line"], f"{name}() has no comment")


CHECKS = {
    "layers": check_layers,
    "circles": check_circles,
    "assignments": check_assignments,
    "writes": check_writes,
    "formats": check_formats,
    "own-tables": check_own_tables,
    "comments": check_comments,
}


def main(names: list[str]) -> int:
    """Run the checks, even after one has failed, and return the exit status."""
    for name in names:
        if name not in CHECKS:
            print(f"lint-structure: unknown check {name}; try --help", file=sys.stderr)
            return 2

    status = 0
    for name in names or CHECKS:
        try:
            findings = sorted(set(CHECKS[name]()))
        except (CannotCheck, OSError) as error:
            print(f"lint-structure: cannot check {name}: {error}", file=sys.stderr)
            status = 2
            continue
        for path, line, message in findings:
            print(f"{path}:{line}: {name}: {message}", flush=True)
        print(f"== {name}: {len(findings)} found", file=sys.stderr)
        if findings:
            status = max(status, 1)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
