//! Whether `creates` and `removes` let a command run.

use std::path::Path;

use super::target::Reader;
use crate::contract::{Args, Context};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::Result;

/// Prints the name of the guard that stops the command, if one does.
const GUARDS: &str = r#"[ -z "$chdir" ] || CDPATH= cd -P -- "$chdir" || exit
exists() {
  IFS=
  for path in $1 "$1"; do
    if [ -e "$path" ] || [ -L "$path" ]; then return 0; fi
  done
  return 1
}
if [ "$creates" ] && exists "$creates"; then printf creates
elif [ "$removes" ] && ! exists "$removes"; then printf removes
fi"#;

pub enum Guard {
    None,
    Open,
    /// `creates` matches this path.
    Exists(String),
    /// `removes` does not match this path.
    Missing(String),
    /// Why `chdir` cannot be entered.
    NoFolder(String),
}

impl Guard {
    pub async fn observe(args: &Args, folder: &str, context: &Context, host: &Reader) -> Result<Self> {
        let creates = host.expand(args.required_text("creates")).await?;
        let removes = host.expand(args.required_text("removes")).await?;
        let is_unguarded = creates.is_empty() && removes.is_empty();
        // A real run learns about the folder from running the command.
        if is_unguarded && !context.check_mode {
            return Ok(Self::None);
        }
        let stop = if context.check_mode && ![&creates, &removes].iter().any(|path| path.contains(['*', '?', '['])) {
            Self::foreseen(folder, creates, removes, host).await?
        } else {
            Self::present(folder, creates, removes, host).await?
        };
        Ok(stop.unwrap_or(if is_unguarded { Self::None } else { Self::Open }))
    }

    async fn present(folder: &str, creates: String, removes: String, host: &Reader) -> Result<Option<Self>> {
        let script =
            Script::new(GUARDS).with_var("chdir", folder).with_var("creates", &creates).with_var("removes", &removes);
        Ok(match host.probe(&script).await?.into_stdout().as_deref() {
            Ok(b"creates") => Some(Self::Exists(creates)),
            Ok(b"removes") => Some(Self::Missing(removes)),
            Ok(_) => None,
            Err(cause) => Some(Self::NoFolder(cause.to_string())),
        })
    }

    /// With the files as the earlier tasks of a check would have left them.
    async fn foreseen(folder: &str, creates: String, removes: String, host: &Reader) -> Result<Option<Self>> {
        let start = Path::new(if folder.is_empty() { "." } else { folder });
        let looks = [start.into(), start.join(&creates), start.join(&removes)]
            .map(|it| StatRequest::literal(&it).ignore_denied());
        let entries = host.files().stat(&looks, None, None).await?.entries;
        let exists = |at: usize| entries[at].unresolved().node.is_some();
        Ok(if !folder.is_empty() && !entries[0].resolved().is_directory() {
            Some(Self::NoFolder(format!("there is no folder `{folder}`")))
        } else if !creates.is_empty() && exists(1) {
            Some(Self::Exists(creates))
        } else {
            (!removes.is_empty() && !exists(2)).then_some(Self::Missing(removes))
        })
    }
}
