//! `--version` under the name of one of Ansible's programs, in the form that Packer, Vagrant and Molecule parse.

use itertools::Itertools;

use super::setup::CommandSetup;
use crate::controller::config::{self, Setting};
use crate::python::python_path;
use crate::value::{Result, Value};

pub(super) fn print(program: &str, setup: &CommandSetup) -> Result<()> {
    let controller = &setup.controller;
    let config = &controller.config;
    let paths =
        |setting: &'static Setting| config.list(setting).map(|path| controller.absolute(path).display().to_string());
    let ansible =
        python_path(controller).into_iter().map(|packages| packages.join("ansible")).find(|path| path.is_dir());
    let details = [
        ("config file", Some(Value::from(config.file.as_deref()).to_string())),
        ("configured module search path", Some(Value::from_iter(paths(config::DEFAULT_MODULE_PATH)).to_string())),
        ("ansible python module location", ansible.map(|path| path.display().to_string())),
        ("ansible collection location", Some(paths(config::COLLECTIONS_PATHS).join(":"))),
        ("executable location", std::env::current_exe().ok().map(|path| path.display().to_string())),
        ("runbook version", Some(env!("CARGO_PKG_VERSION").into())),
    ];
    let details = details.into_iter().filter_map(|(name, value)| Some(format!("\n  {name} = {}", value?))).join("");
    setup.console.print(&format!("{program} [core {}]{details}", config.ansible_version()?.iter().join(".")));
    Ok(())
}
