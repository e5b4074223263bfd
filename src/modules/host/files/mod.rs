//! The modules that manage files on a host.

mod assemble;
mod authorized_key;
mod blockinfile;
mod copy;
mod criteria;
mod diff;
mod download;
mod draft;
mod edit;
mod encoding;
mod fetch;
mod file;
mod find;
mod folder_copy;
mod ini_file;
mod ini_text;
mod known_hosts;
mod lineinfile;
mod mode;
mod options;
mod replace;
mod slurp;
mod source;
mod stat;
mod tempfile;
mod template;
#[cfg(test)]
mod tests;
mod unarchive;

use super::target::{Host, Operation, Reader};
use crate::contract::{Args, Context, Module, ModuleEntry, Plan, SettleInput, Spec};
use crate::shell::files::{StatRequest, StatResults};
use crate::value::Result;
pub(super) use download::Download;
use options::Wanted;

pub const MODULES: &[ModuleEntry] = &[
    ModuleEntry::module::<OnFiles<assemble::Assemble>>(),
    ModuleEntry::module::<OnFiles<authorized_key::AuthorizedKey>>(),
    ModuleEntry::reading_ahead::<OnFiles<blockinfile::BlockInFile>>(),
    ModuleEntry::reading_ahead::<OnFiles<copy::Copy>>(),
    ModuleEntry::reading_ahead::<OnFiles<file::File>>(),
    ModuleEntry::reading_ahead::<OnFiles<ini_file::IniFile>>(),
    ModuleEntry::module::<OnFiles<known_hosts::KnownHosts>>(),
    ModuleEntry::reading_ahead::<OnFiles<lineinfile::LineInFile>>(),
    ModuleEntry::reading_ahead::<OnFiles<replace::Replace>>(),
    ModuleEntry::module::<OnFiles<tempfile::TempFile>>(),
    ModuleEntry::reading_ahead::<OnFiles<template::Template>>(),
    ModuleEntry::module::<OnFiles<unarchive::Unarchive>>(),
    ModuleEntry::query::<fetch::Fetch>(),
    ModuleEntry::query::<find::Find>(),
    ModuleEntry::query::<slurp::Slurp>(),
    ModuleEntry::query::<stat::Stat>(),
];

/// The largest file whose old content is kept, so that a change to it can be undone.
const LARGEST_KEPT: u64 = 4 << 20;
/// The most files whose old content one change keeps.
const MOST_KEPT: usize = 1000;
/// The largest file that is edited or assembled, which takes all of it in memory.
const LARGEST_EDITED: u64 = 64 << 20;

/// A module whose changes are all to files, and whose result is completed by what the host says of them.
trait FileModule {
    const SPEC: &'static Spec;
    /// The field of the result that names the backup.
    const BACKUP_FIELD: &'static str = "backup_file";
    type Seen: Send + Sync;

    fn observe(args: &Args, context: &Context, host: &Reader) -> impl Future<Output = Result<Self::Seen>> + Send;

    fn plan(args: &Args, seen: &Self::Seen) -> Result<Plan<Operation>>;
}

struct OnFiles<M>(M);

impl<M: FileModule> Module for OnFiles<M> {
    const SPEC: &'static Spec = M::SPEC;
    type Target = Host;
    type Observation = M::Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<M::Seen> {
        M::observe(args, context, host).await
    }

    fn plan(args: &Args, seen: &M::Seen) -> Result<Plan<Operation>> {
        M::plan(args, seen)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        for (name, value) in applied.iter().filter_map(|done| done.stored.as_map()).flat_map(|fields| fields.iter()) {
            let name = if name.as_str() == Some("backup_file") { M::BACKUP_FIELD.into() } else { name.clone() };
            result.insert(name, value);
        }
        Ok(())
    }
}

/// Looks at the paths, and at the owner and the group that the task names, in one round trip.
async fn survey(args: &Args, context: &Context, host: &Reader, looks: &[StatRequest]) -> Result<StatResults> {
    let Wanted { owner, group, .. } = Wanted::ownership(args);
    let survey = host.files().stat(looks, owner.as_deref(), group.as_deref()).await?;
    if context.check_mode {
        let accounts = [owner.map(|name| survey.user(&name)), group.map(|name| survey.group(&name))];
        for unknown in accounts.into_iter().flatten().flatten().filter(|account| account.id.is_none()) {
            context.warn(format!("a real run needs the user or group `{}` to exist by this task", unknown.name));
        }
    }
    Ok(survey)
}
