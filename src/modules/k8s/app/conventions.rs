//! Whose rules an app follows, and what Flux's labels and annotations say about an object.

use super::annotations::{HelmAction, SyncRole, sync_role, sync_wave};
use crate::cluster::{Json, text};
use crate::contract::Args;
use crate::value::Result;

/// These are not among the options of `k8s_app`, so no task can give them.
const OPTION: &str = "conventions";
const WRITER: &str = "writer";
const LATER_SYNC: &str = "later_sync";

#[derive(Clone, Copy, PartialEq)]
pub(in crate::modules::k8s) enum Conventions {
    /// The first sync of a chart is an install, and each later one is an upgrade.
    Helm,
    /// Every sync renders a chart as for an install, and runs the hooks of both.
    ArgoCd,
    /// There are no hooks and no waves, and Flux's annotations count in place of Argo CD's and Helm's.
    Flux,
}

impl Conventions {
    pub(super) fn of(args: &Args) -> Self {
        [Self::ArgoCd, Self::Flux]
            .into_iter()
            .find(|known| args.int(OPTION) == Some(*known as i64))
            .unwrap_or(Self::Helm)
    }

    /// Adds them to the options with which the app is deployed.
    pub(in crate::modules::k8s) fn add_to(self, options: Args) -> Args {
        options.with(OPTION, (self as i64).into())
    }

    /// Has the app's objects written as this user. Its record and its lock stay with the task's own user.
    pub(in crate::modules::k8s) fn with_writer(options: Args, user: &str) -> Args {
        options.with(WRITER, user.into())
    }

    /// Says that the run syncs the app again if it keeps a namespace or a CRD, so that only that sync warns of it.
    pub(in crate::modules::k8s) fn with_later_sync(options: Args) -> Args {
        options.with(LATER_SYNC, true.into())
    }

    pub(super) fn has_later_sync(args: &Args) -> bool {
        args.flag(LATER_SYNC)
    }

    pub(super) fn writer(args: &Args) -> Option<String> {
        args.text(WRITER).map(String::from)
    }

    pub(super) fn role(self, object: &Json, action: Option<HelmAction>) -> Result<SyncRole> {
        match self {
            Self::Flux if is_ignored_by_flux(object) => Ok(SyncRole::Skipped),
            Self::Flux => Ok(SyncRole::Regular),
            _ => sync_role(object, action),
        }
    }

    pub(super) fn wave(self, object: &Json) -> Result<i64> {
        if self == Self::Flux { Ok(0) } else { sync_wave(object) }
    }

    pub(super) fn is_skipped(self, object: &Json) -> bool {
        matches!(self.role(object, None), Ok(SyncRole::Skipped))
    }

    pub(super) fn is_hook(self, object: &Json) -> bool {
        matches!(self.role(object, None), Ok(SyncRole::Hook(_)))
    }

    /// Whether an object that exists is left as it is, whatever its manifest says.
    pub(super) fn leaves_alone(self, manifest: &Json, live: &Json) -> bool {
        self == Self::Flux && (has_flux_policy(manifest, "ssa", "IfNotPresent") || is_ignored_by_flux(live))
    }
}

/// Whether the object has the label or the annotation `kustomize.toolkit.fluxcd.io/<name>` with this value.
pub(in crate::modules::k8s) fn has_flux_policy(object: &Json, name: &str, value: &str) -> bool {
    let key = format!("kustomize.toolkit.fluxcd.io/{name}");
    ["labels", "annotations"].iter().any(|field| text(&object["metadata"][field][&key]).eq_ignore_ascii_case(value))
}

pub(super) fn is_ignored_by_flux(object: &Json) -> bool {
    has_flux_policy(object, "ssa", "Ignore") || has_flux_policy(object, "reconcile", "disabled")
}
