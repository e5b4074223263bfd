# shellcheck shell=bash
# Turns the copy of this machine into the systemd host, before systemd starts. `init` runs it inside that copy.

printf '127.0.0.1 localhost\n127.0.1.1 sys1\n' >/etc/hosts
echo sys1 >/etc/hostname
rm -f /etc/resolv.conf
: >/etc/fstab

sed -i '/^deploy:/d' /etc/{passwd,shadow,group,gshadow}
useradd -m -s /bin/bash deploy
echo deploy:lab | chpasswd
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/lab

# Packages come from the lab's repository alone, and start their services as they do on a real host.
rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /var/lib/apt/lists/*_* /usr/sbin/policy-rc.d
rm -f /etc/apt/apt.conf.d/{20packagekit,50appstream}
echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list.d/lab.list
apt-get update -qq

# None of this machine's services starts, and nothing that needs hardware or the kernel's settings.
rm -rf /etc/systemd/system/*.wants
systemctl --quiet mask --force \
  systemd-{sysctl,modules-load,binfmt,pstore,random-seed,timesyncd,udevd,udev-trigger,remount-fs,repart}.service \
  systemd-{firstboot,networkd,pcrphase,pcrphase-sysinit,tmpfiles-setup-dev,machine-id-commit}.service \
  systemd-udevd-{control,kernel}.socket systemd-journald-audit.socket proc-sys-fs-binfmt_misc.{mount,automount} \
  sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount dev-{hugepages,mqueue}.mount \
  {kmod-static-nodes,modprobe@,console-getty,e2scrub_reap,containerd,frr}.service {swap,getty}.target \
  {fstrim,e2scrub_all,apt-daily,apt-daily-upgrade,man-db}.timer
rm -f /etc/rc?.d/S*
printf '[Journal]\nReadKMsg=no\nAudit=no\nStorage=volatile\n' >/etc/systemd/journald.conf

# Stopping ssh.service would remove /run/sshd, which the lab's sshd needs too.
mkdir -p /etc/systemd/system/ssh.service.d
printf '[Service]\nRuntimeDirectoryPreserve=yes\n' >/etc/systemd/system/ssh.service.d/lab.conf
systemctl --quiet enable lab-sshd
