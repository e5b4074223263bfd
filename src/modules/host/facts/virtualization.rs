//! Facts about virtualization: whether the host is a container, a virtual machine or a hypervisor, or is in a chroot.

use itertools::Itertools;

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::{Map, Value};

pub(super) const VIRTUAL: FactCollector = FactCollector::optional(
    "virtual virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
    r"files /proc/1/cgroup /run/systemd/container
found /.dockerenv /proc/xen /dev/kvm /dev/vboxdrv
part container; tr '\0' '\n' </proc/1/environ | grep '^container='
part maker; (cd /sys/devices/virtual/dmi/id && cat product_name sys_vendor bios_vendor)",
    virtualization,
);

/// Compares `/` with the root directory of process 1, which only root can inspect. For other users, the inode number of
/// `/` reveals a chroot on most file systems.
pub(super) const CHROOT: FactCollector = FactCollector::optional(
    "chroot is_chroot",
    "part roots; stat -L -c %d:%i / /proc/1/root/.; part root-type; stat -f -c %T /",
    chroot,
);

/// Each row has text that may occur in the firmware's DMI data, and the hypervisor that the text indicates.
const HYPERVISOR_SIGNATURES: &[(&str, &str)] = &[
    ("OpenStack", "openstack"),
    ("VMware", "VMware"),
    ("VirtualBox", "virtualbox"),
    ("innotek", "virtualbox"),
    ("Parallels", "parallels"),
    ("Virtual Machine\nMicrosoft", "VirtualPC"),
    ("oVirt", "oVirt"),
    ("Xen", "xen"),
    ("KVM", "kvm"),
    ("QEMU", "kvm"),
    ("Bochs", "kvm"),
    ("Amazon EC2", "kvm"),
    ("DigitalOcean", "kvm"),
    ("Google", "kvm"),
    ("Hetzner", "kvm"),
    ("Nutanix", "kvm"),
];

/// Each row has text that may occur in the control groups of process 1, and the kind of container that it indicates.
const CGROUP_SIGNATURES: &[(&str, &str)] = &[
    ("/docker/", "docker"),
    ("/docker-", "docker"),
    ("/lxc/", "lxc"),
    ("/machine.slice/machine-lxc", "lxc"),
    ("/system.slice/containerd.service", "containerd"),
];

fn virtualization(sections: &FactSections) -> Map {
    let detect =
        |markers: &[(&str, &'static str)]| markers.iter().find(|(path, _)| sections.has(path)).map(|marker| marker.1);
    let cgroups = sections.text("/proc/1/cgroup");
    let from_cgroup = CGROUP_SIGNATURES.iter().find(|(part, _)| cgroups.contains(part)).map(|(_, name)| *name);
    // Playbooks compare with these words, so any other runtime that sets the variable is just a container.
    let from_environment = sections
        .value("container", '=', "container")
        .map(|name| if matches!(name, "lxc" | "podman") { name } else { "container" });
    let from_files = detect(&[("/.dockerenv", "docker")]);
    let containers =
        [from_cgroup, from_environment, sections.text("/run/systemd/container").lines().next(), from_files];
    let is_container = containers.iter().any(Option::is_some);
    let from_dmi =
        HYPERVISOR_SIGNATURES.iter().find(|(label, _)| sections.text("maker").contains(label)).map(|(_, name)| *name);
    let guest = [is_container.then_some("container"), from_dmi.or(detect(&[("/proc/xen", "xen")]))];
    let guest: Vec<_> = containers.into_iter().chain(guest).flatten().unique().collect();
    let host = detect(&[("/dev/kvm", "kvm"), ("/dev/vboxdrv", "virtualbox")]);
    let (kind, role) = guest.first().map(|kind| (*kind, "guest")).or(host.zip(Some("host"))).unwrap_or(("NA", "NA"));
    map! {
        "virtualization_type" => kind,
        "virtualization_role" => role,
        "virtualization_tech_guest" => guest,
        "virtualization_tech_host" => host.into_iter().collect::<Value>(),
    }
}

fn chroot(sections: &FactSections) -> Map {
    let usual_inode = match sections.text("root-type") {
        "btrfs" => ":256",
        "xfs" => ":128",
        _ => ":2",
    };
    let is_chroot = match sections.text("roots").split_once('\n') {
        Some((own_root, pid_1_root)) => own_root != pid_1_root,
        None => !sections.text("roots").ends_with(usual_inode),
    };
    map! { "is_chroot" => is_chroot }
}
