#!/bin/bash
# Takes the steps of docs/start.md with the installed gputui, on one idle GPU: run.sh FOLDER
# FOLDER gets the job, why.gpd, and a history of its own. It takes a minute.
mkdir -p "$1" && cp "$(dirname "$0")"/*.py "$1" && cd "$1" || exit
export XDG_STATE_HOME=$PWD/state XDG_CONFIG_HOME=$PWD/config
set -m -x  # Each command is then a job of its own, as at a prompt.

gputui history on
trap 'gputui history off' EXIT
gputui free -- python train.py > slow.log &
slow=$!
while kill -0 $slow && ! grep -q step slow.log; do sleep 0.2; done 2> /dev/null
gputui why -o why.gpd
wait $slow

sed -i -e '/for row in/d' \
    -e 's/    row\[:\] = .*/picture = np.uint8(255 * np.linspace(0, 1, 256) ** gamma).take(picture)/' data.py
gputui free -- python train.py &
fixed=$!
wait $fixed
sleep 3
gputui report --last 10m
gputui compare --job $slow,$fixed
gputui usage
