#!/bin/sh -e
# Makes a local apt repository with the programs of versions $1 and $2, then installs and holds those of $1.
mkdir /srv/packages
cd /srv/packages
for version in "$1" "$2"; do
  for program in kubeadm kubelet kubectl; do
    file=${program}_$version.deb
    mkdir -p tree/DEBIAN tree/usr/bin
    cp "/opt/kubernetes/$version/$program" tree/usr/bin
    printf '%s\n' "Package: $program" "Version: $version-1.1" "Architecture: $(dpkg --print-architecture)" \
      "Maintainer: Windlass" "Description: $program" >tree/DEBIAN/control
    dpkg-deb -Znone --build tree "$file"
    cat tree/DEBIAN/control >>Packages
    printf '%s\n' "Filename: ./$file" "Size: $(stat --format=%s "$file")" \
      "SHA256: $(sha256sum <"$file" | cut -d ' ' -f 1)" "" >>Packages
    rm -r tree
  done
done
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list
apt-get update
apt-get install --yes "kubeadm=$1-1.1" "kubelet=$1-1.1" "kubectl=$1-1.1"
apt-mark hold kubeadm kubelet kubectl
sed -i s,/usr/local/bin/kubelet,/usr/bin/kubelet, /etc/systemd/system/kubelet.service
systemctl daemon-reload
