"""Feeds the scanner mangled PGN.

For a long run: NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python tests/fuzz.py
"""

import argparse
import random
from pathlib import Path

import numpy as np

from pgn_pipeline.rules.sequences import Ragged, replay
from pgn_pipeline.scanner import games as scanner
from pgn_pipeline.scanner.games import Wanted

SAMPLES = [path.read_bytes() for path in sorted((Path(__file__).parent / "cases" / "pgn").glob("*.pgn"))]
PIECES = [
    *(bytes([byte]) for byte in b'{}()[]"\\;%\n\r 012-/.*=+xOKQeah8\xef\xc2\xe2\0'),
    *(
        text.encode()
        for text in (
            "\n\n",
            '[Event "',
            '"]\n',
            "1. e4 ",
            " 1-0",
            "1/2",
            "½",
            "–",
            "\ufeff",
            "e.p",
            "0-0",
            "\u201c",
            "\u201d",
        )
    ),
]
WANTS = [Wanted(), Wanted(max_elo=1600, rated_only=True), Wanted(tags_only=True)]


def mangled(dice):
    text = bytearray(b"".join(dice.sample(SAMPLES, dice.randint(1, 3))))
    for _ in range(dice.choice([1, 3, 10, 100])):
        at = dice.randrange(len(text) + 1)
        new = (
            b"".join(dice.choices(PIECES, k=dice.randrange(4))) if dice.random() < 0.9 else dice.randbytes(8)
        )
        text[at : at + dice.choice([0, 1, 5, 60])] = new
    return bytes(text[: dice.randrange(len(text) + 1)] if dice.random() < 0.5 else text)


def read(pieces, wanted):
    games, unread, passed = [], b"", 0
    for index, piece in enumerate(pieces, 1):
        text = np.frombuffer(unread + piece, np.uint8)
        rows, moves = (
            np.empty((len(text) + 1, scanner.ROW_SIZE), np.int64),
            np.empty(len(text) // 2 + 1, np.uint16),
        )
        length, _, count, plies = scanner.scan_games(
            text, 0, False, index == len(pieces), wanted, rows, moves
        )
        rows = rows[:count]
        spans = rows[:, scanner.SPAN["White"] :][:, :2].copy()
        scanner.gather_values(text, spans, np.empty(int(np.diff(spans).sum()) + count, np.uint8))
        kept = iter(Ragged.from_lengths(moves[:plies], rows[rows[:, scanner.REASON] == 0, scanner.PLIES]))
        for row in rows.tolist():
            played = [] if row[scanner.REASON] else next(kept).tolist()
            games.append((passed + row[scanner.OFFSET], row[scanner.REASON : scanner.PLIES], played))
        unread, passed = text[length:].tobytes(), passed + length
    return games


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for seed in range(options.first_seed, options.first_seed + options.cases):
        dice = random.Random(seed)
        text, wanted = mangled(dice), dice.choice(WANTS)
        first, second = sorted(dice.choices(range(len(text) + 1), k=2))
        whole = read([text], wanted)
        assert read([text[:first], text[first:second], text[second:]], wanted) == whole, f"seed {seed}"
        replay(Ragged.from_rows([np.array(moves, np.uint16) for *_, moves in [*whole, (0, [])]]))


if __name__ == "__main__":
    main()
