"""Lists and checks the `TypedDict`s in which OpenAI's and Anthropic's SDKs declare their requests.

Neither SDK checks a request at run time, and pydantic would skip the items of each `Iterable`.
"""

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

#: These fields hold the definitions of tools. They are checked, but are no blocks, so they need no example each.
DEFINITION_FIELDS = {"tools", "definition"}


class Mismatch(AssertionError):
    pass


@cache
def fields_of(typed_dict):
    """The type of each field, and the names of the required ones."""
    hints = get_type_hints(typed_dict, include_extras=True)
    return hints, {key for key, hint in hints.items() if get_origin(hint) is Required}


@cache
def name_of(typed_dict):
    """A name such as `tool_use(id, input, name)`, or none for a type that has neither a `type` nor a `role`.

    The SDKs declare many shapes several times under different class names, and one example does for all of those.
    """
    hints, required = fields_of(typed_dict)
    tags = [tag for key in ("type", "role") if key in hints for tag in literals_of(hints[key])]
    return f"{'|'.join(tags)}({', '.join(sorted(required - {'type', 'role'}))})" if tags else None


def literals_of(hint):
    if get_origin(hint) is Literal:
        return get_args(hint)
    return [literal for inner in get_args(hint) for literal in literals_of(inner)]


def declared_types(*roots):
    """The names of all the types that can stand anywhere inside one of the roots."""
    found, pending = set(), list(roots)
    while pending:
        hint = pending.pop()
        if not is_typeddict(hint):
            pending.extend(get_args(hint))
        elif hint not in found:
            found.add(hint)
            pending.extend(inner for key, inner in fields_of(hint)[0].items() if key not in DEFINITION_FIELDS)
    return {name_of(typed_dict) for typed_dict in found} - {None}


def check(value, hint):
    """Returns the names of the types that `value` is made of. Raises `Mismatch` if it is not of the type `hint`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, Annotated):
        return check(value, arguments[0])
    if origin in (Union, UnionType):
        return check_union(value, arguments)
    if is_typeddict(hint):
        return check_fields(value, hint)
    if origin is Literal:
        is_right = value in arguments
    elif origin is dict:
        if isinstance(value, dict):
            return set().union(*(check(item, arguments[1]) for item in value.values()))
        is_right = False
    elif origin is not None:
        if isinstance(value, list):
            return set().union(*(check(item, arguments[0]) for item in value))
        is_right = False
    else:
        is_right = hint is object or type(value) is (hint or NoneType) or (hint is float and type(value) is int)
    if not is_right:
        raise Mismatch(f"{value!r:.60} is no {hint!s:.80}")
    return set()


def check_union(value, options):
    names, problems = [], []
    for option in options:
        if is_typeddict(option) and has_other_tag(value, option):
            continue
        try:
            names.append(check(value, option))
        except Mismatch as problem:
            problems.append(str(problem))
    if not names:
        raise Mismatch(" / ".join(problems[:3]) or f"{value!r:.80} is of no known type")
    return set().union(*names)


@cache
def type_tags(typed_dict):
    return literals_of(fields_of(typed_dict)[0].get("type"))


def has_other_tag(value, typed_dict):
    tags = type_tags(typed_dict)
    return not isinstance(value, dict) or (tags and "type" in value and value["type"] not in tags)


def check_fields(value, typed_dict):
    hints, required = fields_of(typed_dict)
    if not isinstance(value, dict):
        raise Mismatch(f"{value!r:.60} is no {typed_dict.__name__}")
    if missing := required - value.keys():
        raise Mismatch(f"{typed_dict.__name__} lacks {sorted(missing)}")
    if invented := value.keys() - hints.keys():
        raise Mismatch(f"{typed_dict.__name__} has no {sorted(invented)}")
    names = set().union(*(check(item, hints[key]) for key, item in value.items()))
    return (names | {name_of(typed_dict)}) - {None}
