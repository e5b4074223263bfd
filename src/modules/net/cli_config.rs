//! `cli_config`: sends configuration lines to a device of any platform.

use super::backup::{self, Backup};
use super::delivery::ConfigDelivery;
use super::push::{self, PushRequest};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::device::config::StatementParser;
use crate::value::{Error, Result};

/// The options that Ansible refuses, by platform. runbook refuses them too, because a playbook may rely on that
/// failure.
const UNSUPPORTED_OPTIONS: &[(&str, &[&str])] =
    &[("frr", &["diff_match", "diff_replace", "diff_ignore_lines", "defaults"])];

pub(super) struct CliConfig;

impl Module for CliConfig {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.cli_config"],
        summary: "Sends a network device the lines of a configuration that it lacks.",
        params: &[
            &[
                Param::new("config", ParamKind::Text, "The configuration."),
                Param::new("commit", ParamKind::Bool, "If false, only report what would be sent."),
                Param::new("diff_match", push::MATCH_CHOICES, push::MATCH_HELP),
                Param::new(
                    "diff_replace",
                    push::REPLACE_CONFIG_CHOICES,
                    "Send the missing lines, each `block` that lacks one, or all of `config`.",
                ),
                push::DIFF_IGNORE_LINES,
                push::MULTILINE_DELIMITER,
                Param::new("commit_comment", ParamKind::Text, "Ansible has it for none of these platforms.")
                    .unsupported(),
                Param::new(
                    "replace",
                    ParamKind::Text,
                    "Replace the whole configuration: on EOS `true`, on NX-OS a file there.",
                ),
                Param::new("rollback", ParamKind::Int, "Ansible has it for none of these platforms.").unsupported(),
            ],
            backup::PARAMS,
        ],
        returns: &[
            ("commands", "The lines that were sent."),
            ("banners", "The banners that were sent."),
            backup::RETURNS,
        ],
        groups: super::NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = (PushRequest, ConfigDelivery);

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<(PushRequest, ConfigDelivery)> {
        let platform = device.platform.name;
        let mut unsupported =
            UNSUPPORTED_OPTIONS.iter().filter(|(name, _)| *name == platform).flat_map(|(_, options)| *options);
        if let Some(option) = unsupported.find(|option| args.flag(option)) {
            return Err(Error::new(format!("`cli_config` does not support `{option}` on `{platform}`"))
                .at(args.location(option)));
        }
        let mut outline = StatementParser::new(device.platform);
        outline.add_text(args.text("config").unwrap_or_default()).map_err(|error| error.at(args.location("config")))?;
        let replace = args.get("replace").filter(|value| value.is_truthy() && value.to_boolean() != Some(false));
        let replacing = if replace.is_some() { Some("config") } else { args.text("diff_replace") };
        let comparison = push::comparison(args.text("diff_match"), replacing);
        let mut push = PushRequest::observe_text(outline, comparison, args, context, device).await?;
        if args.flag(push::DIFF_IGNORE_LINES.name) {
            push.baseline = push::without_ignored(&push.baseline, args)?.into();
        }
        let delivery = match replace {
            None => ConfigDelivery::lines(push.missing_on(device).await?, &push, device).await,
            Some(flag) if flag.to_boolean().is_some() => {
                ConfigDelivery::replacement(push.missing(), &push, device).await
            }
            Some(_) if args.flag("config") => Err(Error::new("`config` does not go with a file in `replace`")),
            Some(file) => ConfigDelivery::file(&file.to_string(), device).await,
        };
        Ok((push, delivery.map_err(|error| error.at(args.location("replace").or(args.location("config"))))?))
    }

    fn plan(args: &Args, (push, delivery): &(PushRequest, ConfigDelivery)) -> Result<Plan<DeviceOperation>> {
        let mut plan = Backup::plan(push.backup.as_ref());
        if let Some(mut change) = delivery.change(push)? {
            plan.result.overlay(&delivery.result(push));
            plan.result.retain(|name, value| name.as_str() != Some("banners") || value.is_truthy());
            if !should_commit(args) {
                change.operation = DeviceOperation::Report;
            }
            plan.changes.push(change);
        }
        Ok(plan)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: device, observed: (push, delivery), .. } = input;
        if should_commit(args) && delivery.needs_read_back() {
            push.read_back(args, context, device).await
        } else {
            Ok(())
        }
    }
}

/// Whether the lines are really sent. `commit` is true unless the task sets it.
fn should_commit(args: &Args) -> bool {
    args.get("commit").is_none() || args.flag("commit")
}
