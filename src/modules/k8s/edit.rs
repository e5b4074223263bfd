//! Helpers for the modules that edit existing objects.

use super::hidden_fields::HiddenFields;
use super::object::missing_namespace;
use super::observation::{ClusterObservation, wait_for_objects};
use super::options::{label_selector, wait_goal};
use super::planned_write::PlannedWrite;
use super::target::Cluster;
use crate::cluster::{ApiResource, ClusterReader, Json, ObjectAddress, ObjectSelection, ObjectWrite, WriteAction};
use crate::contract::{Args, Module, SettleInput};
use crate::value::{Error, Map, Result};

/// Looks up the resource that the options `api_version` and `kind` name.
pub(super) async fn resource_from_args(args: &Args, cluster: &ClusterReader) -> Result<ApiResource> {
    cluster.resource(args.required_text("api_version"), args.required_text("kind")).await
}

/// The objects that the options `name`, `namespace`, `label_selectors` and `field_selectors` select.
pub(super) fn selection_from_args(args: &Args, resource: ApiResource) -> Result<ObjectSelection> {
    let selection = ObjectSelection {
        resource,
        namespace: args.non_empty_text("namespace").map(str::to_owned),
        name: args.non_empty_text("name").map(str::to_owned),
        labels: label_selector(args)?,
        fields: args.texts("field_selectors"),
    };
    selection
        .address()
        .filter(ObjectAddress::lacks_namespace)
        .map_or(Ok(selection), |address| Err(missing_namespace(&address)))
}

/// Reads the object that the options `name` and `namespace` name. Fails if it does not exist.
pub(super) async fn get_named_object(
    args: &Args,
    cluster: &ClusterReader,
    resource: ApiResource,
) -> Result<(ObjectAddress, Json)> {
    let address = selection_from_args(args, resource)?.address().ok_or_else(|| Error::new("`name` is empty"))?;
    let live = get_existing(cluster, &address).await?;
    Ok((address, live))
}

pub(super) async fn get_existing(cluster: &ClusterReader, address: &ObjectAddress) -> Result<Json> {
    cluster.get(address).await?.ok_or_else(|| not_found_error(address))
}

fn not_found_error(address: &ObjectAddress) -> Error {
    Error::new(format!("{address} does not exist")).field("status", 404)
}

/// Plans `action` with a server-side dry run, unless it is certain to change nothing. A rejected dry run is an error.
pub(super) async fn plan_with_dry_run(
    cluster: &ClusterReader,
    address: &ObjectAddress,
    action: WriteAction,
    live: Json,
) -> Result<PlannedWrite> {
    let write = ObjectWrite::new(address, action);
    let propose =
        |live: Option<Json>| Ok(PlannedWrite::new(write.clone(), Some(live.ok_or_else(|| not_found_error(address))?)));
    let may_change = |planned: &PlannedWrite| planned.live.as_ref().is_some_and(|live| !planned.write.is_noop(live));
    let (planned, rejection) = PlannedWrite::with_dry_run(cluster, Some(live), propose, may_change).await?;
    rejection.map_or(Ok(planned), Err)
}

pub(super) fn observation_of(
    cluster: &ClusterReader,
    writes: impl IntoIterator<Item = PlannedWrite>,
) -> ClusterObservation {
    ClusterObservation { findings: writes.into_iter().map(Into::into).collect(), ..ClusterObservation::new(cluster) }
}

/// Waits if the task asks for it, and builds the result: that of the only object, or `results` for any other number.
pub(super) async fn settle_edits<M: ObjectModule>(input: SettleInput<'_, M>) -> Result<()> {
    let SettleInput { args, context, target: cluster, observed: observation, applied, result } = input;
    let mut reports = observation.reports(args, applied)?;
    let mut waited = Ok(());
    if args.flag("wait") {
        waited = wait_for_objects(args, context, cluster, &wait_goal(args), reports.iter_mut().collect()).await;
    }
    let hidden = HiddenFields::from_args(args);
    let results: Vec<_> = reports.into_iter().map(|report| report.into_result(context, &hidden)).collect();
    *result = <[Map; 1]>::try_from(results).map_or_else(|all| crate::map! { "results" => all }, |[only]| only);
    waited
}

/// A module that changes a cluster's objects, and whose observation is a [`ClusterObservation`].
pub(super) trait ObjectModule: Module<Target = Cluster, Observation = ClusterObservation> {}

impl<M: Module<Target = Cluster, Observation = ClusterObservation>> ObjectModule for M {}

/// Implements the items of [`crate::contract::Module`] that are the same for each [`ObjectModule`]. `$settle` is the
/// function that builds the result.
macro_rules! object_module_items {
    ($settle:path) => {
        type Target = super::target::Cluster;
        type Observation = ClusterObservation;

        fn plan(
            args: &Args,
            observation: &ClusterObservation,
        ) -> Result<crate::contract::Plan<super::operation::ObjectOperation>> {
            Ok(observation.plan(args))
        }

        async fn settle(input: crate::contract::SettleInput<'_, Self>) -> Result<()> {
            $settle(input).await
        }
    };
}
pub(super) use object_module_items;
