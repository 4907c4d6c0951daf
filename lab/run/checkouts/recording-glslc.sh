#!/bin/sh
# Runs glslc, and notes its arguments beside its output, so that the workbench can compile one variant again.
previous=
for word; do
    case $previous:$word in -o:*.spv) printf '%s\0' "$@" > "$word.args" || exit;; esac
    previous=$word
done
exec "$LAB_GLSLC" "$@"
