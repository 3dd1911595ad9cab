#!/usr/bin/env bash
# A container's CPU quota of 1 gives one thread, and no quota gives one for each CPU. The control
# group is made of plain files, in a mount namespace that only this test sees.
set -euo pipefail
program=${1:?give a program that opens the CPU backend}

if [[ ${2:-} != inside ]]; then
    if ! unshare --map-root-user --mount true 2>/dev/null; then
        echo "skipped: this system allows no private mount namespace"
        [[ ${CI:-} == true ]] && exit 1 || exit 77
    fi
    exec unshare --map-root-user --mount "$0" "$program" inside
fi

mount -t tmpfs none /sys/fs/cgroup

# expect THREADS QUOTA_V2 QUOTA_V1
expect() {
    while IFS=: read -r _ _ group; do
        mkdir -p "/sys/fs/cgroup$group" "/sys/fs/cgroup/cpu$group"
        echo cpu >"/sys/fs/cgroup$group/cgroup.controllers"
        echo "$2 100000" >"/sys/fs/cgroup$group/cpu.max"
        echo "$3" >"/sys/fs/cgroup/cpu$group/cpu.cfs_quota_us"
        echo 100000 >"/sys/fs/cgroup/cpu$group/cpu.cfs_period_us"
    done </proc/self/cgroup
    log=$(env -u TENON_THREADS TENON_LOG=1 "$program" 2>&1 >/dev/null)
    if [[ $log != *"threads $1" ]]; then
        echo "with a quota of $2, expected $1 threads, and the log says: $log"
        exit 1
    fi
}

expect 1 100000 100000
expect "$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)" max -1
