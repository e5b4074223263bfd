//! What installs packages, and what runs services.

use super::distribution::identity;
use super::platform::uname;
use super::survey::{Survey, Topic};
use crate::map;
use crate::value::Map;

pub const PACKAGES: Topic = Topic::minimal(
    "pkg_mgr",
    r#"part installers
for name in apt-get dnf5 dnf yum zypper pacman apk emerge opkg xbps-install pkg brew; do
  command -v $name >/dev/null && echo $name
done
found /run/ostree-booted"#,
    packages,
)
.needs("distribution");

pub const SERVICES: Topic = Topic::minimal(
    "service_mgr",
    r#"files /proc/1/comm
found /run/systemd/system /sbin/openrc /etc/init.d /etc/openwrt_release
part init; readlink /sbin/init"#,
    services,
)
.needs("platform distribution");

pub const SYSTEMD: Topic =
    Topic::further("systemd", "[ -d /run/systemd/system ] && part systemd && systemctl --version", systemd);

fn packages(survey: &Survey) -> Map {
    let family = identity(survey).1;
    // Either family can have the other's installer as an ordinary package.
    let is_foreign = |program: &str| match family {
        "RedHat" | "Suse" => program == "apt-get" || (family == "Suse" && program != "zypper"),
        _ => false,
    };
    let name = match survey.text("installers").lines().find(|program| !is_foreign(program)) {
        _ if family == "RedHat" && survey.has("/run/ostree-booted") => "atomic_container",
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

fn services(survey: &Survey) -> Map {
    let first = survey.text("/proc/1/comm");
    // Many programs are called `init`, and a container's first process is often a shell.
    let name = match uname(survey)[0] {
        _ if first == "procd" || survey.has("/etc/openwrt_release") => "openwrt_init",
        _ if first == "runit-init" => "runit",
        _ if first == "openrc-init" => "openrc",
        _ if !first.is_empty() && first != "init" && !first.ends_with("sh") => first,
        "Darwin" => "launchd",
        system if system.ends_with("BSD") => "bsdinit",
        _ if survey.has("/run/systemd/system") => "systemd",
        _ if survey.has("/sbin/openrc") => "openrc",
        _ if survey.text("init").ends_with("systemd") => "systemd",
        _ if survey.has("/etc/init.d") => "sysvinit",
        _ => "service",
    };
    map! { "service_mgr" => name }
}

fn systemd(survey: &Survey) -> Map {
    let facts = || {
        let (title, features) = survey.text("systemd").split_once('\n')?;
        let version: u32 = title.split(' ').nth(1)?.parse().ok()?;
        Some(map! { "systemd" => map! { "version" => version, "features" => features } })
    };
    facts().unwrap_or_default()
}
