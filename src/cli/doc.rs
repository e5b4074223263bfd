//! `runbook doc`: lists and describes the native modules, filters, tests and lookups.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::flags::VerboseFlag;
use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use super::{Exit, hand_over, run_with_setup};
use crate::modules;
use crate::python::ansible_program;
use crate::report::{module_docs, reference};
use crate::template::PluginKind;
use crate::text::names::strip_collection;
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
            self.render(setup).map(|text| setup.console.print(&text))
        })
    }

    fn render(&self, setup: &CommandSetup) -> Result<String> {
        match self.topic {
            DocTopic::Module => self.describe_modules(),
            DocTopic::Filter => self.list_plugins(PluginKind::Filter, setup),
            DocTopic::Test => self.list_plugins(PluginKind::Test, setup),
            DocTopic::Lookup => self.list_plugins(PluginKind::Lookup, setup),
        }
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

/// The part of `ansible-doc` that is native.
#[derive(Args)]
#[command(args_override_self = true)]
pub(super) struct AnsibleDocCommand {
    /// The plugins to show, or with `--list` the collections to keep to
    #[arg(value_name = "PLUGIN")]
    names: Vec<String>,
    /// The kind of plugin
    #[arg(short = 't', long = "type", value_name = "TYPE", default_value = "module")]
    topic: String,
    /// List the plugins
    #[arg(short, long)]
    list: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl AnsibleDocCommand {
    const PROGRAM: &str = "ansible-doc";

    pub(super) fn run(self) -> Exit {
        run_with_setup(CommandSetup::without_vault(&[&self.verbose]), |setup| {
            if self.names.is_empty() && !self.list {
                return Err(Error::bad_options("no plugin is named").hint("`--list` lists them"));
            }
            let hand_over = |refusal| hand_over::to_ansible(Self::PROGRAM, refusal, &setup.controller);
            // Ansible's list is the longer one, and runbook has only the names of plugins that are not modules.
            if (self.list || self.topic != "module") && ansible_program(&setup.controller, Self::PROGRAM).is_some() {
                return Err(hand_over(Error::new("cannot ask Ansible")));
            }
            let text = self.render(setup).map_err(hand_over)?;
            setup.describe_if_verbose();
            setup.console.print(&text);
            Ok(())
        })
    }

    fn render(&self, setup: &CommandSetup) -> Result<String> {
        let topic = DocTopic::from_str(&self.topic, false)
            .map_err(|_| Error::new(format!("runbook does not have `ansible-doc --type {}`", self.topic)))?;
        let render = |name| DocCommand { name, topic, list: self.list, markdown: None }.render(setup);
        if !self.list {
            let pages: Vec<_> = self.names.iter().map(|name| render(Some(name.clone()))).try_collect()?;
            return Ok(pages.join("\n\n"));
        }
        let is_wanted = |line: &&str| {
            self.names.is_empty() || self.names.iter().any(|collection| line.starts_with(&format!("{collection}.")))
        };
        Ok(render(None)?.lines().filter(is_wanted).join("\n"))
    }
}

fn write_reference(directory: &Path) -> Result<()> {
    reference::files()
        .try_for_each(|(name, text)| FileOrStdio::File(directory.join(name)).write_public(text.as_bytes()))
}
