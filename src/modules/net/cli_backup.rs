//! `cli_backup`.

use super::backup::{self, Backup};
use super::target::{Network, Operation, Reader};
use crate::contract::{Args, Context, Module, Plan, Spec};
use crate::value::Result;

pub struct CliBackup;

impl Module for CliBackup {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.cli_backup"],
        summary: "Copies a device's running configuration to a file on the controller.",
        params: &[backup::PLACE, &[backup::DEFAULTS]],
        returns: &[backup::RETURNS],
        groups: super::NETCOMMON,
        ..Spec::BASE
    };
    type Target = Network;
    type Observation = Backup;

    async fn observe(args: &Args, context: &Context, device: &Reader) -> Result<Backup> {
        Backup::observe(args.text("dir_path"), args.text("filename"), args, context, device).await
    }

    fn plan(_: &Args, backup: &Backup) -> Result<Plan<Operation>> {
        Ok(Backup::plan(Some(backup)))
    }
}
