//! `fail`: fails the host with a message.

use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::value::{Error, Result, Value};

pub(super) struct Fail;

impl Query for Fail {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.fail"],
        summary: "Fails the host.",
        params: &[&[Param::new("msg", ParamKind::Any, "Why.").default("Failed as requested from task")]],
        returns: &[("msg", "The message.")],
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, _: &Context, (): &()) -> Result<Outcome> {
        let message = Value::from(args.get("msg"));
        Err(Error::new(message.to_string()).field("msg", message))
    }
}
