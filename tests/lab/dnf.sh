# shellcheck shell=bash disable=SC2154 # `lab` sets $here
# The host with a real dnf and rpm. They are installed only in its copy of this machine.

DNF_HOST_PACKAGES=(dnf rpm createrepo-c gpg gpg-agent)

has_dnf_host_packages() { is_installed dnf-packages "${DNF_HOST_PACKAGES[*]}"; }

download_dnf_host_packages() { download_packages dnf-packages "${DNF_HOST_PACKAGES[@]}"; }

up_dnf() { up_box rpm1 127.0.6.1 host "$here/dnf/prepare.sh" "$TOOLS/dnf-packages"; }
