# shellcheck shell=bash disable=SC2154 # `lab` sets $here
# What the lab needs. All of it goes into $TOOLS, apart from the system packages of the parts that need root.

# kubernetes.core 6.2, with which the cases are recorded, cannot drive Helm 4.
KUBERNETES_PACKAGES=(kubernetes-{server,node,client}"=1.34.3" etcd=3.4.16 kubernetes-helm=3.19.0 kustomize=5.8.1 jq=1.8.1)
# The Helm cases run a second time with this one first on PATH.
HELM_4=kubernetes-helm=4.2.0
# The tests make their encrypted files, artifacts and signatures with these, and compare builds with those of Flux.
FLUX_PACKAGES=(flux=2.8.8 go-sops=3.13.1 age=1.3.1 cosign=3.0.4)
S3_SERVER=minio-server=2025.01.20.14.49.07

# Each package with a file that it brings. A machine may have the file from another one, such as Docker's containerd.io.
declare -A SYSTEM_PACKAGES=(
  [containerd]=/usr/bin/containerd
  [containernetworking-plugins]=/usr/lib/cni/bridge
  [dbus]=dbus-daemon
  [frr]=/usr/lib/frr/zebra
  [iproute2]=ip
  [iptables]=iptables
  [openssh-server]=/usr/sbin/sshd
  [patch]=patch
  [procps]=/sbin/sysctl
  [runc]=runc
  [socat]=socat
  [sudo]=sudo
  [systemd]=/lib/systemd/systemd
  [tzdata]=/usr/share/zoneinfo/UTC
)
declare -A SERVICES=([containerd]=containerd.service [frr]=frr.service [openssh-server]="ssh.service ssh.socket")

install_lab() {
  require_prerequisites
  conda_env k8s "${KUBERNETES_PACKAGES[@]}"
  conda_env helm4 "$HELM_4"
  conda_env flux "${FLUX_PACKAGES[@]}"
  conda_env s3 "$S3_SERVER"
  python_env py "$here/requirements/lab.txt"
  if ((EUID == 0)) && have apt-get; then install_root_parts; fi
}

install_linters() {
  require_prerequisites
  conda_env shellcheck shellcheck=0.11.0 actionlint=1.7
  python_env lint "$here"/requirements/{lab,lint}.txt
}

