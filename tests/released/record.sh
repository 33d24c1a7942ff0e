#!/usr/bin/env bash
# Writes recorded/ and samples/ again from a checkout of the released commit, 7eb9dae.
#
#     tests/released/record.sh CHECKOUT [PART...]
#
# The parts are those of recording.py; by default, all. It needs Linux and `unshare`, and takes the `python` on PATH,
# which must be that of the project's environment. The release runs with loopback alone, and sees a neutral host name
# and neutral paths, because its checkpoints and settings store them.
set -euo pipefail

if [ "$1" != --inside ]; then
    exec unshare --map-root-user --net --mount --uts "$0" --inside "$@"
fi
checkout=$2
shift 2

ip link set lo up
hostname localhost
mount -t tmpfs tmpfs /mnt
mkdir /mnt/{python,venv,release,project,home}
mount --bind "$(python -c 'import sys; print(sys.base_prefix)')" /mnt/python
mount --bind "$(python -c 'import sys; print(sys.prefix)')" /mnt/venv
printf "home = /mnt/python/bin\ninclude-system-site-packages = false\n" >/mnt/pyvenv.cfg
mount --bind /mnt/pyvenv.cfg /mnt/venv/pyvenv.cfg
mount --bind "$checkout" /mnt/release
mount --bind "$(dirname "$0")/../.." /mnt/project

cd /mnt/home
exec env -i PATH=/usr/bin:/bin LANG=C.UTF-8 HOME=/mnt/home PYTHONPATH=/mnt/release:/mnt/project \
    PYTHONDONTWRITEBYTECODE=1 QT_QPA_PLATFORM=offscreen ORT_DISABLE_TELEMETRY=1 RLLIB_TEST_NO_TF_IMPORT=1 \
    RAY_worker_niceness=0 /mnt/venv/bin/python -m tests.released.recording "$@"
