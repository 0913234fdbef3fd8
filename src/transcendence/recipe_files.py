"""Recipes' TOML files: reading them, changing a key, and explaining what is wrong."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from pgn_pipeline.errors import SettingError

_BUILT_IN = Path(__file__).with_name("recipes")
_MOST_BYTES = 2**20
_BRANCH = re.compile(r"str|constrained-\w+|[a-z-]+\[.*\]")  # pydantic's names for the sides of a union


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def recipe_path(source: Path | str) -> Path:
    return _BUILT_IN / f"{source}.toml" if source in built_in_recipes() else Path(source)


def read_table(source: Path | str, changes: Mapping[str, object] | None = None) -> dict[str, Any]:
    """A built-in recipe by its name, or a TOML file. `changes` maps keys like `training.steps` to values."""
    path = recipe_path(source)
    if not path.is_file():
        raise SettingError(
            f"{source} is neither a file nor a built-in recipe ({', '.join(built_in_recipes())})."
        )
    if path.stat().st_size > _MOST_BYTES:
        raise SettingError(f"{source} is over 1 MiB, too large for a recipe. Games go after --data.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingError(f"{source} is not UTF-8 text. Save the recipe as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"{source} is not a TOML recipe: {error}.") from None
    for key, value in (changes or {}).items():
        _assign(table, key, value)
    return table


def parse_change(text: str) -> tuple[str, object]:
    """`training.steps=10` as a key and a value. The value is TOML, or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise SettingError(f"Write a change as KEY=VALUE, such as training.steps=10, not as {text!r}.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def _assign(table: dict[str, Any], key: str, value: object) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise SettingError(f"{key} cannot be set, because {parent} is not a table.")
    table[last] = value


def checked[Checked: BaseModel](source: Path | str, kind: type[Checked], table: Mapping[str, Any]) -> Checked:
    try:
        return kind.model_validate(table, strict=True)
    except ValidationError as error:
        problems = [_explain(kind, problem) for problem in error.errors()]
        raise SettingError(f"In the recipe {source}:\n  " + "\n  ".join(problems)) from None


def _explain(kind: type[BaseModel], problem: Mapping[str, Any]) -> str:
    is_unknown, path = problem["type"] == "extra_forbidden", problem["loc"]
    place = tuple(
        part for part in path if (is_unknown and part == path[-1]) or not _BRANCH.fullmatch(str(part))
    )
    key = ".".join(map(str, place))
    if is_unknown:
        known = list(_table_at(kind, place[:-1]).model_fields)
        similar = get_close_matches(str(place[-1]), known, n=1)
        return f"{key} is not a key. " + (
            f"Did you mean {similar[0]}?" if similar else f"Use: {', '.join(known)}."
        )
    if problem["type"] == "missing":
        return f"{key} is missing."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    return f"{key} is {problem['input']!r}. {problem['msg']}."


def _table_at(kind: type[BaseModel], place: tuple[int | str, ...]) -> type[BaseModel]:
    for name in place:
        if field := kind.model_fields.get(str(name)):  # and not an index, or a name of the user's
            kind = getattr(kind, "changes_of", {}).get(name) or next(_tables_in(field.annotation), kind)
    return kind


def _tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)
