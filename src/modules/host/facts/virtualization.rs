//! Whether the host is a container or a virtual machine, or runs some.

use itertools::Itertools;

use super::survey::{Survey, Topic};
use crate::map;
use crate::value::{Map, Value};

pub const VIRTUAL: Topic = Topic::further(
    "virtual virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
    r#"files /proc/1/cgroup /run/systemd/container
found /.dockerenv /run/.containerenv /proc/xen /dev/kvm /dev/vboxdrv
part container; tr '\0' '\n' </proc/1/environ | grep '^container='
part maker; (cd /sys/devices/virtual/dmi/id && cat product_name sys_vendor bios_vendor)"#,
    virtualization,
);

/// Only root can look at the first process. For others, the inode of the root folder tells on most file systems.
pub const CHROOT: Topic = Topic::further(
    "chroot is_chroot",
    "part roots; stat -L -c %d:%i / /proc/1/root/.; part root-type; stat -f -c %T /",
    chroot,
);

/// What the firmware's labels hold, and the hypervisor that they mean.
const MAKERS: &[(&str, &str)] = &[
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

fn virtualization(survey: &Survey) -> Map {
    let marked = |signs: &[(&str, &'static str)]| signs.iter().find(|(path, _)| survey.has(path)).map(|sign| sign.1);
    let declared = survey.value("container", '=', "container").or(survey.text("/run/systemd/container").lines().next());
    let in_group =
        ["docker", "lxc"].into_iter().find(|name| survey.text("/proc/1/cgroup").contains(&format!("/{name}/")));
    let container = marked(&[("/.dockerenv", "docker"), ("/run/.containerenv", "podman")]).or(declared).or(in_group);
    let labelled = MAKERS.iter().find(|(label, _)| survey.text("maker").contains(label)).map(|(_, name)| *name);
    let guest = [container, container.and(Some("container")), labelled.or(marked(&[("/proc/xen", "xen")]))];
    let guest: Vec<_> = guest.into_iter().flatten().unique().collect();
    let host = marked(&[("/dev/kvm", "kvm"), ("/dev/vboxdrv", "virtualbox")]);
    let (kind, role) = guest.first().map(|kind| (*kind, "guest")).or(host.zip(Some("host"))).unwrap_or(("NA", "NA"));
    map! {
        "virtualization_type" => kind,
        "virtualization_role" => role,
        "virtualization_tech_guest" => guest,
        "virtualization_tech_host" => host.into_iter().collect::<Value>(),
    }
}

fn chroot(survey: &Survey) -> Map {
    let usual_inode = match survey.text("root-type") {
        "btrfs" => ":256",
        "xfs" => ":128",
        _ => ":2",
    };
    let is_chroot = match survey.text("roots").split_once('\n') {
        Some((ours, first)) => ours != first,
        None => !survey.text("roots").ends_with(usual_inode),
    };
    map! { "is_chroot" => is_chroot }
}
