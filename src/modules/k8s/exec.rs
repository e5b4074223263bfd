//! `k8s_exec`: runs a program in a container.

use super::auth::AUTH_OPTIONS;
use super::options::ACTION_GROUPS;
use super::pod::{CONTAINER_OPTIONS, PodOperation, PodTarget, resolve_container, unchecked_container};
use crate::cluster::{ClusterReader, Container};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, SettleInput, Spec, Subject};
use crate::text::words::split_command;
use crate::value::{Error, Map, Result, Value};

const OPTIONS: &[Param] =
    &[Param::new("command", ParamKind::Text, "Split into words as a shell would, and run without one.").required()];

pub(super) struct K8sExec;

impl Module for K8sExec {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_exec", "community.kubernetes.k8s_exec"],
        summary: "Run a command in a pod",
        params: &[CONTAINER_OPTIONS, OPTIONS, AUTH_OPTIONS],
        returns: &[
            ("rc", "The exit code, which is also in `return_code`."),
            ("stdout", "What it printed, which is also in `stdout_lines`."),
            ("stderr", "Its errors, which are also in `stderr_lines`."),
        ],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = PodTarget;
    type Observation = (Subject, Container);

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Self::Observation> {
        // In check mode nothing runs, and the pod may belong to a planned workload that has not created it yet.
        let container =
            if context.check_mode { unchecked_container(args)? } else { resolve_container(args, cluster).await? };
        Ok((Subject { target: cluster.server().into(), name: container.pod.to_string() }, container))
    }

    fn plan(args: &Args, (subject, container): &Self::Observation) -> Result<Plan<PodOperation>> {
        let words =
            split_command(args.required_text("command")).filter(|words| !words.is_empty()).ok_or_else(|| {
                Error::new("`command` is empty, or has a quote that is not closed").at(args.location("command"))
            })?;
        let operation = PodOperation::Run { container: container.clone(), words };
        let change = Change { subject: subject.clone(), effect: Effect::Unknown, operation, undo: None };
        Ok(Plan { result: Map::new(), changes: vec![change] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        for output in applied.iter().filter_map(|run| run.stored.as_map()) {
            result.overlay(output);
        }
        match result.get("rc").and_then(Value::as_int) {
            Some(0) | None => Ok(()),
            Some(code) => Err(Error::new(format!("the command exited with {code}"))),
        }
    }
}
