//! What is installed on a host, with what else the scripts of packages commonly change. The difference between two
//! listings says what a transaction did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::shell::{Script, Shell};
use crate::value::Result;

const DPKG_SCRIPT: &str = r#"part packages
dpkg-query -W -f '${Package} ${Architecture} ${Version} ${db:Status-Status} ${db:Status-Want}\n' || exit
part native; dpkg --print-architecture
part automatic; awk '$1 == "Package:" { name = $2 } $1 == "Architecture:" { architecture = $2 }
  $0 == "Auto-Installed: 1" { print name, architecture }' /var/lib/apt/extended_states 2>/dev/null
part named
for name in $names; do
  set -- /var/lib/dpkg/info/"$name"
  grep -hsE '^/etc/|/systemd/system/' "$1".list "$1":*.list
  cat "$1".preinst "$1":*.preinst "$1".postinst "$1":*.postinst "$1".postrm "$1":*.postrm 2>/dev/null
done"#;

const RPM_SCRIPT: &str = r#"part packages
rpm --root "$root" -qa --qf '%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE} installed install\n' || exit
part automatic
[ $# = 0 ] || "$@" -q repoquery --installed --qf '%{name} %{arch} %{reason}\n' 2>/dev/null |
  awk 'tolower($0) ~ /dependency$/ { print $1, $2 }'
[ "$root" = / ] || exit 0
part named
[ -z "$names" ] || { rpm -ql -- $names | grep -E '^/etc/|/systemd/system/'; rpm -q --scripts -- $names; } 2>/dev/null"#;

/// A name with a line break cannot be listed, so such a file never counts as a package's.
const SIDE_EFFECTS_SCRIPT: &str = r"part files
find /etc -xdev \( -name .git -o -name '*
*' \) -prune -o -type l -printf 'link:%l  %p\n' -o -type d -printf 'directory  %p\n' 2>/dev/null
find /etc -xdev -name .git -prune -o -type f -exec sha1sum {} + 2>/dev/null
part users; cut -d: -f1,3 /etc/passwd
part groups; cut -d: -f1,3 /etc/group
part data; find /var/lib /var/log /var/spool /var/opt -mindepth 1 -maxdepth 1 ! -empty 2>/dev/null
part running
[ ! -d /run/systemd/system ] || systemctl list-units --type=service --state=running --plain --no-legend | cut -d' ' -f1";

/// The content of a directory, in [`Listing::files`].
pub(super) const DIRECTORY: &str = "directory";

/// It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum PackageManager {
    Apt {
        policy_rc_d: Option<i64>,
    },
    /// Only dnf itself knows why a package is installed, and it is slow to ask. So it is asked only if `reads_marks`.
    Dnf {
        root: String,
        reads_marks: bool,
    },
}

/// One version of a package in the database of dpkg or rpm. It is part of the journal's format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub architecture: String,
    pub version: String,
    pub status: PackageStatus,
    pub is_automatic: bool,
    pub is_held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PackageStatus {
    Installed,
    HalfInstalled,
    /// It was removed, but not purged.
    ConfigFiles,
}

impl Package {
    pub(super) fn is_on_disk(&self) -> bool {
        self.status != PackageStatus::ConfigFiles
    }

    /// Whether the two are versions of one package. An upgrade may make a package independent of the architecture.
    pub(super) fn is_same_package(&self, other: &Self) -> bool {
        let is_independent = |package: &Self| ["all", "noarch"].contains(&&*package.architecture);
        self.name == other.name
            && (self.architecture == other.architecture || is_independent(self) || is_independent(other))
    }

    pub(super) fn is_same_version(&self, other: &Self) -> bool {
        self.is_same_package(other) && self.version == other.version
    }
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, architecture, version, .. } = self;
        if !self.is_on_disk() {
            return write!(formatter, "{name}:{architecture} (configuration files)");
        }
        write!(formatter, "{name}:{architecture} {version}")?;
        let is_half_installed = self.status == PackageStatus::HalfInstalled;
        let notes = [(is_half_installed, "half installed"), (self.is_automatic, "automatic"), (self.is_held, "held")];
        notes.iter().filter(|(applies, _)| *applies).try_for_each(|(_, note)| write!(formatter, " ({note})"))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listing {
    pub packages: BTreeSet<Package>,
    /// Only dpkg has one.
    pub native_architecture: String,
    /// Each path in `/etc`, with the checksum of a file, the target of a link, or [`DIRECTORY`].
    pub files: BTreeMap<String, String>,
    /// The local users and groups, each as `name:id`.
    pub users: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    /// The paths such as `/var/lib/redis` that are not empty.
    pub data: BTreeSet<String>,
    /// The services that systemd runs.
    pub running: BTreeSet<String>,
    /// The paths that some packages hold, and the [`words`] of their scripts.
    pub named: BTreeSet<String>,
}

impl Listing {
    /// `command` is the package manager with the task's options, and `names` are the packages for [`Self::named`].
    pub(super) async fn read(
        manager: &PackageManager,
        command: &[String],
        names: &BTreeSet<String>,
        shell: &Shell,
    ) -> Result<Self> {
        let packages = match manager {
            PackageManager::Apt { .. } => Script::new(DPKG_SCRIPT),
            PackageManager::Dnf { root, reads_marks } => {
                Script::new(RPM_SCRIPT).with_var("root", root).args(command.iter().filter(|_| *reads_marks))
            }
        };
        let packages = packages.with_var("names", names.iter().join(" "));
        Ok(Self::parse(&SystemSnapshot::read(shell, packages.then(Script::new(SIDE_EFFECTS_SCRIPT))).await?))
    }

    pub(super) fn parse(snapshot: &SystemSnapshot) -> Self {
        let lines = |name| snapshot.text(name).lines().map(str::to_owned).collect::<BTreeSet<_>>();
        let automatic = lines("automatic");
        let package = |line: &str| {
            let (name, architecture, version, status, selection) = line.split(' ').collect_tuple()?;
            let status = match status {
                // rpm lists the keys that it has imported as packages without an architecture.
                _ if architecture == "(none)" => return None,
                "not-installed" => return None,
                "installed" | "triggers-awaited" | "triggers-pending" => PackageStatus::Installed,
                "config-files" => PackageStatus::ConfigFiles,
                _ => PackageStatus::HalfInstalled,
            };
            let marked_as = if architecture == "all" { snapshot.text("native") } else { architecture };
            Some(Package {
                is_automatic: automatic.contains(&format!("{name} {marked_as}")),
                is_held: selection == "hold",
                name: name.into(),
                architecture: architecture.into(),
                version: version.into(),
                status,
            })
        };
        let is_exact = |line: &&str| !line.starts_with('\\') && !line.contains(char::REPLACEMENT_CHARACTER);
        let files = snapshot.text("files").lines().filter(is_exact).filter_map(|line| line.split_once("  /etc/"));
        Self {
            packages: snapshot.text("packages").lines().filter_map(package).collect(),
            native_architecture: snapshot.text("native").into(),
            files: files.map(|(content, path)| (format!("/etc/{path}"), content.into())).collect(),
            users: lines("users"),
            groups: lines("groups"),
            data: lines("data"),
            running: lines("running"),
            named: words(snapshot.text("named")).collect(),
        }
    }
}

/// The names and paths in a text. A line that is a path counts as a whole too, because a path may have spaces.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"/.-_+@".contains(letter));
    let paths = text.lines().filter(|line| line.starts_with('/'));
    words.chain(paths).map(|word| word.trim_end_matches('/').to_owned())
}
