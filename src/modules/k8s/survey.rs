//! What the modules that write have in common: a list of findings, one for each object, and what comes of them.

use super::hidden::Hidden;
use super::options::patience;
use super::step::Step;
use crate::cluster::{
    ClusterReader, Json, ObjectWrite, WaitGoal, is_access_error, is_unknown_field_error, mask_secret,
};
use crate::contract::{Applied, Args, Context, Plan};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub(super) enum Finding {
    Step(Box<Step>),
    /// There is nothing to do, and these fields of its result say why.
    Nothing(Map),
    Failure(Error),
}

impl From<Step> for Finding {
    fn from(step: Step) -> Self {
        Self::Step(Box::new(step))
    }
}

pub(super) struct Survey {
    pub server: String,
    /// In the order of the documents. A failure that ends the task is the last: those before it are still written.
    pub findings: Vec<Finding>,
}

/// What came of one finding.
pub(super) struct Report<'a> {
    /// Its step, unless there was none or it failed.
    pub step: Option<&'a Step>,
    pub changed: bool,
    /// The object as it was last seen, or the server's answer to its deletion.
    pub object: Option<Json>,
    pub fields: Map,
}

/// Whether `continue_on_error` lets the task go on.
pub(super) fn is_tolerated(args: &Args, failure: &Error) -> bool {
    args.flag("continue_on_error") && !is_access_error(failure) && !is_unknown_field_error(failure)
}

impl Survey {
    pub fn new(cluster: &ClusterReader) -> Self {
        Self { server: cluster.server().into(), findings: Vec::new() }
    }

    /// Adds what was found for one document. False if the task ends there.
    pub fn add(&mut self, args: &Args, found: Result<Vec<Finding>>) -> bool {
        let goes_on = found.as_ref().err().is_none_or(|failure| is_tolerated(args, failure));
        self.findings.extend(found.unwrap_or_else(|failure| vec![Finding::Failure(failure)]));
        goes_on
    }

    /// Whether the server, which could be reached, refused a read or a dry run.
    pub fn met_a_refusal(&self) -> bool {
        self.findings.iter().any(|finding| match finding {
            Finding::Step(step) => step.is_doubtful,
            Finding::Nothing(_) => false,
            Finding::Failure(failure) => !is_access_error(failure),
        })
    }

    pub fn plan(&self, args: &Args) -> Plan<ObjectWrite> {
        let hidden = Hidden::of(args);
        let changes = self.findings.iter().filter_map(|finding| match finding {
            Finding::Step(step) => step.change(&self.server, &hidden),
            _ => None,
        });
        Plan { result: Map::new(), changes: changes.collect() }
    }

    /// Pairs each finding with what became of its change.
    pub fn reports(&self, args: &Args, applied: &[Applied]) -> Result<Vec<Report<'_>>> {
        let mut applied = applied.iter();
        let stepless = |fields| Report { step: None, changed: false, object: None, fields };
        let failed = |failure: &Error| {
            let mut error = map! { "msg" => &failure.message };
            error.overlay(&failure.fields);
            if is_tolerated(args, failure) { Ok(stepless(map! { "error" => error })) } else { Err(failure.clone()) }
        };
        let reports = self.findings.iter().map(|finding| match finding {
            Finding::Nothing(fields) => Ok(stepless(fields.clone())),
            Finding::Failure(failure) => failed(failure),
            Finding::Step(step) => match step.is_change().then(|| applied.next()).flatten() {
                Some(Applied { failure: Some(failure), .. }) => failed(failure),
                made => {
                    let object = made.map(|made| made.stored.to_json()).or_else(|| step.live.clone());
                    Ok(Report { step: Some(step), changed: made.is_some(), object, fields: Map::new() })
                }
            },
        });
        reports.collect()
    }
}

/// Waits for the reports' objects under one deadline, and notes in each how long it took.
pub(super) async fn wait(
    args: &Args,
    context: &Context,
    cluster: &ClusterReader,
    goal: &WaitGoal,
    mut reports: Vec<&mut Report<'_>>,
) -> Result<()> {
    let (patience, is_deletion) = (patience(args), matches!(goal, WaitGoal::Deleted));
    let watched = |report: &Report| {
        let step = report.step.filter(|step| !step.address().resource.write_only)?;
        Some((step.address().clone(), if is_deletion { step.live.clone() } else { report.object.clone() }?))
    };
    let (positions, mut objects): (Vec<_>, Vec<_>) =
        reports.iter().enumerate().filter_map(|(at, report)| Some((at, watched(report)?))).unzip();
    let waited = if context.check_mode { Ok(()) } else { cluster.wait_for_all(&mut objects, goal, &patience).await };
    for (at, (_, object)) in positions.into_iter().zip(objects).filter(|_| !is_deletion) {
        reports[at].object = Some(object);
    }
    for report in reports {
        report.fields.insert("duration", patience.elapsed_seconds());
        // The result of a task that fails is printed.
        if let Some(secret) = report.object.as_mut().filter(|object| waited.is_err() && object["kind"] == "Secret") {
            mask_secret(secret, "(hidden)");
        }
    }
    waited
}

impl Report<'_> {
    /// The result for this object alone.
    pub fn into_result(self, context: &Context, hidden: &Hidden) -> Map {
        let object = self.object.map_or_else(|| Map::new().into(), |object| Value::from(hidden.without(object)));
        let mut result = map! { "changed" => self.changed, "result" => object };
        result.overlay(&self.fields);
        let altered = self
            .step
            .filter(|step| context.diff_mode && self.changed && step.live.is_some() && step.forecast.is_some());
        if let Some(difference) = altered.map(|step| step.difference(hidden)) {
            result.insert("diff", map! { "before" => difference.before, "after" => difference.after });
        }
        result
    }
}
