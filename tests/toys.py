"""Presets small enough to train in a test, and a way to stop a job halfway."""

from chessformer.presets import PRESETS


def _shrunk(name, optimisation, **architecture):
    preset = PRESETS[name]
    return preset.changed(
        architecture=preset.architecture.changed(**architecture),
        optimisation=preset.optimisation.changed(batch_tokens=1024, held_out_games=20, **optimisation),
    )


TOYS = {
    "moves": _shrunk("tiny", {}, state=96, width=32, hidden=32),
    "chars": _shrunk(
        "paper-tiny", {"warmup_steps": 10, "rate": 0.01}, blocks=("attention", "mlp") * 2, width=32,
        hidden=64, heads=2, context=128,
    ),
}  # fmt: skip
JOINT_TOY = TOYS["moves"].changed(architecture=TOYS["moves"].architecture.changed(move_head="joint"))


def with_mirrors(preset):
    return preset.changed(optimisation=preset.optimisation.changed(mirrors=True))


def stopping_at(share, action=None):
    """A progress callback that interrupts, or calls `action`, once that share of the work is done."""
    fired = []

    def progress(label, done, total):
        if total and done >= share * total and not fired:
            fired.append(True)
            if action is None:
                raise KeyboardInterrupt
            action()

    return progress
