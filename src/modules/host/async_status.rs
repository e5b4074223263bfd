//! `async_status`.

use super::job::{self, Status};
use super::program;
use super::target::{Host, Operation, Reader};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, SettleInput, Spec, Subject};
use crate::map;
use crate::value::{Error, Result};

pub struct AsyncStatus;

pub struct Observed {
    /// Its name is the job's file.
    subject: Subject,
    status: Status,
    check_mode: bool,
}

impl Module for AsyncStatus {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.async_status"],
        summary: "Tells how far a task with `async` and `poll: 0` has come.",
        params: &[&[
            Param::new("jid", ParamKind::Text, "The `ansible_job_id` of that task.").required(),
            Param::new("mode", ParamKind::Choice(&["status", "cleanup"]), "`cleanup` removes the job's files.")
                .default("status"),
        ]],
        returns: &[
            ("ansible_job_id", "The job."),
            ("started", "Whether it has started."),
            ("finished", "Whether it has ended. If so, the result of its module is here too."),
            ("erased", "The file that `cleanup` removed."),
        ],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        let id = args.required_text("jid");
        if id.contains('/') {
            return Err(Error::new(format!("`{id}` is not the id of a job")).at(args.location("jid")));
        }
        let file = format!("{}/{id}", job::folder(context, host).await?);
        let status = job::status(host.probe(&job::status_script(&file)).await?)?;
        Ok(Observed { subject: host.subject(&file), status, check_mode: context.check_mode })
    }

    fn plan(args: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        let (id, file) = (args.required_text("jid"), &seen.subject.name);
        let (mut result, mut changes) = (program::streams("", ""), Vec::new());
        result.overlay(&job::fields(id, file, !matches!(seen.status, Status::Running)));
        match &seen.status {
            Status::Missing if seen.check_mode => {
                result.overlay(&map! { "skipped" => true, "msg" => "check mode starts no job" });
            }
            Status::Missing => result.overlay(&map! { "failed" => true, "msg" => "could not find job" }),
            _ if args.text("mode") == Some("cleanup") => {
                result.remove("results_file");
                result.overlay(&map! { "changed" => false, "erased" => file, "started" => false, "finished" => false });
                let operation = Operation::Forget { job_file: file.clone() };
                changes.push(Change { subject: seen.subject.clone(), effect: Effect::Opaque, operation, undo: None });
            }
            Status::Running => {}
            Status::Ended(fields) => result.overlay(fields),
        }
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { result, .. } = input;
        program::verdict(result)
    }
}
