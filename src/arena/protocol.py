"""Named ways to play, which fill in settings."""

from collections.abc import Mapping
from typing import Any

from arena.ladder import PUBLISHED
from pgn_pipeline.errors import SettingError

# Five tries, the draw at move 90 and Glicko-2 game by game hold for all matches, so they need no setting.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "paper": {"opponents": list(PUBLISHED), "decoding": "free", "temperature_per": "char"},
}


def with_protocol(name: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings and the protocol's, which may not disagree."""
    if name is not None and name not in PROTOCOLS:
        raise SettingError(f"There is no protocol {name!r}. Use one of: {', '.join(PROTOCOLS)}.")
    fixed = PROTOCOLS[name] if name else {}
    for key, value in fixed.items():
        if given.get(key) not in (None, value):
            raise SettingError(f"The protocol {name} sets {key} to {value}. Leave one of the two out.")
    return {**given, **fixed}
