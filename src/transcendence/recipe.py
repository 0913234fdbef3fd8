"""A study's recipe: a TOML file, checked before any work begins."""

import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from arena.protocol import PROTOCOLS, Protocol
from chessformer.presets import (
    Architecture,
    Decoding,
    Optimisation,
    Preset,
    Settings,
    TemperaturePer,
    preset_named,
)
from pgn_pipeline.criteria import Speed
from pgn_pipeline.errors import SettingError
from pgn_pipeline.sources import is_path

Built = TypeVar("Built")
Analysis = Literal["favor", "board", "humans", "diversity", "states", "theory"]

LADDER = "ladder"
FEWEST_MATCH_GAMES = 1000
_BUILT_IN = Path(__file__).with_name("recipes")
_MOST_BYTES = 2**20


class Data(Settings):
    """Real games. `paths` holds Lichess months, addresses, and paths from the recipe's folder."""

    caps: Annotated[list[int], Field(min_length=1)]
    paths: list[str] = Field(default=[])
    partial: bool = False
    min_elo: int | None = None
    speeds: list[Speed] = Field(default=[])
    min_plies: int | None = None
    max_plies: int | None = None
    terminations: list[str] = Field(default=[])
    bots: bool = False
    deduplicate: bool = False
    limit: PositiveInt | None = None  # of games under the highest cap

    @property
    def criteria(self) -> dict[str, Any]:
        """Those that the recipe sets, for `filter_games`."""
        return self.model_dump(exclude={"caps", "paths", "partial"}, exclude_defaults=True)


class Crowd(Settings):
    """Simulated games."""

    players: Annotated[list[str], Field(min_length=1)]
    cap_ranks: Annotated[list[PositiveInt], Field(min_length=1)]  # each cap admits this many of the weakest
    games: PositiveInt
    rating_games: PositiveInt = 100

    @model_validator(mode="after")
    def _ranks_exist(self) -> Self:
        if max(self.cap_ranks) > len(self.players):
            raise ValueError(
                f"cap_ranks goes up to {max(self.cap_ranks)}, but there are {len(self.players)} players"
            )
        return self


class TrainingPlan(Settings):
    preset: str = "tiny"
    steps: PositiveInt | None = None  # the preset's, unless set
    max_passes: PositiveFloat | None = None  # fewer steps for a cap with few games
    architecture: dict[str, Any] = Field(default={})
    optimisation: dict[str, Any] = Field(default={})

    def resolved(self) -> Preset:
        preset = preset_named(self.preset)
        return Preset.model_validate(
            {
                "name": preset.name,
                "architecture": preset.architecture.model_dump() | self.architecture,
                "optimisation": preset.optimisation.model_dump()
                | self.optimisation
                | ({"steps": self.steps} if self.steps else {}),
            }
        )


class ArenaPlan(Settings):
    temperature: NonNegativeFloat = 0.001  # the verdict's, fixed before any game is played
    temperatures: list[NonNegativeFloat] = Field(default=[0.001, 0.01, 0.1, 0.3, 0.5, 0.75, 1, 1.5])
    protocol: Protocol | None = None
    decoding: Decoding = "legal"
    temperature_per: TemperaturePer | None = None
    opponents: Annotated[list[str], Field(min_length=1)] = Field(default=[LADDER])
    games: PositiveInt = 100
    match_games: Annotated[int, Field(ge=FEWEST_MATCH_GAMES)] = FEWEST_MATCH_GAMES

    @model_validator(mode="before")
    @classmethod
    def _follow_protocol(cls, given: Any) -> Any:
        return PROTOCOLS.get(str(given.get("protocol")), {}) | given if isinstance(given, dict) else given

    @property
    def all_temperatures(self) -> list[float]:
        """The verdict's temperature, and 1 beside it, are always played."""
        return sorted({*self.temperatures, self.temperature, 1.0})


class ReportPlan(Settings):
    positions: Annotated[int, Field(ge=10)] = (
        1000  # in the map of hidden states; the other analyses scale with it
    )
    depth: Annotated[int, Field(ge=1, le=30)] = 5  # of Stockfish's searches
    analyses: list[Analysis] = Field(default=list(get_args(Analysis)))
    plot_glicko2: bool = False


class Recipe(Settings):
    description: str = ""
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    data: Data | None = None
    crowd: Crowd | None = None
    training: TrainingPlan = TrainingPlan()
    arena: ArenaPlan = ArenaPlan()
    report: ReportPlan = ReportPlan()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data is None) == (self.crowd is None):
            raise ValueError(
                "give either a [data] table, for real games, or a [crowd] table, for simulated ones"
            )
        return self


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_recipe(source: Path | str, changes: Mapping[str, object] | None = None) -> Recipe:
    """A built-in recipe by its name, or a TOML file. `changes` maps keys like `training.steps` to values."""
    path = _BUILT_IN / f"{source}.toml" if source in built_in_recipes() else Path(source)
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

    recipe = _checked(source, (), lambda: Recipe.model_validate(table, strict=True))
    preset = _checked(source, ("training",), recipe.training.resolved)
    preset.architecture.temperature_per(recipe.arena.decoding, recipe.arena.temperature_per)
    if recipe.data and "data.paths" not in (changes or {}):
        beside = {each: path.parent / Path(each).expanduser() for each in recipe.data.paths}
        paths = [str(file) if is_path(each) or file.exists() else each for each, file in beside.items()]
        recipe = recipe.changed(data=recipe.data.changed(paths=paths))
    return recipe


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


def _checked(source: Path | str, within: tuple[str, ...], build: Callable[[], Built]) -> Built:
    try:
        return build()
    except ValidationError as error:
        problems = [_explain((*within, *problem["loc"]), problem) for problem in error.errors()]
        raise SettingError(f"In the recipe {source}:\n  " + "\n  ".join(problems)) from None


def _explain(place: tuple[int | str, ...], problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, place))
    if problem["type"] == "extra_forbidden":
        known = list(_TABLES[place[:-1]].model_fields)
        similar = get_close_matches(str(place[-1]), known, n=1)
        return f"{key} is not a key. " + (
            f"Did you mean {similar[0]}?" if similar else f"Use: {', '.join(known)}."
        )
    if problem["type"] == "missing":
        return f"{key} is missing."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    return f"{key} is {problem['input']!r}. {problem['msg']}."


_TABLES: dict[tuple[int | str, ...], type[BaseModel]] = {
    (): Recipe,
    ("data",): Data,
    ("crowd",): Crowd,
    ("training",): TrainingPlan,
    ("training", "architecture"): Architecture,
    ("training", "optimisation"): Optimisation,
    ("arena",): ArenaPlan,
    ("report",): ReportPlan,
}
