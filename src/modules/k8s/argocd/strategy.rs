//! The order in which applications are pushed: by wave, and by the steps of a set's rolling sync.

use serde_json::json;

use super::declaration::Declaration;
use super::generators::parse_selector;
use crate::cluster::{Json, items, text};
use crate::modules::k8s::gitops::fields::{reject_unknown_fields, scalar_text};
use crate::value::{Error, Result};

#[derive(Clone, Copy, Default)]
pub(super) struct Stage {
    /// The wave of the document, which for a generated Application is its set.
    pub wave: i64,
    pub step: usize,
    /// The part of its step that it is in, where `maxUpdate` divides that.
    pub batch: usize,
    /// The wave of a generated Application itself.
    pub inner_wave: i64,
    /// Whether a later step or batch depends on it.
    pub must_be_healthy: bool,
    pub trigger: Trigger,
}

/// What starts an application's sync. Naming it in `only` is the manual sync that the last two need.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Trigger {
    #[default]
    Automatic,
    /// Its step has `maxUpdate: 0`. The later steps wait for it.
    ManualStep,
    /// It is in no step.
    Manual,
}

impl Stage {
    /// Applications with the same key are pushed concurrently.
    pub(super) fn key(self) -> (i64, usize, usize, i64) {
        (self.wave, self.step, self.batch, self.inner_wave)
    }
}

/// Gives a set's applications their steps and batches.
pub(super) fn apply_strategy(strategy: &Json, applications: &mut [Declaration]) -> Result<()> {
    reject_unknown_fields(strategy, "strategy", &["type", "rollingSync", "deletionOrder"])?;
    reject_unknown_fields(&strategy["rollingSync"], "rollingSync", &["steps"])?;
    // Applications are always deleted in reverse, which meets both orders.
    if !matches!(text(&strategy["deletionOrder"]), "" | "AllAtOnce" | "Reverse") {
        return Err(Error::new("`deletionOrder` must be `AllAtOnce` or `Reverse`"));
    }
    let steps = match (text(&strategy["type"]), items(&strategy["rollingSync"]["steps"])) {
        ("" | "AllAtOnce", _) | ("RollingSync", []) => return Ok(()),
        ("RollingSync", steps) => steps,
        _ => return Err(Error::new("the `type` of a strategy must be `AllAtOnce` or `RollingSync`")),
    };
    applications.sort_by_key(|application| application.stage.inner_wave);
    for application in applications.iter_mut() {
        application.stage.trigger = Trigger::Manual;
    }
    for (number, step) in steps.iter().enumerate() {
        reject_unknown_fields(step, "steps", &["matchExpressions", "maxUpdate"])?;
        let selector = parse_selector(&json!({"matchExpressions": step["matchExpressions"]}))?;
        let is_member = |application: &&mut Declaration| {
            application.stage.trigger == Trigger::Manual && selector.matches(&application.body)
        };
        let members: Vec<_> = applications.iter_mut().filter(is_member).collect();
        let size = batch_size(&step["maxUpdate"], members.len())?;
        for (position, Declaration { stage, link, .. }) in members.into_iter().enumerate() {
            (stage.step, link.step) = (number, number);
            stage.batch = position.checked_div(size).unwrap_or_default();
            stage.trigger = if size == 0 { Trigger::ManualStep } else { Trigger::Automatic };
        }
    }
    let last = applications.iter().map(|application| (application.stage.step, application.stage.batch)).max();
    for Declaration { stage, .. } in applications {
        stage.must_be_healthy = Some((stage.step, stage.batch)) < last;
    }
    Ok(())
}

/// A percentage is rounded down, but only `0%` comes to nothing.
fn batch_size(max_update: &Json, members: usize) -> Result<usize> {
    let written = if max_update.is_null() { "100%".into() } else { scalar_text(max_update) };
    let size = match written.strip_suffix('%').map(str::parse::<usize>) {
        Some(percent) => percent.map(|percent| (members.saturating_mul(percent) / 100).max(usize::from(percent > 0))),
        None => written.parse(),
    };
    size.map_err(|_| Error::new(format!("`maxUpdate` must be a number or a percentage, not `{written}`")))
}
