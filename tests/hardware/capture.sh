#!/bin/sh
# Records one command three ways at once: capture.sh FOLDER/NAME COMMAND...
# NAME-100ms.gpd, NAME-1s.gpd and NAME-no-gpm.gpd each get the command's labels.
name=$1
shift
exec gputui record -i 1s -o "$name-1s.gpd" -- \
    gputui record -i 1s --no-gpm -o "$name-no-gpm.gpd" -- \
    gputui record -i 100ms -o "$name-100ms.gpd" -- "$@"
