//! Tells what a run's own packages and daemons wrote from what someone else did.
//!
//! A rollback deletes or overwrites what counts as the run's, so each doubt is decided the other way.

use std::path::Path;

use super::snapshot::SystemSnapshot;
use super::undo::RecordedState;
use crate::contract::UndoRequest;
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::value::Result;

/// Reads the path in `$1`. The section `foreign` names something at or below it that none of `$users` owns and that
/// is not a log, a pid file or a socket. An error of `find` lands there too. `daemon_files` names those of the three kinds.
const READ_SCRIPT: &str = r#"path=$1
[ -e "${path%/*}/" ] || part orphaned
[ -e "$path" ] || [ -L "$path" ] || exit 0
part checksum; [ ! -f "$path" ] || [ -L "$path" ] || sha1sum <"$path" | cut -d' ' -f1
set --
for user in $users; do ! id -u "$user" >/dev/null 2>&1 || set -- "$@" ! -user "$user"; done
of_kind() { find "$path" "$@" \( -type s -o -name '*.pid' -o -name '*[._]log' -o -name '*[._]log.[0-9]*' \) -print; }
part foreign; of_kind "$@" \( ! -type d -o -empty \) ! 2>&1 | head -n 1
part daemon_files; of_kind "$@" \( ! -type d -o -empty \)
[ "$is_preview" ] || exit 0
part packages
dpkg-query -S -- "$path" 2>/dev/null | sed 's|: /.*||; s/, /\n/g' | cut -d: -f1
! owners=$(rpm -qf --qf '%{NAME}\n' -- "$path" 2>/dev/null) || echo "$owners""#;

/// Whether what is now at the path, or its absence, is the work of a package, a service or a user that the run itself
/// brought, and so no change by someone else.
pub(in crate::modules::host) async fn is_written_by_run(
    host: &HostReader,
    path: &Path,
    request: &UndoRequest<'_>,
) -> Result<bool> {
    is_of_run(host, path, request, !path.starts_with("/etc")).await
}

/// The same for a path that a task wrote, and that has changed since.
pub(in crate::modules::host) async fn is_changed_by_run(
    host: &HostReader,
    path: &Path,
    request: &UndoRequest<'_>,
) -> Result<bool> {
    is_of_run(host, path, request, false).await
}

/// A file keeps its owner when an administrator edits it. So the owner says nothing about configuration, or about a file
/// that a task wrote.
async fn is_of_run(host: &HostReader, path: &Path, request: &UndoRequest<'_>, trusts_owner: bool) -> Result<bool> {
    let (mut transactions, mut users) = (Vec::new(), Vec::new());
    for state in request.records_of_target.iter().filter_map(|record| RecordedState::of(record)) {
        match state {
            RecordedState::Packages(record) => {
                users.extend(record.created_users().map(str::to_owned));
                transactions.push(record);
            }
            RecordedState::NewSystemUser(name) => users.push(name),
            RecordedState::Service(_) | RecordedState::Output(_) => {}
        }
    }
    let daemon_files = &host.system().daemon_files;
    if transactions.is_empty() && users.is_empty() && daemon_files.lock().is_empty() {
        return Ok(false);
    }
    let text = path.to_string_lossy();
    let script = Script::new(READ_SCRIPT)
        .with_var("users", if trusts_owner { users.join(" ") } else { String::new() })
        .with_var("is_preview", if host.is_check_mode() { "1" } else { "" });
    let found = SystemSnapshot::read(host.shell(), script.paths([path])).await?;
    if !found.has("checksum") {
        let is_created = |directory: &Path| transactions.iter().any(|it| it.has_created(&directory.to_string_lossy()));
        return Ok(found.has("orphaned") && path.ancestors().any(is_created));
    }
    // In a real rollback, the files of a package that the run added have gone with it, unless the package has to stay.
    if transactions.iter().any(|record| record.has_created(&text) && record.is_undone_in_preview(host)) {
        return Ok(true);
    }
    let restored = host.system().restored_packages.lock();
    let mut owners = found.text("packages").lines().peekable();
    let is_of_removed_package =
        owners.peek().is_some() && owners.all(|name| restored.get(name).is_some_and(Vec::is_empty));
    let are_of_daemons = found.text("daemon_files").lines().all(|path| daemon_files.lock().contains(path));
    Ok(is_of_removed_package
        || (found.text("foreign").is_empty() && are_of_daemons)
        || transactions.iter().any(|record| record.content_written_to(&text) == Some(found.text("checksum"))))
}
