//! `cli_backup`: copies a device's running configuration to a file.

use super::backup::{self, Backup};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Plan, Spec};
use crate::value::Result;

pub(super) struct CliBackup;

impl Module for CliBackup {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.cli_backup"],
        summary: "Copies a device's running configuration to a file on the controller.",
        params: &[backup::DESTINATION_PARAMS, &[backup::DEFAULTS_PARAM]],
        returns: &[backup::RETURNS],
        groups: super::NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = Backup;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<Backup> {
        Backup::observe(args.text("dir_path"), args.text("filename"), args, context, device).await
    }

    fn plan(_: &Args, backup: &Backup) -> Result<Plan<DeviceOperation>> {
        Ok(Backup::plan(Some(backup)))
    }
}
