//! The undo state of a change by a system module, and how a rollback decides what to do with it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::SystemOperation;
use super::accounts::used_home;
pub(in crate::modules::host) use super::daemon_files::survey_daemon_files;
use super::operation::{Restores, read_bytes, read_output};
use super::packages::{TransactionRecord, TransactionUndo};
use super::services::{self, ChangedLinks, RestOfRun, ServiceRecord};
use super::settings::is_hostname_probe;
pub(in crate::modules::host) use super::written_by_run::{is_changed_by_run, is_written_by_run};
use crate::contract::{Diff, UndoPlan, UndoRecord, UndoRequest};
use crate::controller::Secrets;
use crate::modules::host::program::HostProgram;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::modules::host::undo::plan_from_states;
use crate::shell::Shell;
use crate::shell::files::StatRequest;
use crate::value::{Result, Value};

/// `before` and `after` are digests of the output of the change's probe. `after` is filled in once the change is made.
/// A service or a transaction has neither, because its `recorded` state says more. For a change to a service's links, both
/// are filled in once it is made, with the texts of [`ChangedLinks`].
#[derive(Serialize, Deserialize)]
pub(crate) struct SystemUndo {
    before: String,
    after: Option<String>,
    undo: SystemOperation,
    /// A journal of format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recorded: Option<RecordedState>,
}

/// The subject before the change. It is part of the journal's format.
#[derive(Serialize, Deserialize)]
pub(super) enum RecordedState {
    /// What the probe printed.
    Output(String),
    /// The change creates a user of this name, for a daemon and not for a person.
    NewSystemUser(String),
    Service(ServiceRecord),
    Packages(Box<TransactionRecord>),
}

impl RecordedState {
    /// Returns `None` for the record of another module.
    pub(super) fn of(record: &UndoRecord) -> Option<Self> {
        Self::deserialize(record.state.get("recorded")?).ok()
    }
}

impl SystemUndo {
    pub(in crate::modules::host) async fn new(
        _change: &HostOperation,
        undo: SystemOperation,
        shell: &Shell,
    ) -> Result<Self> {
        let mut before = String::new();
        let recorded = match &undo.restores {
            Restores::Service(record) => RecordedState::Service(record.clone()),
            Restores::ServiceLinks(pending) => RecordedState::Service(pending.record_before(&undo.probe, shell).await?),
            Restores::Packages(pending) => {
                RecordedState::Packages(pending.record_before(package_manager(&undo), shell).await?.into())
            }
            restores @ (Restores::Output | Restores::OutputAfterFiles | Restores::NewSystemUser(_)) => {
                let output = read_bytes(&undo.probe, shell).await?;
                before = digest(&output);
                match restores {
                    Restores::NewSystemUser(name) => RecordedState::NewSystemUser(name.clone()),
                    _ => RecordedState::Output(String::from_utf8_lossy(&output).into_owned()),
                }
            }
        };
        Ok(Self { before, after: None, undo, recorded: Some(recorded) })
    }

    /// See [`UndoRecord::is_deferred`].
    pub(in crate::modules::host) fn is_deferred(&self) -> bool {
        self.undo.restores == Restores::OutputAfterFiles
            || matches!(&self.recorded, Some(RecordedState::Service(record)) if record.is_deferred())
    }

    /// A command that reads files is undone when all of them are back. So it leads to the state before the run's first
    /// such command, and what the later ones left says nothing about a conflict.
    fn or_first_reread(self, request: &UndoRequest<'_>) -> Self {
        if !request.record.is_deferred || !matches!(self.recorded, Some(RecordedState::Output(_))) {
            return self;
        }
        let deferred = request.records_of_target.iter().filter(|record| record.is_deferred);
        let mut states = deferred.filter_map(|record| Self::deserialize(&record.state).ok());
        Self { after: None, ..states.find(|state| state.undo.probe == self.undo.probe).unwrap_or(self) }
    }

    /// See [`UndoRecord::lost`].
    pub(in crate::modules::host) fn lost(&self) -> Option<String> {
        self.undo.lost.map(str::to_owned)
    }

