# shellcheck shell=sh
# Waits for the end of its input, then removes the cluster whose folder is $1.
trap '' HUP INT TERM
read -r _
name=${1##*/}
case $name in windlass-cluster-?*) ;; *) exit 1 ;; esac

cgroups() { find /sys/fs/cgroup -depth -type d \( -name "$name" -o -path "*/$name/*" \) "$@"; }

# A cgroup can go only once its processes have, and a frozen process cannot die.
for _ in $(seq 300); do
  sleep 0.2
  [ -n "$(cgroups -print -quit)" ] || exec rm -rf --one-file-system "$1"
  cgroups -path '*/freezer/*' | while read -r cgroup; do echo THAWED >"$cgroup/freezer.state"; done
  cgroups -exec rmdir {} +
done
