//! What a task does about one object: the write that it comes to, and whether that is a change.

use serde_json::json;

use super::diff::Difference;
use super::hidden::Hidden;
use crate::cluster::{
    ClusterReader, FieldValidation, Json, ObjectAddress, ObjectWrite, PatchType, WriteAction, inverse_patch,
    is_access_error, normalize, owned_fields, text, three_way_patch,
};
use crate::contract::{Args, Change, Subject};
use crate::value::{Error, Result, Value};

/// How often a dry run is made afresh when the object changes under it.
const MOST_DRY_RUNS: usize = 3;

pub(super) struct Step {
    pub live: Option<Json>,
    pub write: ObjectWrite,
    /// The object after the write; `None` if it is deleted.
    pub forecast: Option<Json>,
    /// The server refused a dry run, so only the write itself can tell.
    pub is_doubtful: bool,
    /// Its name was made up for this run.
    pub is_generated: bool,
}

impl Step {
    /// With a forecast that is worked out locally.
    pub fn new(write: ObjectWrite, live: Option<Json>) -> Self {
        let is_idle = live.as_ref().is_some_and(|live| write.is_noop(live));
        let forecast = if is_idle { live.clone() } else { write.predict(live.as_ref()) };
        Self { live, write, forecast, is_doubtful: false, is_generated: false }
    }

    /// Makes the object what `wanted` says, in the way that the options of `k8s` ask for.
    pub fn towards(args: &Args, address: &ObjectAddress, wanted: Json, live: Option<Json>) -> Self {
        let action = match (args.get("server_side_apply").filter(|_| args.flag("apply")), &live) {
            (Some(options), _) => WriteAction::Apply {
                object: wanted,
                manager: options.get("field_manager").map(Value::to_string).unwrap_or_default(),
                force: options.get("force_conflicts").is_some_and(Value::is_truthy),
            },
            _ if args.flag("apply") => match three_way_patch(&address.resource, &wanted, live.as_ref()) {
                (_, object) if live.is_none() => creation(&object),
                (patch_type, patch) => WriteAction::Patch { types: vec![patch_type], patch },
            },
            (_, None) => creation(&wanted),
            _ if args.flag("force") => WriteAction::Replace(wanted),
            _ => WriteAction::Patch { types: patch_types(args), patch: wanted },
        };
        Self::new(ObjectWrite { validation: validation(args), ..ObjectWrite::new(address, action) }, live)
    }

    pub fn deletion(args: &Args, address: &ObjectAddress, live: Option<Json>) -> Self {
        let options = args.get("delete_options").map_or(json!({}), Value::to_json);
        Self::new(ObjectWrite::new(address, WriteAction::Delete(options)), live)
    }

    /// The step that `propose` makes of the live object, with the server's forecast if it `needs_dry_run`.
    /// A refusal comes with a doubtful step, since the write may only miss what an earlier one brings.
    pub async fn foreseen(
        cluster: &ClusterReader,
        mut live: Option<Json>,
        propose: impl Fn(Option<Json>) -> Result<Self>,
        needs_dry_run: fn(&Self) -> bool,
    ) -> Result<(Self, Option<Error>)> {
        let mut dry_runs = 0;
        loop {
            let mut step = propose(live)?;
            if !needs_dry_run(&step) {
                return Ok((step, None));
            }
            match cluster.dry_run(&step.write, step.live.as_ref()).await {
                Ok(forecast) => step.forecast = Some(forecast),
                Err(failure) if is_access_error(&failure) => return Err(failure),
                Err(refusal) => return Ok((Self { is_doubtful: true, ..step }, Some(refusal))),
            }
            dry_runs += 1;
            if dry_runs == MOST_DRY_RUNS || !step.is_overtaken() {
                return Ok((step, None));
            }
            live = cluster.get(step.address()).await?;
        }
    }

    pub fn address(&self) -> &ObjectAddress {
        &self.write.address
    }

    /// Whether only the server can say what the write would store.
    pub fn needs_dry_run(&self) -> bool {
        self.forecast.is_some() && self.live.as_ref().is_some_and(|live| !self.write.is_noop(live))
    }

    /// Whether someone wrote between the read and the dry run, whose change would pass for ours.
    fn is_overtaken(&self) -> bool {
        let (Some(live), Some(forecast)) = (&self.live, &self.forecast) else { return false };
        let version = &forecast["metadata"]["resourceVersion"];
        !version.is_null() && *version != live["metadata"]["resourceVersion"] && self.is_change()
    }

