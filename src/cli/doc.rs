//! `runbook doc`: lists and describes the native modules, filters, tests and lookups.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use super::{Exit, run_with_setup};
use crate::contract::strip_collection;
use crate::modules;
use crate::report::{module_docs, reference};
use crate::template::PluginKind;
use crate::value::{Error, Result};

#[derive(Args)]
pub(super) struct DocCommand {
    /// What to show. Without it, all are listed
    name: Option<String>,
    /// What kind of thing to list or show
    #[arg(short = 't', long = "type", value_name = "TYPE", default_value = "module")]
    topic: DocTopic,
    /// List them all
    #[arg(short, long, conflicts_with = "name")]
    list: bool,
    /// Write the reference of all modules to this directory
    #[arg(long, value_name = "DIRECTORY", exclusive = true, hide = true)]
    markdown: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DocTopic {
    Module,
    Filter,
    Test,
    Lookup,
}

impl DocCommand {
    pub(super) fn run(self) -> Exit {
        run_with_setup(CommandSetup::without_vault(&[]), |setup| {
            if let Some(directory) = &self.markdown {
                return write_reference(directory);
            }
            let text = match self.topic {
                DocTopic::Module => self.describe_modules(),
                DocTopic::Filter => self.list_plugins(PluginKind::Filter, setup),
                DocTopic::Test => self.list_plugins(PluginKind::Test, setup),
                DocTopic::Lookup => self.list_plugins(PluginKind::Lookup, setup),
            };
            text.map(|text| setup.console.print(&text))
        })
    }

    fn describe_modules(&self) -> Result<String> {
        let specs = || modules::all().map(|entry| entry.spec);
        let Some(name) = &self.name else { return Ok(module_docs::index(specs())) };
        modules::find(name).map(|entry| module_docs::page(entry.spec)).ok_or_else(|| {
            let known = specs().flat_map(|spec| spec.names).map(|name| strip_collection(name));
            let error =
                Error::new(format!("runbook has no native module `{name}`")).suggest(strip_collection(name), known);
            error.hint("`runbook doc` lists them")
        })
    }

    /// Lists every plugin of this kind, or all the names of the one that the user asked for.
    fn list_plugins(&self, kind: PluginKind, setup: &CommandSetup) -> Result<String> {
        let templar = setup.templar();
        if let Some(name) = &self.name {
            templar.check_plugin_name(kind, name)?;
        }
        let is_wanted =
            |known: &&str| self.name.as_ref().is_none_or(|name| strip_collection(name) == strip_collection(known));
        Ok(templar.names(kind).into_iter().filter(is_wanted).sorted().join("\n"))
    }
}

fn write_reference(directory: &Path) -> Result<()> {
    reference::files()
        .try_for_each(|(name, text)| FileOrStdio::File(directory.join(name)).write_public(text.as_bytes()))
}
