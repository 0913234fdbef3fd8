#!/bin/sh
# Installs Stockfish if that needs no password. It never fails, because the study can run without it.

has() { command -v "$1" >/dev/null 2>&1; }
found() { has stockfish || [ -x /usr/games/stockfish ]; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

found && exit 0
if has brew; then
    brew install stockfish
elif [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; then
    if has apt-get; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends stockfish
    elif has dnf; then
        as_root dnf install --assumeyes --quiet stockfish
    fi
fi </dev/null
found || echo "Stockfish was not installed. Try 'sudo apt install stockfish', or see https://stockfishchess.org." >&2
