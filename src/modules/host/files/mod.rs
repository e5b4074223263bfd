//! The modules that manage files on a host.

mod assemble;
mod authorized_key;
mod blockinfile;
mod checksums;
mod copy;
mod criteria;
mod diff;
mod directory_copy;
mod download;
mod edit;
mod encoding;
mod fetch;
mod file;
mod find;
mod ini_file;
mod ini_text;
mod known_hosts;
mod lineinfile;
mod mode;
mod options;
mod planner;
mod replace;
mod result_diff;
mod slurp;
mod source;
mod stat;
pub(super) mod system_file;
mod tempfile;
mod template;
#[cfg(test)]
mod tests;
mod unarchive;

use std::borrow::Cow;

use super::target::{HostOperation, HostReader, HostTarget};
use crate::contract::{Args, Context, Module, ModuleEntry, Plan, SettleInput, Spec};
use crate::shell::files::{StatRequest, StatResults};
use crate::value::{Error, ErrorKind, Result};
use checksums::PriorChecksums;
pub(super) use download::Download;
use options::DesiredAttributes;
use result_diff::DiffForm;

pub(crate) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<FileModuleAdapter<assemble::Assemble>>(),
    ModuleEntry::module::<FileModuleAdapter<authorized_key::AuthorizedKey>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<blockinfile::BlockInFile>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<copy::Copy>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<file::File>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<ini_file::IniFile>>(),
    ModuleEntry::module::<FileModuleAdapter<known_hosts::KnownHosts>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<lineinfile::LineInFile>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<replace::Replace>>(),
    ModuleEntry::module::<FileModuleAdapter<tempfile::TempFile>>(),
    ModuleEntry::reading_ahead::<FileModuleAdapter<template::Template>>(),
    ModuleEntry::module::<FileModuleAdapter<unarchive::Unarchive>>(),
    ModuleEntry::query::<fetch::Fetch>(),
    ModuleEntry::query::<find::Find>(),
    ModuleEntry::query::<slurp::Slurp>(),
    ModuleEntry::query::<stat::Stat>(),
];

/// How much content is worth reading along with a file's attributes. More is streamed.
const MAX_READ_SIZE: u64 = 4 << 20;
/// The size of the largest file that can be edited or assembled. Both need the whole file in memory.
const MAX_EDIT_SIZE: u64 = 64 << 20;

/// A module that changes only files. The fields that the host reports after each write are added to its result.
trait FileModule {
    const SPEC: &'static Spec;
    /// The field of the result that names the backup.
    const BACKUP_FIELD: &'static str = "backup_file";
    const DIFF_FORM: DiffForm = DiffForm::Absent;
    type Observation: Send + Sync;

    fn observe(
        args: &Args,
        context: &Context,
        host: &HostReader,
    ) -> impl Future<Output = Result<Self::Observation>> + Send;

    fn plan(args: &Args, observed: &Self::Observation) -> Result<Plan<HostOperation>>;
}

/// Makes a [`Module`] of a [`FileModule`].
struct FileModuleAdapter<M>(M);

impl<M: FileModule> Module for FileModuleAdapter<M> {
    const SPEC: &'static Spec = M::SPEC;
    type Target = HostTarget;
    type Observation = (M::Observation, PriorChecksums);

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Self::Observation> {
        let observed = M::observe(args, context, host).await?;
        // Only the changes tell which files matter, and reading every file that a task looks at would cost too much.
        let checksums = match context.binding {
            Some(_) => PriorChecksums::read(&M::plan(args, &observed)?.changes, host).await?,
            None => PriorChecksums::default(),
        };
        Ok((observed, checksums))
    }

    fn plan(args: &Args, (observed, checksums): &Self::Observation) -> Result<Plan<HostOperation>> {
        let mut plan = M::plan(args, observed)?;
        checksums.add_to(&mut plan.changes);
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, observed, applied, result, .. } = input;
        if context.returns_diff {
            let path = args.text("dest").or(args.text("path")).unwrap_or_default();
            let diff = result_diff::field(M::DIFF_FORM, path, &M::plan(args, &observed.0)?.changes);
            result.extend(diff.map(|diff| ("diff".into(), diff)));
        }
        for (name, value) in applied.iter().filter_map(|change| change.stored.as_map()).flat_map(|fields| fields.iter())
        {
            let name = if name.as_str() == Some("backup_file") { M::BACKUP_FIELD.into() } else { name.clone() };
            result.insert(name, value);
        }
        Ok(())
    }
}

/// Stats the paths, and looks up the task's `owner` and `group`, in one round trip.
async fn stat_paths(
    args: &Args,
    context: &Context,
    host: &HostReader,
    requests: &[StatRequest],
) -> Result<StatResults> {
    let DesiredAttributes { owner, group, label, .. } = DesiredAttributes::ownership(args);
    let requests: Cow<[_]> = if label.is_empty() {
        requests.into()
    } else {
        requests.iter().cloned().map(StatRequest::with_label).collect()
    };
    let stats = host.files().stat(&requests, owner.as_deref(), group.as_deref()).await?;
    if let Some((option, _)) = label.fields().find(|(_, part)| *part == "_default" && stats.has_labels()) {
        let message = format!("runbook does not support `_default` for `{option}` on a host with SELinux");
        return Err(Error::of_kind(ErrorKind::Unsupported, message).at(args.location(option)));
    }
    if context.check_mode {
        let accounts = [owner.map(|name| stats.user(&name)), group.map(|name| stats.group(&name))];
        for unknown in accounts.into_iter().flatten().flatten().filter(|account| account.id.is_none()) {
            context.warn(format!("a real run needs the user or group `{}` to exist by this task", unknown.name));
        }
    }
    Ok(stats)
}
