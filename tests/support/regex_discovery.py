"""Finds every regular expression in the pack, with the methods that apply it to text."""

import ast
import re
from collections import defaultdict
from importlib import import_module
from typing import NamedTuple

from tools.pack import PACKAGE, ROOT

ANCHORED_METHODS = {"match", "fullmatch"}
# The index of each function's positional `flags` argument.
FLAGS_INDEX = {
    "compile": 1, "match": 2, "fullmatch": 2, "search": 2, "findall": 2, "finditer": 2, "split": 3, "sub": 4, "subn": 4,
}  # fmt: skip
RUNTIME_VALUE = "x"  # replaces a part of a pattern that is unknown until run time, such as re.escape(phrase)


class RegexUse(NamedTuple):
    location: str
    pattern: re.Pattern
    method: str  # "match", "fullmatch", or "finditer" for every method that scans the text


def evaluate_node(node, namespace):
    """Evaluate a pattern or flags expression. `namespace` maps names to values or to their assigned expressions."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            value = namespace.get(name, RUNTIME_VALUE)
            return evaluate_node(value, namespace | {name: RUNTIME_VALUE}) if isinstance(value, ast.AST) else value
        case ast.Attribute(owner, name):
            return getattr(evaluate_node(owner, namespace), name, RUNTIME_VALUE)
        case ast.JoinedStr(parts):
            return "".join(str(evaluate_node(part, namespace)) for part in parts)
        case ast.FormattedValue(value):
            return evaluate_node(value, namespace)
        case ast.BinOp(left, ast.Add() | ast.BitOr() as operator, right):
            left, right = evaluate_node(left, namespace), evaluate_node(right, namespace)
            return left + right if isinstance(operator, ast.Add) else left | right
        case ast.Call(ast.Name(name), arguments) if getattr(namespace.get(name), "__module__", "").startswith(PACKAGE):
            if all(isinstance(argument, ast.Constant | ast.JoinedStr) for argument in arguments):
                return namespace[name](*(evaluate_node(argument, namespace) for argument in arguments))
    return RUNTIME_VALUE


def get_method(name):
    return name if name in ANCHORED_METHODS else "finditer"


def find_inline_uses(tree, module_globals, filename):
    """Yield the patterns that functions compile, by calling `re` or a helper annotated to return re.Pattern."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
        nodes = list(ast.walk(function))
        assignments = [node for node in nodes if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)]
        namespace = module_globals | {node.targets[0].id: node.value for node in assignments}
        for node in nodes:
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), name), arguments, keywords) if name in FLAGS_INDEX:
                    flag_nodes = arguments[FLAGS_INDEX[name] :] + [k.value for k in keywords if k.arg == "flags"]
                    flags = [evaluate_node(flag_node, namespace) for flag_node in flag_nodes]
                    pattern = evaluate_node(arguments[0], namespace)
                    compiled = re.compile(pattern, sum(flag for flag in flags if isinstance(flag, int)))
                    yield RegexUse(f"{filename}:{node.lineno}", compiled, get_method(name))
                case ast.Call(ast.Name(name)) if is_pattern_factory(module_globals.get(name)):
                    if isinstance(compiled := evaluate_node(node, namespace), re.Pattern):
                        yield RegexUse(f"{filename}:{node.lineno}", compiled, "finditer")


def is_pattern_factory(value):
    return callable(value) and getattr(value, "__annotations__", {}).get("return") == re.Pattern[str]


def find_compiled_patterns(value):
    """Yield the patterns in a global variable, including those in collections and class attributes."""
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, type) and value.__module__.startswith(PACKAGE):
        yield from (attribute for attribute in vars(value).values() if isinstance(attribute, re.Pattern))
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for element in value.items() if isinstance(value, dict) else value:
            yield from find_compiled_patterns(element)


def find_regex_uses():
    paths = sorted(path for package in ("layout", "moss_model", "nodes") for path in (ROOT / package).rglob("*.py"))
    uses, locations, methods = [], {}, defaultdict(set)
    for path in paths:
        tree, relative_path = ast.parse(path.read_bytes()), path.relative_to(ROOT)
        module = import_module(".".join([PACKAGE, *relative_path.with_suffix("").parts]).removesuffix(".__init__"))
        module_globals = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        uses += find_inline_uses(tree, module_globals, relative_path.as_posix())
        for name, value in module_globals.items():
            for pattern in find_compiled_patterns(value):
                locations.setdefault(pattern, f"{relative_path.as_posix()}:{name}")
        attributes = {node.value: node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        for node in ast.walk(tree):
            is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            if is_read and isinstance(module_globals.get(node.id), re.Pattern) and attributes.get(node) != "pattern":
                methods[module_globals[node.id]].add(get_method(attributes.get(node)))
    for pattern, location in locations.items():
        uses += [RegexUse(location, pattern, method) for method in sorted(methods[pattern] or ["finditer"])]
    return list({(use.pattern, use.method): use for use in uses}.values())
