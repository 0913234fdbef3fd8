"""Named ways to play, which fill in the settings that are not given."""

from typing import Any, Literal

from arena.ladder import PUBLISHED

Protocol = Literal["paper"]

# Five tries, the draw at move 90 and Glicko-2 game by game hold for all matches, and a character model's
# temperature is per character unless it is set. So those need no setting.
PROTOCOLS: dict[str, dict[str, Any]] = {"paper": {"opponents": list(PUBLISHED), "decoding": "free"}}
