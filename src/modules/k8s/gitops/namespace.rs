//! Creates a namespace that several apps need, so that they do not race for it.

use serde_json::json;

use crate::cluster::{ObjectAddress, ObjectWrite, WriteAction};
use crate::contract::{Args, ChangeSession, Context, Outcome};
use crate::modules::k8s::hidden_fields::HiddenFields;
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::modules::k8s::target::Cluster;
use crate::value::Result;

/// `options` are those of an app in that namespace.
pub(in crate::modules::k8s) async fn create_namespace(options: &Args, context: &Context) -> Result<Outcome> {
    let (session, name) = (ChangeSession::<Cluster>::open(options, context).await?, options.required_text("namespace"));
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let write = ObjectWrite::new(&ObjectAddress::of_namespace(name), WriteAction::Create(object));
    let hidden = HiddenFields::from_args(options);
    session.make(&PlannedWrite::new(write, None).to_possible_change(session.reader().server(), &hidden)).await?;
    Ok(session.finish())
}
