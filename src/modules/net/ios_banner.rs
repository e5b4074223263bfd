//! `ios_banner`: sets or removes a banner.

use super::push::{self, PushRequest};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::device::config::{DiffOptions, Statement};
use crate::map;
use crate::value::{Result, Value};

pub(super) struct IosBanner;

impl Module for IosBanner {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.ios.ios_banner"],
        summary: "Sets or removes a banner on an IOS device.",
        params: &[&[
            Param::new("banner", ParamKind::Choice(&["login", "motd", "exec", "incoming", "slip-ppp"]), "Which one.")
                .required(),
            Param::new("text", ParamKind::Text, "Its lines."),
            Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether it should be there.")
                .default("present"),
            push::MULTILINE_DELIMITER,
        ]],
        rules: &[Rule::RequiredIf("state", "present", &["text"])],
        returns: &[("commands", "What was sent.")],
        groups: super::ios::GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = PushRequest;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<PushRequest> {
        let name = format!("banner {}", args.required_text("banner"));
        let wanted = match args.text("text").filter(|_| args.text("state") == Some("present")) {
            Some(text) => Statement::banner(&name, text),
            None => Statement::new(0, format!("no {name}")),
        };
        PushRequest::observe(vec![wanted], DiffOptions::default(), args, context, device).await
    }

    fn plan(_: &Args, push: &PushRequest) -> Result<Plan<DeviceOperation>> {
        let missing = push.missing();
        let result = map! { "commands" => missing.iter().map(Statement::to_input).collect::<Value>() };
        Ok(Plan { result, changes: if missing.is_empty() { Vec::new() } else { vec![push.change(missing)?] } })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: device, observed: push, .. } = input;
        push.read_back(args, context, device).await
    }
}
