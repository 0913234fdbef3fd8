"""So that `torchrun -m transcendence` can start the command."""

from transcendence.cli import main

main()
