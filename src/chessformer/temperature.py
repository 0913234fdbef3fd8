"""What may be a temperature. It is apart from the rules, so that checking one needs no torch."""

import math

from pgn_pipeline.errors import SettingError


def require_temperature(temperature: float) -> None:
    if not 0 <= temperature < math.inf:
        raise SettingError(f"A temperature is 0 or more, so it cannot be {temperature:g}.")
