//! Facts about the package manager and the service manager.

use super::distribution::name_and_family;
use super::platform::uname;
use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::Map;

pub(super) const PACKAGE_MANAGER: FactCollector = FactCollector::minimal(
    "pkg_mgr",
    r"part installers
for name in apt-get dnf5 dnf yum zypper pacman apk emerge opkg xbps-install pkg brew; do
  command -v $name >/dev/null && echo $name
done
found /run/ostree-booted",
    package_manager,
)
.depending_on("distribution");

pub(super) const SERVICE_MANAGER: FactCollector = FactCollector::minimal(
    "service_mgr",
    r"files /proc/1/comm
found /run/systemd/system /sbin/openrc /etc/init.d /etc/openwrt_release
part init; readlink /sbin/init",
    service_manager,
)
.depending_on("platform distribution");

pub(super) const SYSTEMD: FactCollector =
    FactCollector::optional("systemd", "[ -d /run/systemd/system ] && part systemd && systemctl --version", systemd);

fn package_manager(sections: &FactSections) -> Map {
    let family = name_and_family(sections).1;
    // The RedHat and Suse families can have another family's package manager installed as an ordinary package.
    let is_foreign = |program: &str| match family {
        "RedHat" | "Suse" => program == "apt-get" || (family == "Suse" && program != "zypper"),
        _ => false,
    };
    let name = match sections.text("installers").lines().find(|program| !is_foreign(program)) {
        _ if family == "RedHat" && sections.has("/run/ostree-booted") => "atomic_container",
        Some("apt-get") => "apt",
        Some("emerge") => "portage",
        Some("xbps-install") => "xbps",
        Some("pkg") => "pkgng",
        Some("brew") => "homebrew",
        Some(program) => program,
        None => "unknown",
    };
    map! { "pkg_mgr" => name }
}

fn service_manager(sections: &FactSections) -> Map {
    let pid_1_name = sections.text("/proc/1/comm");
    // The name of process 1 may say nothing: many programs are called `init`, and in a container it is often a shell.
    let name = match uname(sections)[0] {
        _ if pid_1_name == "procd" || sections.has("/etc/openwrt_release") => "openwrt_init",
        _ if pid_1_name == "runit-init" => "runit",
        _ if pid_1_name == "openrc-init" => "openrc",
        _ if !pid_1_name.is_empty() && pid_1_name != "init" && !pid_1_name.ends_with("sh") => pid_1_name,
        "Darwin" => "launchd",
        system if system.ends_with("BSD") => "bsdinit",
        _ if sections.has("/run/systemd/system") => "systemd",
        _ if sections.has("/sbin/openrc") => "openrc",
        _ if sections.text("init").ends_with("systemd") => "systemd",
        _ if sections.has("/etc/init.d") => "sysvinit",
        _ => "service",
    };
    map! { "service_mgr" => name }
}

fn systemd(sections: &FactSections) -> Map {
    let facts = || {
        let (version_line, features) = sections.text("systemd").split_once('\n')?;
        let version: u32 = version_line.split(' ').nth(1)?.parse().ok()?;
        Some(map! { "systemd" => map! { "version" => version, "features" => features } })
    };
    facts().unwrap_or_default()
}
