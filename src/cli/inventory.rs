//! `runbook inventory`: shows the groups, hosts and variables of the inventory.

use std::path::Path;

use clap::{ArgGroup, Args};

use super::flags::{PlaybookDirFlag, ProjectFlags, SettingOverrides, true_or_null};
use super::setup::CommandSetup;
use super::streams::FileOrStdio;
use super::{Exit, hand_over, link_names, run_with_setup};
use crate::controller::Controller;
use crate::controller::config::{self, Setting};
use crate::inventory::{InventoryExport, VariablePlacement};
use crate::value::yaml::emit;
use crate::value::{Error, ErrorKind, Result, Value, json};

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true, group = ArgGroup::new("action").required(true))]
pub(super) struct InventoryCommand {
    /// The group at the top of the graph [default: all]
    group: Option<String>,
    /// Print every group and host with its variables, as an inventory script would
    #[arg(long, group = "action")]
    list: bool,
    /// Draw the groups and their hosts
    #[arg(long, group = "action")]
    graph: bool,
    /// Print the variables of one host
    #[arg(long, group = "action", conflicts_with = "limit")]
    host: Option<String>,
    /// Put variables into the graph
    #[arg(long, conflicts_with_all = ["list", "host"])]
    vars: bool,
    /// Print YAML, not JSON
    #[arg(short, long, conflicts_with = "graph")]
    yaml: bool,
    #[arg(long, hide = true)]
    toml: bool,
    /// Leave each variable with the group or host that defines it
    #[arg(long, conflicts_with = "extra_vars")]
    export: bool,
    /// Write to this file
    #[arg(long, value_name = "FILE", default_value = "-")]
    output: FileOrStdio,
    #[command(flatten)]
    playbook_dir: PlaybookDirFlag,
    #[command(flatten)]
    project: ProjectFlags,
}

impl SettingOverrides for InventoryCommand {
    fn settings(&self, _: &Controller) -> Vec<(&'static Setting, Value)> {
        vec![(config::INVENTORY_EXPORT, true_or_null(self.export))]
    }
}

impl InventoryCommand {
    pub(super) fn run(self) -> Exit {
        let setup = CommandSetup::new(&[&self, &self.playbook_dir, &self.project], &self.project.vault);
        run_with_setup(setup, |setup| self.output.write(self.render(setup)?.as_bytes()))
    }

    fn render(&self, setup: &CommandSetup) -> Result<String> {
        if self.toml {
            let refusal = Error::new("`--toml` is not supported").hint("use `--yaml`, or leave it out for JSON");
            return Err(match link_names::called_as() {
                Some(program) => hand_over::to_ansible(program, refusal, &setup.controller),
                None => refusal,
            });
        }
        let bad_name = |error: Error| error.with_kind(ErrorKind::BadOptions);
        let config = &setup.controller.config;
        let extra_vars = setup.all_extra_vars(&self.project)?;
        let placement = if config.flag(config::INVENTORY_EXPORT) {
            VariablePlacement::WhereDefined
        } else {
            VariablePlacement::OnHosts { extra: extra_vars.clone() }
        };
        setup.add_plugins_of_playbook_dir();
        let templar = setup.templar();
        let mut inventory = setup.inventory(&self.project, setup.plugin_inputs(extra_vars, &templar), &templar)?;
        let working_directory = matches!(placement, VariablePlacement::OnHosts { .. }).then_some(".");
        if let Some(directory) = config.text(config::PLAYBOOK_DIR).or(working_directory) {
            inventory.set_playbook_directory(Path::new(directory))?;
        }
        let export = InventoryExport::new(&inventory, self.project.limit.as_deref(), placement)?;
        if self.graph {
            let group = self.group.as_deref().unwrap_or("all");
            let graph = if self.vars { export.graph_with_variables(group) } else { export.graph(group) };
            return Ok(setup.controller.secrets.hide(&graph.map_err(bad_name)?).into_owned());
        }
        // Ansible takes a group with any action, and scripts often pass `all`.
        if let Some(group) = self.group.as_deref().filter(|group| *group != "all") {
            setup.controller.warn(format!("`{group}` selects nothing without `--graph`: use `--limit`"), None);
        }
        // Other programs read this output, so secrets are not masked in it.
        let data = match &self.host {
            Some(name) => export.host_variables(inventory.select_one(name).map_err(bad_name)?)?.into(),
            None if self.yaml => export.as_yaml_source()?,
            None => export.as_script_output()?,
        };
        Ok(if self.yaml {
            emit::dump(&data, &emit::YamlStyle { flow: Some(false), ..emit::YamlStyle::default() })
        } else {
            json::dump(&data, &json::JsonStyle { indent: Some(4), sort_keys: true, ..Default::default() }) + "\n"
        })
    }
}
