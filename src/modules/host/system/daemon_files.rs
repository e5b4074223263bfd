//! Finds the logs, pid files and sockets that can be shown to belong to the services of a run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::services::ServiceSetting;
use super::snapshot::SystemSnapshot;
use super::undo::RecordedState;
use crate::contract::UndoRequest;
use crate::modules::host::target::HostReader;
use crate::modules::host::undo::written_files;
use crate::shell::Script;
use crate::value::Result;

/// Prints the paths that the processes of `$services` write to or listen on, and those that the files in `"$@"` name. A
/// file that is open only for reading does not count, because a service that ships logs has those of others open.
const SURVEY_SCRIPT: &str = r#"open_files() {
  printf '%s\n' "$services" | while IFS= read -r service; do
    grep -lsF "/$service.service" /proc/[0-9]*/cgroup
  done | while read -r file; do ls -l "${file%/*}/fd"; done | sed -n 's/^l.w.* -> //p' |
    awk 'BEGIN { while ((getline <"/proc/net/unix") > 0) bound["socket:[" $7 "]"] = $8 } { print /^\// ? $0 : bound[$0] }'
}
named_files() {
  for file; do [ ! -f "$file" ] || printf '%s\0' "$file"; done | xargs -0r grep -IohsE '/[[:alnum:]_.@+/-]+'
}
part paths
{ open_files; named_files "$@"; } 2>/dev/null | sort -u | while IFS= read -r path; do
  case $path in /*.pid | /*[._]log) ;; *) [ -S "$path" ] || continue ;; esac
  (cd -P -- "${path%/*}/" 2>/dev/null && printf '%s\n' "${PWD%/}/${path##*/}")
done"#;

/// What a rollback found on one machine before it undid anything there.
#[derive(Default)]
pub(crate) struct DaemonFiles {
    /// Each way of connecting is surveyed once, since only some may have the rights to see a service's processes.
    surveyed_connections: HashSet<String>,
    paths: HashSet<PathBuf>,
}

impl DaemonFiles {
    /// A rotated log, such as `access.log.2.gz`, goes with the log itself.
    pub(super) fn contains(&self, path: &str) -> bool {
        let rotated_from = path.rsplit_once("log.").filter(|(_, suffix)| !suffix.contains('/'));
        let original = rotated_from.map(|(stem, _)| format!("{stem}log"));
        [path].into_iter().chain(original.as_deref()).any(|path| self.paths.contains(Path::new(path)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

/// Collects the evidence. This must come before the undos, which stop the services and remove their configuration.
pub(in crate::modules::host) async fn survey_daemon_files(host: &HostReader, request: &UndoRequest<'_>) -> Result<()> {
    let (known, connection) = (&host.system().daemon_files, json!(request.record.target.variables).to_string());
    if known.lock().surveyed_connections.contains(&connection) {
        return Ok(());
    }
    let (mut services, mut files) = (Vec::new(), Vec::new());
    for state in request.records_of_target.iter().filter_map(|record| RecordedState::of(record)) {
        match state {
            RecordedState::Packages(record) => {
                services.extend(record.added_services().map(str::to_owned));
                files.extend(record.new_paths().map(PathBuf::from));
            }
            RecordedState::Service(record)
                if record.setting == ServiceSetting::Running && (!record.was_on || !record.restart.is_empty()) =>
            {
                services.push(record.service.trim_end_matches("--user").to_owned());
            }
            _ => {}
        }
    }
    if !services.is_empty() {
        files.extend(request.records_of_target.iter().flat_map(|record| written_files(record)));
        let script = Script::new(SURVEY_SCRIPT).with_var("services", services.iter().unique().join("\n"));
        let found = SystemSnapshot::read(host.shell(), script.paths(files.iter().map(PathBuf::as_path))).await?;
        known.lock().paths.extend(found.text("paths").lines().map(PathBuf::from));
    }
    known.lock().surveyed_connections.insert(connection);
    Ok(())
}
