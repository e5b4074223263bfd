//! `helm_info`: reads a release.

use std::convert::identity;

use super::options::{ACTION_GROUPS, AUTH_OPTIONS, RELEASE_NAME, RELEASE_NAMESPACE, flag_param};
use super::release::release_status;
use super::target::{HelmReader, ReleaseTarget};
use crate::cluster::helm::RELEASE_STATES;
use crate::cluster::with_secret_marks;
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::{Result, Value};

const STATE: ParamKind =
    ParamKind::Choice(&["all", "deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling"]);

const OPTIONS: &[Param] = &[
    RELEASE_NAME.required(),
    RELEASE_NAMESPACE.aliases(&["namespace"]).required(),
    Param::new(
        "release_state",
        ParamKind::List(&STATE),
        "The states that count; `deployed` and `failed` if not given.",
    ),
    flag_param("get_all_values", "Return the chart's own values too."),
];

pub(super) struct HelmInfo;

impl Query for HelmInfo {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_info", "community.kubernetes.helm_info"],
        summary: "Read a Helm release",
        params: &[OPTIONS, AUTH_OPTIONS],
        returns: &[("status", "If it exists, the release with its `values`, `manifest`, `hooks` and `notes`.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = ReleaseTarget;

    async fn observe(args: &Args, _: &Context, helm: &HelmReader) -> Result<Outcome> {
        let requested: Vec<_> = args.list("release_state").iter().filter_map(Value::as_str).collect();
        let states = match requested.as_slice() {
            [] => &["deployed", "failed"],
            requested if requested.contains(&"all") => RELEASE_STATES,
            requested => requested,
        };
        let mut result = map! { "changed" => false };
        if let Some((listed, release)) = helm.release(args, states).await? {
            let values = if args.flag("get_all_values") { helm.all_values(&listed).await? } else { release.values() };
            let mut status = release_status(&listed, values.as_object().cloned().unwrap_or_default().into());
            let notes = release.notes();
            status["notes"] = if notes.is_empty() { String::new() } else { format!("NOTES:\n{notes}\n") }.into();
            let mut status = Value::from(status).into_map().unwrap_or_default();
            for (name, objects) in [("manifest", release.objects()?), ("hooks", release.hooks()?)] {
                let marked = objects.into_iter().map(|object| with_secret_marks(object, identity));
                status.insert(name, marked.collect::<Value>());
            }
            result.insert("status", status);
        }
        Ok(result.into())
    }
}
