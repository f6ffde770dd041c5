#!/bin/sh -e
# A machine's first process. Only the network's settings are its own: the rest of /proc/sys is the host's, so it
# is made read-only, and the kubelet is shown the values that it would otherwise insist on writing.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  shown=$(mktemp /run/sysctl.XXXXXX)
  echo "${setting#*=}" >"$shown"
  mount --bind "$shown" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# These would reach for the host's kernel, or only waste time.
for unit in systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount \
  systemd-modules-load.service systemd-pstore.service systemd-logind.service systemd-random-seed.service \
  modprobe@.service kmod-static-nodes.service getty.target \
  sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount \
  dev-hugepages.mount apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service; do
  ln -sf /dev/null "/etc/systemd/system/$unit"
done
ln -sf ../kubelet.service /etc/systemd/system/multi-user.target.wants/
mkdir -p /etc/kubernetes/manifests
exec /lib/systemd/systemd