install_ansible() {
  require_prerequisites
  python_env ansible "$here/requirements/ansible.txt"
  # Ansible has dropped its FRR collection; Debian's package still holds it.
  local collections=("$TOOLS"/ansible/lib/*/site-packages/ansible_collections)
  [[ ! -d ${collections[0]}/frr ]] || return 0
  have apt-get || die "Ansible is installed without its FRR collection, which comes from a Debian package"
  unpack_package ansible
  mv "$TOOLS/unpacked/usr/lib/python3/dist-packages/ansible_collections/frr" "${collections[0]}/"
  rm -r "$TOOLS/unpacked"
}

install_peers() {
  install_ansible
  python_env netmiko "$here/../../benches/requirements/netmiko.txt"
  python_env pyinfra "$here/../../benches/requirements/pyinfra.txt"
}

require_prerequisites() {
  local line missing=()
  [[ $OSTYPE == linux* ]] || die "the lab needs Linux; \`cargo test\` runs what needs no lab"
  have cargo || missing+=("Rust is missing: get it from https://rustup.rs")
  have cc || missing+=("the C compiler that Rust links with is missing: install \`gcc\`")
  python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    missing+=("Python 3.10 or later with venv is missing: install \`python3\` (on Debian and Ubuntu, \`python3-venv\`)")
  [[ -n $(conda_program) ]] ||
    missing+=("micromamba (or conda) is missing: get it from https://mamba.readthedocs.io")
  for line in "${missing[@]}"; do say "$line"; done
  ((${#missing[@]} == 0)) || exit 1
  make_own "$TOOLS"
}

# In a user's shell these are functions, and only the variables lead to the programs.
conda_program() { type -P micromamba "${MAMBA_EXE:-mamba}" conda "${CONDA_EXE:-conda}" | head -n 1 || true; }

# An environment's `installed` file is written last, and holds the versions that were asked for.
is_installed() { [[ -f $TOOLS/$1/installed && $(<"$TOOLS/$1/installed") == "$2" ]]; }

conda_env() { # NAME PACKAGE...
  local name=$1 home=$TOOLS/conda-home file
  shift
  if is_installed "$name" "$*"; then return; fi
  say "installing $* into \`$TOOLS/$name\`"
  rm -rf "${TOOLS:?}/$name" "$home"
  # Conda writes to the home directory, so it gets one of its own, with the user's settings for mirrors and proxies.
  mkdir "$home"
  for file in ~/.{condarc,mambarc,netrc,config}; do
    if [[ -e $file ]]; then ln -s "$file" "$home/"; fi
  done
  env HOME="$home" MAMBA_ROOT_PREFIX="$home/mamba" CONDA_PKGS_DIRS="$home/packages" XDG_CACHE_HOME="$home/cache" \
    "$(conda_program)" create --quiet --yes --prefix "$TOOLS/$name" --override-channels --channel conda-forge "$@"
  rm -rf "$home"
  echo "$*" >"$TOOLS/$name/installed"
}

python_env() { # NAME REQUIREMENTS...
  local name=$1 wanted
  shift
  wanted=$(echo "$TOOLS" && cat "$@") # a virtual environment does not survive a move
  if is_installed "$name" "$wanted"; then return; fi
  say "installing Python packages into \`$TOOLS/$name\`"
  python3 -m venv --clear "$TOOLS/$name"
  "$TOOLS/$name/bin/python" -m pip install --quiet --no-cache-dir --disable-pip-version-check --no-compile \
    "${@/#/--requirement=}"
  # Compiling Ansible's collections takes minutes, and Ansible reads their sources anyway. As with pip, a file that does
  # not compile is no error.
  "$TOOLS/$name/bin/python" -m compileall -qq -x /ansible_collections/ "$TOOLS/$name/lib" || true
  echo "$wanted" >"$TOOLS/$name/installed"
}

unpack_package() { # PACKAGE: its files appear in $TOOLS/unpacked, and nothing is installed
  rm -rf "$TOOLS/unpacked"
  mkdir "$TOOLS/unpacked"
  (cd "$TOOLS/unpacked" && apt-get download -qq -o APT::Sandbox::User=root "$1" && dpkg-deb --extract ./*.deb .)
}

# A host is a copy of this machine, so it needs only the dependencies that this machine lacks.
download_packages() ( # NAME PACKAGE...: $TOOLS/NAME becomes an apt repository with them, and nothing is installed
  name=$1
  shift
  if is_installed "$name" "$*"; then return; fi
  say "downloading $* into \`$TOOLS/$name\`"
  rm -rf "${TOOLS:?}/$name"
  mkdir -p "$TOOLS/$name/partial"
  cd "$TOOLS/$name" || exit
  apt-get install --yes -qq --download-only --reinstall --no-install-recommends -o Debug::NoLocking=1 \
    -o APT::Sandbox::User=root -o "Dir::Cache::archives=$PWD" "$@"
  for file in *.deb; do
    dpkg-deb --field "$file"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$file" "$(stat -c %s "$file")" "$(sha256sum <"$file")"
  done >Packages
  echo "$*" >installed
)

missing_packages() {
  local package
  for package in "${!SYSTEM_PACKAGES[@]}"; do
    have "${SYSTEM_PACKAGES[$package]}" || [[ ${SYSTEM_PACKAGES[$package]} == /* && -f ${SYSTEM_PACKAGES[$package]} ]] || echo "$package"
  done | sort
}

has_root_downloads() {
  [[ -x $TOOLS/busybox && -x $TOOLS/docker-registry ]] && has_systemd_host_packages && has_dnf_host_packages
}

# Prints what the node, the hosts, the router and the registry lack here, if anything.
why_no_root_parts() {
  if ((EUID != 0)) || ! have apt-get; then
    echo "root on a disposable Debian or Ubuntu machine"
  elif [[ -n $(missing_packages) ]] || ! has_root_downloads; then
    echo "the system packages that \`tests/lab/lab install\` offers"
  fi
}

install_root_parts() {
  local packages answer
  mapfile -t packages < <(missing_packages)
  if ((${#packages[@]})) && [[ -t 0 && -z ${CI:-} ]]; then
    say "the node, the hosts and the router need these system packages: ${packages[*]}"
    read -r -p "Install them? No service is started and no package removed. [y/N] " answer || true
    [[ $answer == [yY]* ]] || return 0
  fi
  if ((${#packages[@]})) || ! has_root_downloads; then apt-get update -qq; fi
  if ((${#packages[@]})); then install_packages "${packages[@]}"; fi
  # Installing the first would remove `busybox`, with which many machines boot, and the second brings a service.
  unpack_program busybox-static busybox
  unpack_program docker-registry docker-registry
  download_systemd_host_packages
  download_dnf_host_packages
}

unpack_program() { # PACKAGE PROGRAM: it appears in $TOOLS
  [[ ! -x $TOOLS/$2 ]] || return 0
  unpack_package "$1"
  find "$TOOLS/unpacked" -type f -path "*/bin/$2" -exec mv {} "$TOOLS/$2" \;
  rm -r "$TOOLS/unpacked"
}

# Debian starts a service when it is installed, unless policy-rc.d forbids that. Only this apt-get sees our policy:
# the machine's own stays as it is, and the empty mount point, not being executable, is no policy.
install_packages() (
  policy=/usr/sbin/policy-rc.d
  mount_point=
  say "installing $*"
  trap 'keep_from_starting_at_boot "$@"; rm -f "$mount_point"' EXIT
  if [[ ! -e $policy ]]; then mount_point=$policy && touch "$policy"; fi
  # shellcheck disable=SC2016 # the inner shell expands them
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
    unshare --mount sh -c 'mount --bind "$1" "$2" && shift 2 && exec "$@"' sh "$here/policy-rc.d" "$policy" \
    apt-get install --yes -qq --no-install-recommends --no-remove "$@"
)

keep_from_starting_at_boot() { # PACKAGE...
  local package unit
  for package; do
    for unit in ${SERVICES[$package]:-}; do
      if have systemctl; then systemctl disable --quiet "$unit" || true; fi
    done
  done
}