    /// See [`crate::contract::Reversible::is_still_in_use`].
    pub(in crate::modules::host) async fn is_still_in_use(
        &self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<bool> {
        Ok(match &self.recorded {
            Some(RecordedState::Packages(record)) => record.added_services().next().is_none(),
            Some(RecordedState::Service(ServiceRecord { service, .. })) => {
                !has_removed_packages(host, request, |record| record.added_services().any(|name| name == service))
                    .await?
            }
            _ => true,
        })
    }

    /// See [`crate::contract::Reversible::wait_until_healthy`].
    pub(in crate::modules::host) async fn wait_until_healthy(
        self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<()> {
        match &self.recorded {
            Some(RecordedState::Service(record)) => record.wait_until_healthy(&self.undo.probe, host.shell()).await,
            Some(RecordedState::Packages(record)) => {
                // If a task changed the service, that change knows better how it was before the run.
                let changed: Vec<_> = service_records(request).map(|(_, record)| record.service).collect();
                for unit in self.transaction_undo(record, host).restored_services().await? {
                    if !changed.iter().any(|service| service == unit.trim_end_matches(".service")) {
                        let waited = services::wait_for_unit(&unit, host.shell()).await;
                        waited.map_err(|error| error.context(format!("`{unit}`")))?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// See [`crate::contract::Reversible::verify_undo`].
    pub(in crate::modules::host) async fn verify(
        self,
        host: &HostReader,
        request: &UndoRequest<'_>,
    ) -> Result<Option<Diff>> {
        self.or_first_reread(request).difference(host).await
    }

    async fn difference(self, host: &HostReader) -> Result<Option<Diff>> {
        let before = match &self.recorded {
            Some(RecordedState::Service(record)) if self.after.is_some() => {
                return self.changed_links(record).verify(&self.undo.probe, host.shell()).await;
            }
            Some(RecordedState::Service(record)) => return record.verify(&self.undo.probe, host.shell()).await,
            Some(RecordedState::Packages(record)) => return self.transaction_undo(record, host).verify().await,
            Some(RecordedState::Output(output)) => output,
            Some(RecordedState::NewSystemUser(_)) => "",
            None => "(the journal holds only a digest of this state)\n",
        };
        let output = read_bytes(&self.undo.probe, host.shell()).await?;
        let after = String::from_utf8_lossy(&output).into_owned();
        Ok((digest(&output) != self.before).then(|| Diff { before: before.into(), after, ..Diff::default() }))
    }

    fn changed_links<'a>(&'a self, record: &'a ServiceRecord) -> ChangedLinks<'a> {
        ChangedLinks::new(record, &self.before, self.after.as_deref().unwrap_or_default())
    }

    fn transaction_undo<'a>(&'a self, record: &'a TransactionRecord, host: &'a HostReader) -> TransactionUndo<'a> {
        TransactionUndo { record, command: package_manager(&self.undo), host }
    }
}

/// The undo of a transaction holds only the start of a command line, because the rest depends on what the transaction did.
fn package_manager(undo: &SystemOperation) -> &[String] {
    undo.commands.first().map_or(&[], |command| &command.words)
}

/// The correction to the undo state that is known only after the change. `stored` holds the output of its commands.
pub(in crate::modules::host) async fn amendment(undo: &SystemOperation, stored: &Value, shell: &Shell) -> Option<Json> {
    match &undo.restores {
        Restores::Service(_) => None,
        Restores::ServiceLinks(pending) => pending.amendment(stored.get("stderr")?.as_str()?, &undo.probe, shell).await,
        Restores::Packages(pending) => {
            let output = stored.get("stdout").and_then(Value::as_str).unwrap_or_default();
            let record = pending.record_after(package_manager(undo), output, shell).await?;
            Some(json!({"recorded": RecordedState::Packages(record.into())}))
        }
        Restores::Output | Restores::OutputAfterFiles | Restores::NewSystemUser(_) => {
            Some(json!({"after": digest(&read_bytes(&undo.probe, shell).await.ok()?)}))
        }
    }
}

fn digest(output: &[u8]) -> String {
    hex::encode(Sha256::digest(output))
}

fn service_records<'a>(request: &UndoRequest<'a>) -> impl Iterator<Item = (&'a UndoRecord, ServiceRecord)> + use<'a> {
    request.records_of_target.iter().filter_map(|record| match RecordedState::of(record)? {
        RecordedState::Service(service) => Some((*record, service)),
        _ => None,
    })
}

/// Whether the path is, or is in, something that came with packages which the rollback has removed. Their directory may
/// still be there, for the sake of what others have put in it.
pub(in crate::modules::host) async fn is_of_removed_packages(
    host: &HostReader,
    path: &Path,
    request: &UndoRequest<'_>,
) -> Result<bool> {
    has_removed_packages(host, request, |record| path.ancestors().any(|it| record.has_created(&it.to_string_lossy())))
        .await
}

/// Whether the rollback has removed the packages that were added by one of the transactions that `is_relevant` selects.
async fn has_removed_packages(
    host: &HostReader,
    request: &UndoRequest<'_>,
    is_relevant: impl Fn(&TransactionRecord) -> bool,
) -> Result<bool> {
    for record in request.records_of_target {
        if let Ok(state) = SystemUndo::deserialize(&record.state)
            && let Some(RecordedState::Packages(transaction)) = &state.recorded
            && transaction.has_added_packages()
            && is_relevant(transaction)
            && state.transaction_undo(transaction, host).has_removed_additions().await?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the run has changed the host's name, and the host has the name from before or after such a change.
pub(in crate::modules::host) async fn is_named_by_run(host: &HostReader, request: &UndoRequest<'_>) -> Result<bool> {
    for record in request.records_of_target {
        if let Some(probe) = record.state.get("undo").and_then(|undo| undo.get("probe"))
            && HostProgram::deserialize(probe).is_ok_and(|probe| is_hostname_probe(&probe))
            && let Ok(state) = SystemUndo::deserialize(&record.state)
        {
            let current = digest(&read_bytes(&state.undo.probe, host.shell()).await?);
            if current == state.before || Some(current) == state.after {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a preview has removed the package that brought the service.
fn is_gone_in_preview(service: &ServiceRecord, host: &HostReader, request: &UndoRequest<'_>) -> bool {
    let has_removed = |record: &&UndoRecord| match RecordedState::of(record) {
        Some(RecordedState::Packages(it)) => {
            it.is_undone_in_preview(host) && it.added_services().any(|name| name == service.service)
        }
        _ => false,
    };
    host.is_check_mode() && request.records_of_target.iter().any(has_removed)
}

/// Plans the undo of a system module's change.
pub(in crate::modules::host) async fn plan_undo(
    host: &HostReader,
    state: SystemUndo,
    request: &UndoRequest<'_>,
) -> Result<UndoPlan<HostOperation>> {
    let plan = match &state.recorded {
        Some(RecordedState::Service(record)) if record.needs_service() && is_gone_in_preview(record, host, request) => {
            UndoPlan::NotNeeded
        }
        Some(RecordedState::Service(record)) => {
            let services: Vec<_> = service_records(request).collect();
            let first = services.iter().find(|(_, other)| other.is_same_setting(record));
            let run = RestOfRun {
                has_set_it_earlier: first.is_some_and(|(first, _)| !std::ptr::eq(*first, request.record)),
                has_other_changes: services.len() < request.records_of_target.len(),
                is_from_handler: request.is_from_handler,
            };
            if state.after.is_some() {
                state.changed_links(record).plan_undo(&state.undo.probe, run.has_other_changes, host.shell()).await?
            } else {
                record.plan_undo(&state.undo, run, host.shell()).await?
            }
        }
        Some(RecordedState::Packages(record)) => state.transaction_undo(record, host).plan().await?,
        _ => return plan_from_digests(host, state.or_first_reread(request), request).await,
    };
    let operations = |commands: Vec<HostProgram>| {
        vec![HostOperation::System(SystemOperation { commands, ..state.undo.clone() }.into())]
    };
    Ok(match plan {
        UndoPlan::NotNeeded => UndoPlan::NotNeeded,
        UndoPlan::Clean(commands) => UndoPlan::Clean(operations(commands)),
        UndoPlan::Partial { operations: commands, reason } => {
            UndoPlan::Partial { operations: operations(commands), reason }
        }
        UndoPlan::Conflict { reason, forced } => UndoPlan::Conflict { reason, forced: forced.map(operations) },
    })
}

/// It is a conflict if a user or a package needs what the undo removes.
async fn plan_from_digests(
    host: &HostReader,
    SystemUndo { before, after, undo, .. }: SystemUndo,
    request: &UndoRequest<'_>,
) -> Result<UndoPlan<HostOperation>> {
    let restored = &host.system().restored_digests;
    let probe = undo.probe.words.clone();
    // Two changes to one subject may probe different parts of it, as with Python's packages. Once a preview has undone
    // the later one, the host no longer shows what the undo of the earlier one would find.
    let subject = vec![request.subject.name.clone()];
    let simulated = restored.lock().get(&probe).cloned();
    let simulated = simulated.or_else(|| after.clone().filter(|_| restored.lock().contains_key(&subject)));
    let current = match simulated {
        Some(state) => state,
        None => digest(&read_bytes(&undo.probe, host.shell()).await?),
    };
    let (dependents, commands) = (undo.dependents.clone(), undo.commands.clone());
    let plan = plan_from_states(&current, &before, after, HostOperation::System(undo.into()));
    let UndoPlan::Clean(undo) = plan else { return Ok(plan) };
    if let Some(dependents) = dependents {
        let names = read_output(&dependents, host.shell()).await?;
        // A dependent does not count if this undo or a simulated one covers it. The arguments of a change's probe name
        // what the change touched.
        let is_covered = |name: &str| restored.lock().keys().chain([&probe]).flatten().any(|word| word == name);
        for name in names.lines().flat_map(dependent_names) {
            if !is_covered(name) && !is_removed_in_preview(name, host).await? {
                return Ok(UndoPlan::Conflict { reason: format!("`{name}` needs it"), forced: Some(undo) });
            }
        }
    }
    if host.is_check_mode() {
        restored.lock().extend([(probe, before), (subject, String::new())]);
    } else if let Some(home) = used_home(&commands, host.shell()).await? {
        let home = if request.subject.name == Secrets::NO_LOG { Secrets::NO_LOG } else { &home };
        let host = &request.subject.target;
        request
            .context
            .warn(format!("the home directory `{home}` stays on {host}, because it has been used since the run"));
    }
    Ok(UndoPlan::Clean(undo))
}

/// A line of dependents holds one path, or any number of names.
fn dependent_names(line: &str) -> Vec<&str> {
    if line.starts_with('/') { vec![line] } else { line.split_whitespace().collect() }
}

async fn is_removed_in_preview(name: &str, host: &HostReader) -> Result<bool> {
    if !host.is_check_mode() || !name.starts_with('/') {
        return Ok(false);
    }
    let found = host.files().stat(&[StatRequest::literal(Path::new(name))], None, None).await?;
    Ok(found.entries[0].unresolved().node.is_none())
}
