//! `wait_for_connection`.

use tokio::time::{Instant, sleep};

use super::patience::{PACE, Patience, seconds, skipped_in_check_mode, until_answered};
use super::target::{Host, Reader};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec, Transport};
use crate::map;
use crate::shell::Script;
use crate::value::{Error, ErrorKind, Result};

pub struct WaitForConnection;

impl Query for WaitForConnection {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.wait_for_connection"],
        summary: "Waits until runbook can log in to a host and run a shell there.",
        params: &[PACE, &[Param::new("timeout", ParamKind::Int, "Seconds after which the task fails.").default("600")]],
        returns: &[("elapsed", "The seconds that it waited.")],
        ..Spec::BASE
    };
    type Target = Host;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Outcome> {
        if context.check_mode {
            return Ok(skipped_in_check_mode().into());
        }
        if Transport::of(context)? == Transport::NetworkCli {
            let refusal = Error::of_kind(ErrorKind::Unsupported, "`wait_for_connection` does not wait for a device");
            return Err(refusal.hint("use `wait_for` on its SSH port"));
        }
        let start = Instant::now();
        sleep(seconds(args, "delay")).await;
        let patience = Patience::new(seconds(args, "timeout"), seconds(args, "sleep"));
        let (script, limit) = (Script::new(":"), seconds(args, "connect_timeout"));
        let answer = until_answered(&script, |_| Ok(()), &patience, limit, (context, host)).await;
        let elapsed = start.elapsed().as_secs();
        match answer {
            Ok(()) => Ok(map! { "elapsed" => elapsed }.into()),
            Err(last) => {
                Err(Error::new(format!("timed out waiting for ping module test: {last}")).field("elapsed", elapsed))
            }
        }
    }
}
