//! The part of an app's record in which a module that deploys many apps notes that this is one of them.

use serde_json::json;

use super::record::{AppRecord, ApplySet};
use crate::cluster::{
    ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, ObjectWrite, WriteAction, text,
};
use crate::contract::{Args, ChangeSession, Context, Outcome};
use crate::map;
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::operation::WriteRole;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::modules::k8s::target::Cluster;
use crate::value::Result;

const OWNER_LABEL: &str = "runbook/owner";
/// A project that has no name is known by its path, and a plan may be applied in another checkout, so no plan binds it.
pub(super) const OWNER_FIELD: &[&str] = &["metadata", "labels", OWNER_LABEL];
const DESCRIPTION: &str = "runbook/origin";
/// It is not among the options of `k8s_app`, so no task can give it.
const OPTION: &str = "origin";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::modules::k8s) struct AppOrigin {
    /// A label's value, by which the owner lists its apps.
    pub owner: String,
    /// What the owner needs in order to prune the app, in the owner's own format.
    pub description: String,
}

impl AppOrigin {
    /// Adds it to the options with which the app is deployed.
    pub(in crate::modules::k8s) fn add_to(&self, options: Args) -> Args {
        options.with(OPTION, map! { "owner" => self.owner.as_str(), "description" => self.description.as_str() }.into())
    }

    pub(super) fn from_args(args: &Args) -> Option<Self> {
        let given = args.map(OPTION)?;
        Some(Self { owner: given.get("owner")?.to_string(), description: given.get("description")?.to_string() })
    }

    pub(in crate::modules::k8s) fn of_record(secret: &Json) -> Option<Self> {
        let metadata = &secret["metadata"];
        let owner = metadata["labels"][OWNER_LABEL].as_str()?.into();
        Some(Self { owner, description: metadata["annotations"][DESCRIPTION].as_str()?.into() })
    }

    /// Puts it in the record of the app with these options, unless it is there. A missing record is created empty.
    pub(in crate::modules::k8s) async fn store(self, options: &Args, context: &Context) -> Result<Outcome> {
        let (session, set) = (ChangeSession::<Cluster>::open(options, context).await?, ApplySet::from_args(options)?);
        let live = session.reader().get(&set.parent).await?;
        let write = match &live {
            Some(record) if Self::of_record(record).as_ref() == Some(&self) => return Ok(session.finish()),
            Some(_) => {
                let mut patch = json!({"metadata": {}});
                self.write_into(&mut patch["metadata"]);
                ObjectWrite::new(&set.parent, WriteAction::merge_patch(patch))
            }
            None => set.record_write(&AppRecord { origin: Some(self), ..AppRecord::default() }),
        };
        let mut planned = PlannedWrite::new(write, live);
        planned.hints.role = WriteRole::Record;
        planned.hints.volatile.add(OWNER_FIELD);
        session.make(&planned.to_possible_change(session.reader().server(), &HiddenFields::default())).await?;
        Ok(session.finish())
    }

    pub(super) fn write_into(&self, metadata: &mut Json) {
        let marks = json!({"labels": {OWNER_LABEL: self.owner}, "annotations": {DESCRIPTION: self.description}});
        json_patch::merge(metadata, &marks);
    }
}

/// Where the app with these options has its record.
pub(in crate::modules::k8s) fn record_address(options: &Args) -> Result<ObjectAddress> {
    Ok(ApplySet::from_args(options)?.parent)
}

/// The records that have one of these owners, in a namespace or in all.
pub(in crate::modules::k8s) async fn list_records(
    cluster: &ClusterReader,
    owners: &[&str],
    namespace: Option<&str>,
) -> Result<Vec<Json>> {
    let labels = LabelSelector::parse(&[format!("{OWNER_LABEL} in ({})", owners.join(","))])?;
    let namespace = namespace.map(String::from);
    cluster.select(&ObjectSelection { resource: secrets(), namespace, labels, ..ObjectSelection::default() }).await
}

/// Tools that copy Secrets keep their labels, and a copy must not stand for an app.
pub(in crate::modules::k8s) fn is_record_of(record: &Json, app: &str) -> bool {
    ApplySet::new(text(&record["metadata"]["namespace"]), app).is_parent(record)
}

pub(in crate::modules::k8s) fn record_name(record: &Json) -> String {
    ObjectAddress::of(&secrets(), record).to_string()
}

fn secrets() -> ApiResource {
    ApiResource::core("Secret", "secrets")
}
