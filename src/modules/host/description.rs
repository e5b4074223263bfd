//! What a plan says about a change to a host: its action, what it binds, and what else it may alter.

use serde_json::{Value as Json, json};

use super::target::HostOperation;
use crate::contract::{Action, Change, ChangeDescription, Context, DescribedWrite, Effect, SideEffects, Transport};
use crate::shell::files::{FileAction, FileEdit, PriorPath};
use crate::value::Result;

/// The machine whose shell the task uses, and the user who runs it.
pub(super) fn identity(context: &Context) -> Result<Json> {
    let mut connection = context.connection()?;
    // A network device has no shell, so the task runs on the controller, without the device's `become`.
    if connection.transport == Transport::NetworkCli {
        connection.escalation = None;
        connection.transport = Transport::Local;
    }
    connection.network_os = None;
    connection.identity(context.controller())
}

pub(super) fn action(operation: &HostOperation) -> Action {
    match operation {
        HostOperation::File(edit) => file_action(edit),
        HostOperation::System(operation) => operation.prediction.action,
        HostOperation::Git(commands) if commands.before.is_null() => Action::Create,
        HostOperation::Git(_) | HostOperation::Restore(_) => Action::Update,
        HostOperation::RemoveJobFiles { .. } => Action::Delete,
        HostOperation::Run(_)
        | HostOperation::ShellLine(_)
        | HostOperation::Reboot(_)
        | HostOperation::Request(_)
        | HostOperation::StartJob { .. } => Action::Run,
    }
}

fn file_action(edit: &FileEdit) -> Action {
    let is_written = |prior: &PriorPath| {
        !edit.steps.iter().any(|step| matches!(&step.action, FileAction::HardLink(original) if *original == prior.path))
    };
    match edit.steps.last().map(|step| &step.action) {
        Some(FileAction::Remove | FileAction::RemoveDirectory | FileAction::RemoveTree) => Action::Delete,
        _ if edit.before.iter().any(|prior| prior.exists() && is_written(prior)) => Action::Update,
        _ => Action::Create,
    }
}

pub(super) fn describe(change: &Change<HostOperation>, context: &Context) -> ChangeDescription {
    let (before, write) = match &change.operation {
        // The name of a temporary file is random. The subject holds a pattern for it.
        HostOperation::File(edit) if change.effect == Effect::Unknown => {
            (Json::Null, edit.steps.iter().map(|step| step.action.description()).collect())
        }
        HostOperation::File(edit) => describe_edit(edit, context),
        HostOperation::System(operation) => {
            let prediction = &operation.prediction;
            (prediction.before.clone(), json!({"commands": operation.commands, "after": prediction.after}))
        }
        HostOperation::Git(commands) => (commands.before.clone(), commands.description()),
        HostOperation::Request(request) => (Json::Null, request.description()),
        HostOperation::StartJob { job, program, known: _ } => {
            (Json::Null, json!({"job": job.description(), "program": program}))
        }
        operation @ (HostOperation::Run(_)
        | HostOperation::ShellLine(_)
        | HostOperation::Reboot(_)
        | HostOperation::Restore(_)
        | HostOperation::RemoveJobFiles { .. }) => (Json::Null, json!(operation)),
    };
    ChangeDescription { before, write: json!({"operation": write, "environment": context.environment}) }
}

fn describe_edit(edit: &FileEdit, context: &Context) -> (Json, Json) {
    // Hosts that delegate to one machine race to create the parents that their directories share.
    let is_raced = context.host != context.inventory_hostname
        && edit.steps.iter().all(|step| matches!(step.action, FileAction::MakeDirectory(_)));
    let parents = if is_raced { edit.steps.len().saturating_sub(1) } else { 0 };
    let steps = edit.steps.iter().skip(parents).map(|step| json!([step.path, step.action.description()]));
    (edit.before.iter().skip(parents).map(|prior| json!(prior)).collect(), steps.collect())
}

/// What the change may alter that check mode does not simulate.
pub(super) fn side_effects(operation: &HostOperation) -> SideEffects {
    match operation {
        HostOperation::File(edit) if edit.unpacks_unknown_archive() => SideEffects::Target,
        HostOperation::File(_) | HostOperation::Restore(_) | HostOperation::RemoveJobFiles { .. } => SideEffects::None,
        HostOperation::System(operation) => operation.prediction.side_effects,
        // Check mode skips an ordinary command or request. One that it simulates has a `creates`, a `removes` or a
        // `dest`, and so is there to change files. A reboot stops services and empties temporary directories.
        HostOperation::Run(_)
        | HostOperation::ShellLine(_)
        | HostOperation::StartJob { .. }
        | HostOperation::Request(_)
        | HostOperation::Git(_)
        | HostOperation::Reboot(_) => SideEffects::Target,
    }
}

/// Lets a plan allow a change that it does not list.
pub(super) fn declare_unlisted(change: &Change<HostOperation>, context: &Context) -> Result<()> {
    context.run.gate.declare_unlisted(context, || {
        Ok(DescribedWrite {
            identity: identity(context)?,
            subject: change.subject.name.clone(),
            action: action(&change.operation),
            description: describe(change, context),
        })
    })
}

/// Has a saved plan bind the task by its inputs, because check mode cannot tell exactly what a real run will find.
pub(super) fn bind_by_inputs(context: &Context) {
    if let Some(binding) = &context.binding {
        binding.bind_by_inputs();
    }
}
