//! `apt` with `deb`: a package from a file or a URL.

use super::apt::{INSTALLED, KIND};
use super::apt_get;
use super::apt_request::flagged;
use super::transaction::{Move, SOME_VERSION, Transaction};
use crate::contract::{Args, Context};
use crate::modules::host::system::manage::script;
use crate::modules::host::system::reading::{Reading, warn_of_missing};
use crate::modules::host::target::Reader;
use crate::shell::Script;
use crate::value::{Error, Result};

/// Takes the source, and sets `deb` to a path that apt-get takes for a file.
const FETCH: &str = r#"source=$1; shift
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

const READ: &str = r#"[ -e "$deb" ] || exit 0
name=$(dpkg-deb -f "$deb" Package) && version=$(dpkg-deb -f "$deb" Version) || exit
architecture=$(dpkg-deb -f "$deb" Architecture)
case $architecture in all | "$(dpkg --print-architecture)") ;; *) name=$name:$architecture ;; esac
part deb; echo "$name $version"
old=$(dpkg-query -W -f '${db:Status-Status} ${Version}' -- "$name" 2>/dev/null)
case $old in installed\ *) ! dpkg --compare-versions "${old#* }" gt "$version" || part later ;; esac
set -- "$name""#;

pub async fn observe(
    source: &str,
    args: &Args,
    context: &Context,
    host: &Reader,
) -> Result<(Reading, Option<Transaction>)> {
    let fault = |message: String| Err(Error::new(message).at(args.location("deb")));
    if args.text("state") != Some("present") {
        return fault("`deb` needs `state: present`".into());
    }
    let is_url = source.contains("://");
    let source = if is_url { source.to_owned() } else { host.expand(source).await? };
    let probe = Script::new(FETCH).args([&source]).then(Script::new(READ)).then(Script::new(INSTALLED));
    let seen = Reading::take(host, context, probe).await?;
    let (name, version) = match seen.text("deb").split_once(' ') {
        Some(found) => found,
        None if seen.is_behind => {
            warn_of_missing(context, &format!("the file `{source}`"));
            (source.as_str(), SOME_VERSION)
        }
        None => return fault(format!("the host has no file `{source}`")),
    };
    let old = seen.about(KIND, name).filter(|old| *old != apt_get::LEFTOVERS).unwrap_or_default();
    if old == version {
        return Ok((seen, None));
    }
    if seen.has("later") && !args.flag("force") && !args.flag("allow_downgrade") {
        return fault("A later version is already installed".into());
    }
    let (verb, mut moves) = (flagged(args, "install"), vec![Move::new(name, old, version)]);
    // A dry run shows what it depends on, but is not worth another download.
    if source.starts_with('/') && source.ends_with(".deb") && !seen.is_behind {
        moves = apt_get::simulate(host, &apt_get::words(args, &verb, &[&source])).await??;
    }
    let install = [source.clone()].into_iter().chain(apt_get::words(args, &verb, &[""; 0]));
    let command = apt_get::command(args, script(&[FETCH, r#""$@" "$deb""#], install).words);
    let transaction = Transaction { command, named: vec![name.into()], moves };
    Ok((seen, Some(transaction)))
}
