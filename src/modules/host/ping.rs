//! The `ping` module.

use super::target::{HostReader, HostTarget};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::shell::Script;
use crate::value::{Error, Result};

pub(super) struct Ping;

impl Query for Ping {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.ping"],
        summary: "Checks that runbook can log in to a host and run a shell there.",
        params: &[
            &[Param::new("data", ParamKind::Text, "The answer to give. `crash` fails the task.").default("pong")],
        ],
        returns: &[("ping", "The value of `data`.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, _: &Context, host: &HostReader) -> Result<Outcome> {
        host.probe(&Script::new(":")).await?.into_stdout()?;
        match args.required_text("data") {
            "crash" => Err(Error::new("boom")),
            data => Ok(map! { "ping" => data }.into()),
        }
    }
}
