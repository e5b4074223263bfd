//! Tells what a run's own packages and daemons wrote from what someone else did.
//!
//! A rollback deletes or overwrites what counts as the run's, so each doubt is decided the other way.

use std::path::Path;

use super::services::ServiceSetting;
use super::snapshot::SystemSnapshot;
use super::undo::RecordedState;
use crate::contract::UndoRequest;
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::value::Result;

/// Reads the path in `$1`. The section `foreign` names something at or below it that none of `$users` owns and, if
/// `$has_daemon` is set, that is not a log, a pid file or a socket either. An error of `find` lands there too.
const READ_SCRIPT: &str = r#"path=$1
[ -e "${path%/*}/" ] || part orphaned
[ -e "$path" ] || [ -L "$path" ] || exit 0
part checksum; [ ! -f "$path" ] || [ -L "$path" ] || sha1sum <"$path" | cut -d' ' -f1
set --
for user in $users; do ! id -u "$user" >/dev/null 2>&1 || set -- "$@" ! -user "$user"; done
[ -z "$has_daemon" ] || set -- "$@" ! -type s ! -name '*.pid' ! -name '*[._]log' ! -name '*[._]log.[0-9]*'
part foreign; find "$path" \( ! -type d -o -empty \) "$@" -print 2>&1 | head -n 1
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
    let (mut transactions, mut users, mut has_daemon) = (Vec::new(), Vec::new(), false);
    for state in request.records_of_target.iter().filter_map(|record| RecordedState::of(record)) {
        match state {
            RecordedState::Packages(record) => {
                users.extend(record.created_users().map(str::to_owned));
                has_daemon |= record.added_services().next().is_some();
                transactions.push(record);
            }
            RecordedState::NewSystemUser(name) => users.push(name),
            RecordedState::Service(record) => has_daemon |= record.setting == ServiceSetting::Running && !record.was_on,
            RecordedState::Output(_) => {}
        }
    }
    if transactions.is_empty() && users.is_empty() && !has_daemon {
        return Ok(false);
    }
    let text = path.to_string_lossy();
    let flag = |is_set: bool| if is_set { "1" } else { "" };
    let script = Script::new(READ_SCRIPT)
        .with_var("users", if trusts_owner { users.join(" ") } else { String::new() })
        .with_var("has_daemon", flag(has_daemon))
        .with_var("is_preview", flag(host.is_check_mode()));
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
    Ok(is_of_removed_package
        || found.text("foreign").is_empty()
        || transactions.iter().any(|record| record.content_written_to(&text) == Some(found.text("checksum"))))
}
