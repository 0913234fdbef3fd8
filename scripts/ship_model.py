"""Make a study's model the one that comes with the package, with its data and ratings on its card.

transcend study results/shipped/recipe.toml --data LICHESS_FOLDER --out runs/shipped
python scripts/ship_model.py runs/shipped
"""

import argparse
from pathlib import Path

from chessformer.checkpoints import load_checkpoint, save_checkpoint
from chessformer.shipped import SHIPPED_FILE
from transcendence.summary import Summary
from transcendence.summary_file import SUMMARY_FILE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", type=Path)
    study = parser.parse_args().study
    [model] = Summary.model_validate_json((study / SUMMARY_FILE).read_bytes()).models
    decoder, card = load_checkpoint(study / model.checkpoint)
    ratings = ", and ".join(
        f"{row.rating:.0f} (95%: {row.low:.0f} to {row.high:.0f}) at temperature {row.temperature:g}"
        for row in model.ratings
    )
    about = (
        f"{decoder.parameter_count / 1e6:.1f} million parameters, trained for {card['step']:,} steps on the "
        f"move text of {model.training.games:,} Lichess games (CC0) of players of any rating, by "
        f"results/shipped/recipe.toml. On the ladder it rates {ratings}."
    )
    save_checkpoint(SHIPPED_FILE, decoder.half(), card | {"about": about})


if __name__ == "__main__":
    main()
