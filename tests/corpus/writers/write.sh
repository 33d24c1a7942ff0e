#!/usr/bin/env bash
# Runs a writer under one of the environments of make-envs.sh, with no network but loopback.
# Usage: write.sh ENV WRITER OUTPUT_FOLDER [PATTERN_OF_CASE_NAMES...]
set -eu
python=${ENVS:-${TMPDIR:-/tmp}/envs}/$1/bin/python writer=$2 output=$(realpath "$3")
shift 3
# Pickled functions remember the path of their source, and Ray writes into the home folder: work on a copy.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")/." "$scratch"
cd "$scratch"
export HOME=$scratch OMP_NUM_THREADS=1 TF_CPP_MIN_LOG_LEVEL=3 RAY_USAGE_STATS_ENABLED=0
unshare -rn sh -c 'ip link set lo up && exec "$@"' - "$python" "$writer" "$output" "$@"
