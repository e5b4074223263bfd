//! The `deb` option of `apt`, which installs a package from a file or a URL.

use super::apt::{INSTALLED_SCRIPT, SECTION_KIND};
use super::apt_get;
use super::apt_request::verb_with_flags;
use super::transaction::{Transaction, UNKNOWN_VERSION, VersionChange};
use crate::contract::{Args, Context};
use crate::modules::host::system::operation::shell_program;
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Result};

/// Sets `$deb` to an absolute path that ends in `.deb`, so that apt-get treats it as a file. The first argument is the
/// package's path or URL, and a URL is downloaded.
const FETCH_SCRIPT: &str = r#"source=$1; shift
case $source in /* | *://*) ;; *) source=$PWD/$source ;; esac
case $source in /*.deb) deb=$source ;; *)
  folder=$(mktemp -d) && chmod 755 "$folder" || exit
  trap 'rm -rf "$folder"' EXIT
  deb=$folder/package.deb
  case $source in
    /*) ln -s "$source" "$deb" ;;
    *) if command -v curl >/dev/null; then curl -fsSL -o "$deb" -- "$source"; else wget -nv -O "$deb" -- "$source"; fi ;;
  esac || exit
esac"#;

const READ_SCRIPT: &str = r#"[ -e "$deb" ] || exit 0
name=$(dpkg-deb -f "$deb" Package) && version=$(dpkg-deb -f "$deb" Version) || exit
architecture=$(dpkg-deb -f "$deb" Architecture)
case $architecture in all | "$(dpkg --print-architecture)") ;; *) name=$name:$architecture ;; esac
part deb; echo "$name $version"
part file_checksum; sha1sum <"$deb"
old=$(dpkg-query -W -f '${db:Status-Status} ${Version}' -- "$name" 2>/dev/null)
case $old in installed\ *) ! dpkg --compare-versions "${old#* }" gt "$version" || part later ;; esac
set -- "$name""#;

pub(super) async fn observe(
    source: &str,
    args: &Args,
    context: &Context,
    host: &HostReader,
) -> Result<(SystemSnapshot, Option<Transaction>)> {
    let deb_error = |message: String| Err(Error::new(message).at(args.location("deb")));
    if args.text("state") != Some("present") {
        return deb_error("`deb` needs `state: present`".into());
    }
    let is_url = source.contains("://");
    let source = if is_url { source.to_owned() } else { host.expand(source).await? };
    let probe =
        Script::new(FETCH_SCRIPT).args([&source]).then(Script::new(READ_SCRIPT)).then(Script::new(INSTALLED_SCRIPT));
    let snapshot = SystemSnapshot::take(host, context, probe).await?;
    let is_pending = !is_url && snapshot.has_simulated_changes && is_simulated(&source, host).await?;
    let (name, version) = match snapshot.text("deb").split_once(' ').filter(|_| !is_pending) {
        Some(found) => found,
        None if snapshot.has_simulated_changes => {
            warn_of_missing(context, &format!("the file `{source}`"));
            (source.as_str(), UNKNOWN_VERSION)
        }
        None => return deb_error(format!("the host has no file `{source}`")),
    };
    let old = snapshot.entry(SECTION_KIND, name).filter(|old| *old != apt_get::CONFIG_FILES_ONLY).unwrap_or_default();
    if old == version {
        return Ok((snapshot, None));
    }
    if snapshot.has("later") && !is_pending && !args.flag("force") && !args.flag("allow_downgrade") {
        return deb_error("A later version is already installed".into());
    }
    let verb = verb_with_flags(args, "install");
    let mut changes = vec![VersionChange::new(name, old, version)];
    // A dry run shows the package's dependencies, but that is not worth downloading the package again.
    if source.starts_with('/') && source.ends_with(".deb") && version != UNKNOWN_VERSION {
        match apt_get::simulate(host, &apt_get::command_line(args, &verb, &[&source])).await? {
            Err(failure) if snapshot.has_simulated_changes => {
                warn_of_missing(context, &format!("what apt-get lacks: {failure}"));
            }
            found => changes = found?,
        }
    }
    let install = [source.clone()].into_iter().chain(apt_get::command_line(args, &verb, &[""; 0]));
    let command = apt_get::command(args, shell_program(&[FETCH_SCRIPT, r#""$@" "$deb""#], install).words);
    let transaction = Transaction { command, named: vec![name.into()], changes };
    Ok((snapshot, Some(transaction)))
}

/// Whether an earlier task would have replaced the file, so that the one on the host says nothing.
pub(super) async fn is_simulated(path: &str, host: &HostReader) -> Result<bool> {
    let stats = host.files().stat(&[StatRequest::new(path)], None, None).await?;
    Ok(host.files().is_simulated(&stats.entries[0].resolved().real_path))
}