    pub fn is_change(&self) -> bool {
        let resource = &self.address().resource;
        match (&self.live, &self.forecast, &self.write.action) {
            (None, forecast, _) => forecast.is_some(),
            // Deleting again what is being deleted does nothing, unless it asks for something new.
            (Some(live), _, WriteAction::Delete(options) | WriteAction::Evict(options)) => {
                live["metadata"]["deletionTimestamp"].is_null() || *options != json!({})
            }
            (Some(live), Some(after), action) => {
                let changes_hands = matches!(action, WriteAction::Apply { manager, .. } if owned_fields(live, manager) != owned_fields(after, manager));
                self.is_doubtful
                    || changes_hands
                    || (live != after && normalize(resource, live) != normalize(resource, after))
            }
            (Some(_), None, _) => true,
        }
    }

    pub fn difference(&self, hidden: &Hidden) -> Difference {
        let mut difference =
            Difference::between(&self.address().resource, self.live.as_ref(), self.forecast.as_ref(), hidden);
        if let Some(Json::Object(metadata)) = difference.after.get_mut("metadata").filter(|_| self.is_generated) {
            metadata.shift_remove("name");
        }
        difference
    }

    /// The object's name in a plan. A generated name differs on each run, so its prefix stands for it.
    pub fn subject(&self, server: &str) -> Subject {
        let mut named = self.address().clone();
        if let Some(object) = self.forecast.as_ref().filter(|_| self.is_generated) {
            named.name = format!("{}*", text(&object["metadata"]["generateName"]));
        }
        Subject { target: server.into(), name: named.to_string() }
    }

    pub fn change(&self, server: &str, hidden: &Hidden) -> Option<Change<ObjectWrite>> {
        self.is_change().then(|| Change {
            subject: self.subject(server),
            effect: self.difference(hidden).effect(),
            operation: self.write.clone(),
            undo: self.undo(),
        })
    }

    pub fn undo(&self) -> Option<ObjectWrite> {
        let resource = &self.address().resource;
        let [before, after] = [&self.live, &self.forecast].map(|side| side.as_ref().map(|it| normalize(resource, it)));
        let action = match (before, after, &self.write.action) {
            _ if resource.write_only => return None,
            (None, ..) => WriteAction::Delete(json!({})),
            (_, _, WriteAction::Evict(_)) => return None,
            (Some(before), _, WriteAction::ChangeTaints(retaint)) => {
                WriteAction::ChangeTaints(retaint.inverse(&before))
            }
            (Some(before), Some(after), WriteAction::Status(_)) => WriteAction::Status(inverse_patch(&before, &after)),
            (Some(before), None, _) => WriteAction::Create(before),
            (Some(before), _, WriteAction::Scale { .. }) => {
                WriteAction::Scale { replicas: before["spec"]["replicas"].as_i64()?, resource_version: None }
            }
            (Some(before), Some(after), _) => {
                WriteAction::Patch { types: vec![PatchType::Merge], patch: inverse_patch(&before, &after) }
            }
        };
        Some(ObjectWrite::new(self.address(), action))
    }
}

/// A null says that a field is absent. In a new object the server would store it, in some maps, as empty text.
fn creation(wanted: &Json) -> WriteAction {
    let mut object = json!({});
    json_patch::merge(&mut object, wanted);
    WriteAction::Create(object)
}

fn patch_types(args: &Args) -> Vec<PatchType> {
    let named = |name: &String| if name == "merge" { PatchType::Merge } else { PatchType::Strategic };
    match args.texts("merge_type").as_slice() {
        [] => vec![PatchType::Strategic, PatchType::Merge],
        names => names.iter().map(named).collect(),
    }
}

fn validation(args: &Args) -> FieldValidation {
    let Some(options) = args.map("validate") else { return FieldValidation::Warn };
    match (options.is_true("strict"), options.is_true("fail_on_error")) {
        (false, _) => FieldValidation::Ignore,
        (true, false) => FieldValidation::Warn,
        (true, true) => FieldValidation::Strict,
    }
}

/// A name as the server would generate it. Making it here lets a create whose answer was lost be sent again.
pub(super) fn generated_name(prefix: &str) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(LETTERS[rand::random_range(..LETTERS.len())]));
    prefix.chars().take(58).chain(suffix).collect()
}
