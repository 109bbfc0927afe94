"""Python's own parser, kept quiet."""

import ast
import warnings

# ValueError is for null bytes, and the last two for nesting without end.
UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except UNREADABLE:
        return None


def compile_error(source: bytes) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "<source>", "exec", dont_inherit=True)
    except SyntaxError as problem:
        return problem
    except UNREADABLE as problem:
        return SyntaxError(str(problem) or "the code is nested too deeply")
    return None


def has_quoted(source: bytes, word: str) -> bool:
    """Whether the text has this very string, for code that is neither run nor parsed."""
    return any(f"{quote}{word}{quote}".encode() in source for quote in "\"'")
