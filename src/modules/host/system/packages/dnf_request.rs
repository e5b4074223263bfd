//! What the names in a `dnf` task ask for, and which verbs of dnf they need.

use itertools::Itertools;

use super::dnf_options::comma_list;
use super::dnf_program::DryRun;
use super::dnf_table::{Rpm, RpmChange};
use super::transaction::is_match;
use crate::contract::Args;
use crate::modules::host::system::operation::safe_argument;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::{Error, Result};

/// The kind of the snapshot sections that hold installed versions, as in `rpm/NAME`.
pub(super) const SECTION_KIND: &str = "rpm";

/// Makes a section with the installed versions for each name in `"$@"` that rpm can answer for, which spares the slow
/// start of dnf. A file counts as installed if its exact version is, and its section `file/PATH` says what it holds.
pub(super) const READ_SCRIPT: &str = r#"has dnf dnf5 dnf-3 yum
ask() { rpm --root "$root" -q --qf '%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\n' "$@" 2>/dev/null; }
read_file() { rpm -qp --nosignature --qf "$1" -- "$wanted" 2>/dev/null; }
checksums=
for wanted; do
  case $wanted in
    @* | *://* | *[[*?\<=\>]*) continue ;;
    *.rpm)
      [ -f "$wanted" ] || continue
      part "file/$wanted"; read_file '%{NAME} %{ARCH} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}'
      found=$(ask -- "$(read_file '%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}')") ||
        { checksums="$checksums$(sha1sum <"$wanted")"; continue; } ;;
    *) found=$(ask -- "$wanted") || found=$(ask --whatprovides -- "$wanted") || continue ;;
  esac
  part "rpm/$wanted"; echo "${found#0:}"
done
part file_checksum; echo "$checksums""#;

pub(super) fn is_file(wanted: &str) -> bool {
    wanted.ends_with(".rpm") || wanted.contains("://")
}

/// The name in a comparison such as `nginx >= 1.20`.
fn compared_name(wanted: &str) -> Option<&str> {
    wanted.split_once(['<', '=', '>']).filter(|_| !is_file(wanted)).map(|(name, _)| name.trim())
}

/// Whether only dnf can tell if the host has it.
fn needs_dnf(wanted: &str) -> bool {
    wanted.starts_with('@') || compared_name(wanted).is_some() || !is_file(wanted) && wanted.contains(['*', '?', '['])
}

pub(super) fn state(args: &Args) -> &str {
    match args.text("state") {
        Some("installed") => "present",
        Some("removed") => "absent",
        Some(state) => state,
        None if args.flag("autoremove") => "absent",
        None => "present",
    }
}

pub(super) fn package_names(args: &Args) -> Result<Vec<String>> {
    let names = comma_list(args, "name");
    for name in &names {
        safe_argument(args, "name", name)?;
        let has_spaces = name.contains(' ') && !name.starts_with(['@', '/', '(']) && compared_name(name).is_none();
        let message = match (is_file(name), state(args)) {
            (true, "absent") => format!("Cannot remove paths: `{name}` is a file, so give the name of its package"),
            (false, _) if has_spaces => {
                format!("`{name}` is a space separated string of packages; use commas or a list")
            }
            _ => continue,
        };
        return Err(Error::new(message).at(args.location("name")));
    }
    Ok(names)
}

/// Each dnf verb that may have something to do, with its packages.
pub(super) fn requests(args: &Args, names: &[String], snapshot: &SystemSnapshot) -> Vec<(&'static str, Vec<String>)> {
    let select = |is_wanted: &dyn Fn(&str) -> bool| names.iter().filter(|name| is_wanted(name)).cloned().collect_vec();
    let is_installed = |name: &str| snapshot.entry(SECTION_KIND, name).is_some();
    let may_be_installed = |name: &str| !is_file(name) && (is_installed(name) || needs_dnf(name));
    let requests = match state(args) {
        _ if names.is_empty() && args.flag("autoremove") => return vec![("autoremove", Vec::new())],
        "latest" if names == ["*"] => return vec![("upgrade", Vec::new())],
        "latest" if args.flag("update_only") => {
            vec![("upgrade", select(&|name| may_be_installed(name) || is_file(name) && !is_installed(name)))]
        }
        // dnf cannot upgrade what check mode has only simulated, but it can tell which version it would install.
        "latest" => vec![
            ("install", select(&|name| !is_installed(name) || snapshot.is_simulated(SECTION_KIND, name))),
            ("upgrade", select(&may_be_installed)),
        ],
        "absent" => vec![("remove", select(&may_be_installed))],
        _ => vec![("install", select(&|name| !is_installed(name)))],
    };
    requests.into_iter().filter(|(_, names)| !names.is_empty()).collect()
}

/// Whether Ansible leaves the installed version alone, although dnf would replace it for the sake of `wanted`: because
/// it satisfies a comparison, or because it is newer and the task lacks `allow_downgrade`.
pub(super) fn is_satisfied(wanted: &str, found: &DryRun, args: &Args, snapshot: &SystemSnapshot) -> bool {
    if let Some(name) = compared_name(wanted) {
        return state(args) == "present" && found.satisfying.iter().any(|rpm| rpm.name == name);
    }
    let is_requested = |change: &RpmChange| {
        change.new.as_ref().is_some_and(|new| match snapshot.entry("file", wanted) {
            Some(content) => Rpm::parse(content).as_ref() == Some(new),
            None if is_file(wanted) => change.is_from_file && is_url_of(wanted, new, found),
            None => names_version(wanted, new),
        })
    };
    !args.flag("allow_downgrade") && found.changes.iter().any(|change| change.is_downgrade && is_requested(change))
}

/// Only dnf has downloaded the file. If the URL does not end in a package's full name, the sole file is taken to be it.
fn is_url_of(url: &str, rpm: &Rpm, found: &DryRun) -> bool {
    let is_named = |rpm: &Rpm| {
        let file_name = url.rsplit('/').next().and_then(|name| name.strip_suffix(".rpm"));
        file_name.is_some_and(|name| names_version(name, rpm))
    };
    let files = || found.changes.iter().filter(|change| change.is_from_file).filter_map(|change| change.new.as_ref());
    let is_full_name =
        [".noarch.rpm".into(), format!(".{}.rpm", rpm.architecture)].iter().any(|end| url.ends_with(end));
    is_named(rpm) || !is_full_name && files().count() == 1
}

/// Whether the name or glob asks for this version, and not just for the package.
fn names_version(wanted: &str, rpm: &Rpm) -> bool {
    let (name, [epoch, version, release]) = (&rpm.name, rpm.version_parts());
    let endings =
        [version.to_owned(), format!("{version}-{release}"), format!("{version}-{release}.{}", rpm.architecture)];
    let mut spellings = endings.iter().flat_map(|end| [format!("{name}-{end}"), format!("{name}-{epoch}:{end}")]);
    !is_match(wanted, name) && spellings.any(|spelling| is_match(wanted, &spelling))
}
