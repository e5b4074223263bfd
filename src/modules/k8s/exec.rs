//! `k8s_exec`: runs a program in a container.

use super::login::LOGIN;
use super::options::GROUPS;
use super::pod::{CONTAINER, Operation, Pod, container, supposed_container};
use crate::cluster::{ClusterReader, Container};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, SettleInput, Spec, Subject};
use crate::text::words::split_command;
use crate::value::{Error, Map, Result, Value};

const OPTIONS: &[Param] =
    &[Param::new("command", ParamKind::Text, "Split into words as a shell would, and run without one.").required()];

pub(super) struct Exec;

impl Module for Exec {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_exec", "community.kubernetes.k8s_exec"],
        summary: "Run a command in a pod",
        params: &[CONTAINER, OPTIONS, LOGIN],
        returns: &[
            ("rc", "The exit code, which is also in `return_code`."),
            ("stdout", "What it printed, which is also in `stdout_lines`."),
            ("stderr", "Its errors, which are also in `stderr_lines`."),
        ],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Pod;
    type Observation = (Subject, Container);

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Self::Observation> {
        // In check mode nothing runs, and the pod may be one that a planned workload has yet to make.
        let container = if context.check_mode { supposed_container(args)? } else { container(args, cluster).await? };
        Ok((Subject { target: cluster.server().into(), name: container.pod.to_string() }, container))
    }

    fn plan(args: &Args, (subject, container): &Self::Observation) -> Result<Plan<Operation>> {
        let words =
            split_command(args.required_text("command")).filter(|words| !words.is_empty()).ok_or_else(|| {
                Error::new("`command` is empty, or has a quote that is not closed").at(args.location("command"))
            })?;
        let operation = Operation::Run { container: container.clone(), words };
        let change = Change { subject: subject.clone(), effect: Effect::Unknown, operation, undo: None };
        Ok(Plan { result: Map::new(), changes: vec![change] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        applied.iter().filter_map(|run| run.stored.as_map()).for_each(|output| result.overlay(output));
        match result.get("rc").and_then(Value::as_int) {
            Some(0) | None => Ok(()),
            Some(code) => Err(Error::new(format!("the command exited with {code}"))),
        }
    }
}
