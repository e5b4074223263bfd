//! `runbook doc`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::setup::Setup;
use super::streams::Stream;
use super::{Exit, finish};
use crate::contract::strip_collection;
use crate::modules;
use crate::report::{module_docs, reference};
use crate::template::PluginKind;
use crate::value::{Error, Result};

#[derive(Args)]
pub(super) struct Doc {
    /// What to show. Without it, all are listed
    name: Option<String>,
    /// What kind of thing to list or show
    #[arg(short = 't', long = "type", value_name = "TYPE", default_value = "module")]
    topic: Topic,
    /// List them all
    #[arg(short, long, conflicts_with = "name")]
    list: bool,
    /// Write the reference of all modules to this folder
    #[arg(long, value_name = "FOLDER", exclusive = true, hide = true)]
    markdown: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Topic {
    Module,
    Filter,
    Test,
    Lookup,
}

impl Doc {
    pub fn run(self) -> Exit {
        finish(Setup::without_vault(&[]), |setup| {
            if let Some(folder) = &self.markdown {
                return write_reference(folder);
            }
            let text = match self.topic {
                Topic::Module => self.modules(),
                Topic::Filter => self.plugins(PluginKind::Filter, setup),
                Topic::Test => self.plugins(PluginKind::Test, setup),
                Topic::Lookup => self.plugins(PluginKind::Lookup, setup),
            };
            text.map(|text| setup.console.print(&text))
        })
    }

    fn modules(&self) -> Result<String> {
        let specs = || modules::all().map(|entry| entry.spec);
        let Some(name) = &self.name else { return Ok(module_docs::index(specs())) };
        modules::find(name).map(|entry| module_docs::page(entry.spec)).ok_or_else(|| {
            let known = specs().flat_map(|spec| spec.names).map(|name| strip_collection(name));
            let error =
                Error::new(format!("runbook has no native module `{name}`")).suggest(strip_collection(name), known);
            error.hint("`runbook doc` lists them")
        })
    }

    /// All their names, or those that the wanted one goes by.
    fn plugins(&self, kind: PluginKind, setup: &Setup) -> Result<String> {
        let templar = setup.templar();
        self.name.iter().try_for_each(|name| templar.check_plugin_name(kind, name))?;
        let is_wanted =
            |known: &&str| self.name.as_ref().is_none_or(|name| strip_collection(name) == strip_collection(known));
        Ok(templar.names(kind).into_iter().filter(is_wanted).sorted().join("\n"))
    }
}

fn write_reference(folder: &Path) -> Result<()> {
    reference::files().try_for_each(|(name, text)| Stream::File(folder.join(name)).publish(text.as_bytes()))
}
