#!/bin/sh
# Runs the real binary, COMPACTD, and adds all that a client under test sends it to the file RECORDING.
tee -a "$RECORDING" | "$COMPACTD" "$@"
