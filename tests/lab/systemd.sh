# shellcheck shell=bash disable=SC2154 # `lab` sets $here
# The host with a real systemd, and the apt repository that it installs from.

SYSTEMD_HOST_PACKAGES=(nginx nginx-common)

has_systemd_host_packages() { is_installed packages "${SYSTEMD_HOST_PACKAGES[*]}"; }

download_systemd_host_packages() { download_packages packages "${SYSTEMD_HOST_PACKAGES[@]}"; }

# The kernel removes a control group only once its processes have ended.
remove_systemd_cgroup() {
  local group
  [[ -f $LAB/systemd-cgroup ]] || return 0
  group=$(<"$LAB/systemd-cgroup")
  for _ in {1..50}; do
    if [[ ! -d $group ]] || find "$group" -depth -type d -delete 2>/dev/null; then break; fi
    sleep 0.1
  done
}

systemd_host_greets() { [[ $(timeout 5 head -c 4 </dev/tcp/127.0.5.1/2222) == SSH- ]]; }

# The host has a network of its own, so its services can take any port. Each SSH connection is relayed into it.
up_systemd() {
  local hierarchy group
  require_free 127.0.5.1 2222
  hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || die "the systemd host needs cgroup v2"
  remove_systemd_cgroup
  group=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/runbook-lab.XXXX")
  chmod 755 "$group"
  echo "$group" >"$LAB/systemd-cgroup"
  mkdir -p "$LAB/box/sys1"
  # shellcheck disable=SC2016 # the inner shell expands them
  start sys1 sh -c 'echo $$ >"$1/cgroup.procs" && shift && exec "$@"' sh "$group" \
    unshare --mount --pid --fork --kill-child --uts --ipc --net --cgroup "$here/systemd/init" "$LAB" "$TOOLS/packages"
  start sys1-link socat TCP-LISTEN:2222,bind=127.0.5.1,fork,reuseaddr,nodelay \
    "EXEC:'nsenter --net --target $(<"$LAB/pid/sys1") socat STDIO TCP\\:127.0.0.1\\:2222\\,nodelay',nofork"
  await sys1 systemd_host_greets
}
