#!/bin/sh
# Installs the named program, such as stockfish, if that needs no password. It never fails: the program is optional.

program=$1
has() { command -v "$1" >/dev/null 2>&1; }
found() { has "$program" || [ -x "/usr/games/$program" ]; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

found && exit 0
if has brew; then
    brew install "$program"
elif [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; then
    if has apt-get; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$program"
    elif has dnf; then
        as_root dnf install --assumeyes --quiet "$program"
    fi
fi </dev/null
found || echo "$program was not installed. Try 'sudo apt install $program'." >&2
