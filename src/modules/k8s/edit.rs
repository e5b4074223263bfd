//! What the modules that alter existing objects have in common.

use super::hidden::Hidden;
use super::manage::homeless;
use super::options::{filled, goal, labels};
use super::step::Step;
use super::survey::{Survey, wait};
use super::target::Cluster;
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, ObjectWrite, WriteAction};
use crate::contract::{Args, Module, SettleInput};
use crate::value::{Error, Map, Result};

/// The kind that `api_version` and `kind` name.
pub(super) async fn named_kind(args: &Args, cluster: &ClusterReader) -> Result<ApiResource> {
    cluster.resource(args.required_text("api_version"), args.required_text("kind")).await
}

/// What `name`, `namespace` and the selectors pick.
pub(super) fn selection(args: &Args, resource: ApiResource) -> Result<ObjectSelection> {
    let selection = ObjectSelection {
        resource,
        namespace: filled(args, "namespace").map(str::to_owned),
        name: filled(args, "name").map(str::to_owned),
        labels: labels(args)?,
        fields: args.texts("field_selectors"),
    };
    selection.address().filter(ObjectAddress::lacks_namespace).map_or(Ok(selection), |address| Err(homeless(&address)))
}

/// The object that `name` and `namespace` name.
pub(super) async fn named_object(
    args: &Args,
    cluster: &ClusterReader,
    resource: ApiResource,
) -> Result<(ObjectAddress, Json)> {
    let address = selection(args, resource)?.address().ok_or_else(|| Error::new("`name` is empty"))?;
    let live = existing(cluster, &address).await?;
    Ok((address, live))
}

pub(super) async fn existing(cluster: &ClusterReader, address: &ObjectAddress) -> Result<Json> {
    cluster.get(address).await?.ok_or_else(|| missing(address))
}

fn missing(address: &ObjectAddress) -> Error {
    Error::new(format!("{address} does not exist")).field("status", 404)
}

/// The step for that action, with the server's forecast unless it is sure to change nothing.
pub(super) async fn foreseen(
    cluster: &ClusterReader,
    address: &ObjectAddress,
    action: WriteAction,
    live: Json,
) -> Result<Step> {
    let write = ObjectWrite::new(address, action);
    let propose = |live: Option<Json>| Ok(Step::new(write.clone(), Some(live.ok_or_else(|| missing(address))?)));
    let may_change = |step: &Step| step.live.as_ref().is_some_and(|live| !step.write.is_noop(live));
    let (step, refusal) = Step::foreseen(cluster, Some(live), propose, may_change).await?;
    refusal.map_or(Ok(step), Err)
}

pub(super) fn survey_of(cluster: &ClusterReader, steps: impl IntoIterator<Item = Step>) -> Survey {
    Survey { findings: steps.into_iter().map(Into::into).collect(), ..Survey::new(cluster) }
}

/// Waits if the task asks for it, and gives the result of its one object, or `results` for any other number.
pub(super) async fn conclude<M: SurveyModule>(input: SettleInput<'_, M>) -> Result<()> {
    let SettleInput { args, context, target: cluster, observed: survey, applied, result } = input;
    let mut reports = survey.reports(args, applied)?;
    let mut waited = Ok(());
    if args.flag("wait") {
        waited = wait(args, context, cluster, &goal(args), reports.iter_mut().collect()).await;
    }
    let hidden = Hidden::of(args);
    let results: Vec<_> = reports.into_iter().map(|report| report.into_result(context, &hidden)).collect();
    *result = <[Map; 1]>::try_from(results).map_or_else(|all| crate::map! { "results" => all }, |[only]| only);
    waited
}

/// A module that changes a cluster's objects, and whose observation is a [`Survey`].
pub(super) trait SurveyModule: Module<Target = Cluster, Observation = Survey> {}

impl<M: Module<Target = Cluster, Observation = Survey>> SurveyModule for M {}

/// The parts of a [`crate::contract::Module`] that observes a [`Survey`] and settles with `$settle`.
macro_rules! surveyed {
    ($settle:path) => {
        type Target = super::target::Cluster;
        type Observation = Survey;

        fn plan(args: &Args, survey: &Survey) -> Result<crate::contract::Plan<crate::cluster::ObjectWrite>> {
            Ok(survey.plan(args))
        }

        async fn settle(input: crate::contract::SettleInput<'_, Self>) -> Result<()> {
            $settle(input).await
        }
    };
}
pub(super) use surveyed;
