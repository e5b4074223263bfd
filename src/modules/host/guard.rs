//! Decides whether the `creates` and `removes` options let a command run.

use std::path::Path;

use super::target::HostReader;
use crate::contract::{Args, Context};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::Result;

/// Prints the name of the option that stops the command, if one does. Fails if `chdir` cannot be entered.
const GUARD_SCRIPT: &str = r#"[ -z "$chdir" ] || CDPATH= cd -P -- "$chdir" || exit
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

/// The result of checking `creates`, `removes` and `chdir` on the host.
pub(super) enum CommandGuard {
    /// The task has neither `creates` nor `removes`.
    Unguarded,
    /// The task has `creates` or `removes`, and they let the command run.
    Passed,
    /// The command is skipped, because this value of `creates` matches a path.
    CreatesExists(String),
    /// The command is skipped, because this value of `removes` matches no path.
    RemovesMissing(String),
    /// `chdir` cannot be entered, for this reason.
    ChdirFailed(String),
}

impl CommandGuard {
    pub(super) async fn observe(args: &Args, directory: &str, context: &Context, host: &HostReader) -> Result<Self> {
        let creates = host.expand(args.required_text("creates")).await?;
        let removes = host.expand(args.required_text("removes")).await?;
        let is_unguarded = creates.is_empty() && removes.is_empty();
        // A real run needs no probe for `chdir`, because starting the command shows whether the directory can be
        // entered.
        if is_unguarded && !context.check_mode {
            return Ok(Self::Unguarded);
        }
        let obstacle = if context.check_mode && ![&creates, &removes].iter().any(|path| path.contains(['*', '?', '[']))
        {
            Self::check_simulated(directory, creates, removes, host).await?
        } else {
            Self::check_on_host(directory, creates, removes, host).await?
        };
        Ok(obstacle.unwrap_or(if is_unguarded { Self::Unguarded } else { Self::Passed }))
    }

    /// Checks the files that are really on the host. Returns `None` if nothing stops the command.
    async fn check_on_host(
        directory: &str,
        creates: String,
        removes: String,
        host: &HostReader,
    ) -> Result<Option<Self>> {
        let script = Script::new(GUARD_SCRIPT)
            .with_var("chdir", directory)
            .with_var("creates", &creates)
            .with_var("removes", &removes);
        Ok(match host.probe(&script).await?.into_stdout().as_deref() {
            Ok(b"creates") => Some(Self::CreatesExists(creates)),
            Ok(b"removes") => Some(Self::RemovesMissing(removes)),
            Ok(_) => None,
            Err(cause) => Some(Self::ChdirFailed(cause.to_string())),
        })
    }

    /// Like [`Self::check_on_host`], but sees the changes that earlier tasks simulated. It does not expand globs.
    async fn check_simulated(
        directory: &str,
        creates: String,
        removes: String,
        host: &HostReader,
    ) -> Result<Option<Self>> {
        let start = Path::new(if directory.is_empty() { "." } else { directory });
        let requests = [start.into(), start.join(&creates), start.join(&removes)]
            .map(|path| StatRequest::literal(&path).ignore_denied());
        let entries = host.files().stat(&requests, None, None).await?.entries;
        let exists = |index: usize| entries[index].unresolved().node.is_some();
        Ok(if !directory.is_empty() && !entries[0].resolved().is_directory() {
            Some(Self::ChdirFailed(format!("there is no directory `{directory}`")))
        } else if !creates.is_empty() && exists(1) {
            Some(Self::CreatesExists(creates))
        } else {
            (!removes.is_empty() && !exists(2)).then_some(Self::RemovesMissing(removes))
        })
    }
}
