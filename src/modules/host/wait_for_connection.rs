//! The `wait_for_connection` module.

use tokio::time::{Instant, sleep};

use super::polling::{POLLING_PARAMS, duration_option, retry_until_accepted, skipped_in_check_mode};
use super::target::{HostReader, HostTarget};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec, Transport};
use crate::controller::Deadline;
use crate::map;
use crate::shell::Script;
use crate::value::{Error, ErrorKind, Result};

pub(super) struct WaitForConnection;

impl Query for WaitForConnection {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.wait_for_connection"],
        summary: "Waits until runbook can log in to a host and run a shell there.",
        params: &[
            POLLING_PARAMS,
            &[Param::new("timeout", ParamKind::Int, "Seconds after which the task fails.").default("600")],
        ],
        returns: &[("elapsed", "The seconds that it waited.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Outcome> {
        if context.check_mode {
            return Ok(skipped_in_check_mode().into());
        }
        if Transport::of(context)? == Transport::NetworkCli {
            let error = Error::of_kind(ErrorKind::Unsupported, "`wait_for_connection` does not wait for a device");
            return Err(error.hint("use `wait_for` on its SSH port"));
        }
        let start = Instant::now();
        sleep(duration_option(args, "delay")).await;
        let deadline = Deadline::new(duration_option(args, "timeout"), duration_option(args, "sleep"));
        let script = Script::new(":");
        let limit = duration_option(args, "connect_timeout");
        let result = retry_until_accepted(&script, |_| Ok(()), &deadline, limit, (context, host)).await;
        let elapsed = start.elapsed().as_secs();
        match result {
            Ok(()) => Ok(map! { "elapsed" => elapsed }.into()),
            Err(last_error) => {
                Err(Error::new(format!("timed out waiting for ping module test: {last_error}"))
                    .field("elapsed", elapsed))
            }
        }
    }
}
