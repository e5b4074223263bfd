//! `k8s`: makes objects what their manifests say, or deletes them.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};

use super::edit::SurveyModule;
use super::hidden::Hidden;
use super::login::LOGIN;
use super::manifests::{DEFINITION, Document, SRC, TEMPLATE, documents, has_manifests};
use super::options::{
    API_VERSION, CONTINUE_ON_ERROR, GROUPS, HIDDEN_FIELDS, KIND, LABEL_SELECTORS, NAME, NAMESPACE, WAIT, goal, labels,
};
use super::step::{Step, generated_name};
use super::survey::{Finding, Report, Survey, is_tolerated, wait};
use super::target::Cluster;
use crate::cluster::{
    ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectClaim, ObjectSelection, ObjectWrite,
    Prefetch, WaitGoal, WriteAction, fold_string_data, is_access_error, text,
};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const DOCUMENTS_AT_ONCE: usize = 32;

const OPTIONS: &[Param] = &[
    Param::new(
        "state",
        ParamKind::Choice(&["present", "absent", "patched"]),
        "`patched` changes only objects that exist.",
    )
    .default("present"),
    DEFINITION,
    SRC,
    TEMPLATE,
    API_VERSION,
    KIND,
    NAME,
    NAMESPACE,
    Param::new("generate_name", ParamKind::Text, "Create a new object, whose name is this and five random characters."),
    Param::new("append_hash", ParamKind::Bool, "End a ConfigMap's or Secret's name with a hash of its `data`.")
        .default("false"),
    Param::new(
        "merge_type",
        ParamKind::List(&ParamKind::Choice(&["strategic-merge", "merge"])),
        "The types of patch to try.",
    ),
    Param::new("force", ParamKind::Bool, "Replace an object instead of patching it.").default("false"),
    Param::new("apply", ParamKind::Bool, "Also remove the fields that were declared before and no longer are.")
        .default("false"),
    Param::new(
        "server_side_apply",
        ParamKind::Options(SERVER_SIDE_APPLY),
        "With `apply`, let the server do the merging.",
    ),
    Param::new("validate", ParamKind::Options(VALIDATE), "What to do about fields that the server does not know."),
    LABEL_SELECTORS,
    Param::new(
        "delete_all",
        ParamKind::Bool,
        "With `state: absent` and no name, delete the namespace's objects of `kind`.",
    )
    .aliases(&["all"])
    .default("false"),
    Param::new("delete_options", ParamKind::Options(DELETE_OPTIONS), "How objects are deleted."),
    CONTINUE_ON_ERROR,
    HIDDEN_FIELDS,
];

const SERVER_SIDE_APPLY: &[Param] = &[
    Param::new("field_manager", ParamKind::Text, "The name under which the fields are owned.").required(),
    Param::new("force_conflicts", ParamKind::Bool, "Take fields over from other managers.").default("false"),
];

const VALIDATE: &[Param] = &[
    Param::new("fail_on_error", ParamKind::Bool, "Fail instead of warning."),
    Param::new("strict", ParamKind::Bool, "Whether an unknown field counts as a fault.").default("true"),
    Param::new("version", ParamKind::Text, "The cluster validates against its own version; leave `version` out.")
        .unsupported(),
];

const DELETE_OPTIONS: &[Param] = &[
    Param::new("gracePeriodSeconds", ParamKind::Int, "Seconds that a pod gets to stop."),
    Param::new(
        "propagationPolicy",
        ParamKind::Choice(&["Foreground", "Background", "Orphan"]),
        "What becomes of dependents.",
    ),
    Param::new("preconditions", ParamKind::Options(PRECONDITIONS), "Fail unless the object is this very one."),
];

const PRECONDITIONS: &[Param] = &[
    Param::new("resourceVersion", ParamKind::Text, "The version that it must have."),
    Param::new("uid", ParamKind::Text, "The UID that it must have."),
];

pub(super) struct Manage;

impl Module for Manage {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s", "community.kubernetes.k8s", "community.okd.k8s", "redhat.openshift.k8s"],
        summary: "Create, change and delete Kubernetes objects",
        params: &[OPTIONS, WAIT, LOGIN],
        rules: &[
            Rule::AtMostOne(&["resource_definition", "src", "template"]),
            Rule::AtMostOne(&["merge_type", "apply"]),
            Rule::AtMostOne(&["name", "generate_name"]),
        ],
        returns: &[
            (
                "result",
                "The object, or the answer to its deletion. For several, `result.results` holds a result for each.",
            ),
            ("method", "`create`, `update`, `replace`, `apply` or `delete`."),
            ("diff", "In diff mode, the fields that changed, as `before` and `after`."),
            ("duration", "With `wait`, the seconds that it took."),
            ("error", "With `continue_on_error`, the `msg` and `reason` of a failure."),
        ],
        groups: &[GROUPS[0], GROUPS[1], GROUPS[2], "community.okd.okd", "redhat.openshift.openshift"],
        runs_items_concurrently: true,
        ..Spec::BASE
    };
    type Target = Cluster;
    type Observation = Survey;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Survey> {
        if is_deletion(args) || args.flag("wait") || args.flag("append_hash") {
            context.loop_item.run_exclusively().await?;
        }
        let documents = documents(args, context).await?;
        let read_ahead = context.loop_item.read_ahead.as_ref();
        let prefetch = read_ahead.map_or_else(Arc::default, |reads| reads.cache(Prefetch::for_loop));
        documents.iter().for_each(|document| prefetch.expect(&document.body));
        let hurried = cluster.with_prefetch(prefetch);
        let Some(turn) = &context.loop_item.turn else {
            return Self::survey(args, context, &hurried, &documents).await;
        };
        turn.claim(documents.iter().map(|document| Arc::new(ObjectClaim::of_manifest(&document.body)) as _).collect())
            .await?;
        let survey = Self::survey(args, context, &hurried, &documents).await?;
        if !survey.met_a_refusal() {
            return Ok(survey);
        }
        // An earlier item may bring what is missing, such as a permission.
        turn.run_exclusively().await?;
        Self::survey(args, context, cluster, &documents).await
    }

    fn plan(args: &Args, survey: &Survey) -> Result<Plan<ObjectWrite>> {
        Ok(survey.plan(args))
    }

    fn continues_after(args: &Args, failure: &Error) -> bool {
        is_tolerated(args, failure)
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        settle(input).await
    }
}

/// Waits for the objects if the task asks for it, and builds the result that `k8s` returns.
pub(super) async fn settle<M: SurveyModule>(input: SettleInput<'_, M>) -> Result<()> {
    let SettleInput { args, context, target: cluster, observed: survey, applied, result } = input;
    let mut reports = survey.reports(args, applied)?;
    let mut waited = Ok(());
    if args.flag("wait") {
        let goal = if is_deletion(args) { WaitGoal::Deleted } else { goal(args) };
        waited = wait(args, context, cluster, &goal, reports.iter_mut().collect()).await;
    }
    *result = shaped(args, context, reports);
    match waited {
        Err(failure) if is_tolerated(args, &failure) => {
            context.warn(&failure.message);
            result.insert("error", map! { "msg" => &failure.message });
            Ok(())
        }
        other => other,
    }
}

impl Manage {
    pub async fn survey(
        args: &Args,
        context: &Context,
        cluster: &ClusterReader,
        documents: &[Document],
    ) -> Result<Survey> {
        let batches = independent_batches(documents);
        // A draft copies all that is pending, and only a later batch needs one.
        let draft = (batches.len() > 1).then(|| cluster.fork());
        let look = Look { args, context, cluster: draft.as_ref().unwrap_or(cluster), labels: labels(args)? };
        let mut survey = Survey::new(cluster);
        for batch in batches {
            let start = survey.findings.len();
            let looks: Vec<_> = batch.iter().map(|document| look.at(document).boxed()).collect();
            let mut found = stream::iter(looks).buffered(DOCUMENTS_AT_ONCE);
            while let Some(findings) = found.next().await {
                if !survey.add(args, findings) {
                    return Ok(survey);
                }
            }
            for finding in &survey.findings[start..] {
                if let Finding::Step(step) = finding
                    && let Some(draft) = draft.as_ref().filter(|_| step.is_change())
                {
                    draft.record_simulated(step.address(), step.live.as_ref(), step.forecast.clone());
                }
            }
        }
        Ok(survey)
    }
}

fn is_deletion(args: &Args) -> bool {
    args.required_text("state") == "absent"
}

/// One object's result stands alone; those of several are listed.
fn shaped(args: &Args, context: &Context, reports: Vec<Report>) -> Map {
    let (hidden, changed) = (Hidden::of(args), reports.iter().any(|report| report.changed));
    let named = reports.into_iter().map(|mut report| {
        let method = report.step.map(|step| match step.write.action {
            WriteAction::Delete(_) => "delete",
            _ if args.flag("apply") => "apply",
            WriteAction::Create(_) => "create",
            WriteAction::Replace(_) => "replace",
            _ => "update",
        });
        report.fields.extend(method.map(|method| ("method".into(), method.into())));
        report.into_result(context, &hidden)
    });
    let mut results: Vec<_> = named.collect();
    let is_by_label =
        is_deletion(args) && !has_manifests(args) && args.text("name").is_none() && !args.flag("delete_all");
    if is_by_label && changed {
        let answers: Value = results.iter().map(|result| result.get("result")).collect();
        return map! { "changed" => changed, "method" => "delete", "result" => answers };
    }
    if results.len() == 1 {
        results.remove(0)
    } else {
        map! { "changed" => changed, "result" => map! { "results" => results } }
    }
}

/// Runs of documents that can be looked at together, since none depends on what another does.
fn independent_batches(documents: &[Document]) -> Vec<&[Document]> {
    let is_definition = |document: &Document| document.kind() == "CustomResourceDefinition";
    let (mut batches, mut start, mut seen) = (Vec::new(), 0, HashSet::new());
    for (at, document) in documents.iter().enumerate() {
        let object = (document.kind().to_lowercase(), text(&document.body["metadata"]["namespace"]), document.name());
        let follows_definitions = at > 0 && is_definition(&documents[at - 1]) && !is_definition(document);
        if follows_definitions || seen.contains(&object) {
            batches.push(&documents[start..at]);
            start = at;
            seen.clear();
        }
        seen.insert(object);
    }
    batches.push(&documents[start..]);
    batches
}

struct Look<'a> {
    args: &'a Args,
    context: &'a Context,
    /// The cluster as the task's earlier documents will have left it.
    cluster: &'a ClusterReader,
    labels: LabelSelector,
}

impl Look<'_> {
    async fn at(&self, document: &Document) -> Result<Vec<Finding>> {
        let found = async {
            let resource = self.cluster.resource(document.api_version(), document.kind()).await?;
            let wanted = self.manifest(&resource, document);
            if is_deletion(self.args) {
                return self.to_delete(ObjectAddress::of(&resource, &wanted)).await;
            }
            Ok(vec![self.to_write(&resource, wanted).await?])
        };
        found.await.map_err(|error: Error| if is_access_error(&error) { error } else { error.at(&document.place) })
    }

    /// The document in the form in which it is sent.
    fn manifest(&self, resource: &ApiResource, document: &Document) -> Json {
        let mut body = document.body.clone();
        body["apiVersion"] = resource.api_version.as_str().into();
        body["kind"] = resource.kind.as_str().into();
        if let Some(metadata) = body["metadata"].as_object_mut().filter(|_| !resource.namespaced) {
            metadata.shift_remove("namespace");
        }
        if self.args.flag("append_hash")
            && !document.name().is_empty()
            && let Some(hash) = crate::template::content_hash(&(&body).into())
        {
            body["metadata"]["name"] = format!("{}-{hash}", document.name()).into();
        }
        if resource.is_secret() {
            fold_string_data(&mut body);
        }
        body
    }

    async fn to_write(&self, resource: &ApiResource, mut wanted: Json) -> Result<Finding> {
        let mut address = ObjectAddress::of(resource, &wanted);
        if !self.labels.matches(&wanted) {
            return Ok(left_out(&address));
        }
        let (only_patches, prefix) =
            (self.args.required_text("state") == "patched", text(&wanted["metadata"]["generateName"]));
        let is_generated = address.name.is_empty() && !prefix.is_empty() && !only_patches;
        if is_generated {
            address.name = generated_name(prefix);
            wanted["metadata"]["name"] = address.name.as_str().into();
        } else if address.name.is_empty() && !resource.write_only {
            return Err(Error::new(format!("the {} has no name", resource.kind)).hint("give `name` or `metadata.name`"));
        }
        if address.lacks_namespace() {
            return Err(homeless(&address));
        }
        let live = if is_generated || resource.write_only { None } else { self.cluster.get(&address).await? };
        if only_patches && live.is_none() {
            self.context.warn(format!("{address} does not exist, and `state: patched` does not create it"));
            return Ok(Finding::Nothing(Map::new()));
        }
        let propose = |live| Ok(Step { is_generated, ..Step::towards(self.args, &address, wanted.clone(), live) });
        let (step, _) = Step::foreseen(self.cluster, live, propose, Step::needs_dry_run).await?;
        Ok(step.into())
    }

    async fn to_delete(&self, address: ObjectAddress) -> Result<Vec<Finding>> {
        let nothing = |warning: String| {
            self.context.warn(format!("nothing is deleted: {warning}"));
            Ok(vec![Finding::Nothing(map! { "method" => "delete" })])
        };
        if !address.name.is_empty() {
            if address.lacks_namespace() {
                return nothing(homeless(&address).to_string());
            }
            return Ok(vec![match self.cluster.get(&address).await? {
                Some(live) if !self.labels.matches(&live) => left_out(&address),
                live => Step::deletion(self.args, &address, live).into(),
            }]);
        }
        let takes_all = self.args.flag("delete_all") && !has_manifests(self.args) && self.args.text("name").is_none();
        if self.labels.matches_all() && !takes_all {
            return nothing(format!("the {} has no name, and there is no selector", address.resource.kind));
        }
        if self.labels.matches_all() && address.lacks_namespace() {
            return Err(Error::new("`delete_all` needs a `namespace`, or `label_selectors`"));
        }
        let ObjectAddress { resource, namespace, .. } = address;
        let selection =
            ObjectSelection { resource, namespace, labels: self.labels.clone(), ..ObjectSelection::default() };
        let found = self.cluster.select(&selection).await?;
        if found.is_empty() {
            return Ok(vec![Finding::Nothing(
                map! { "method" => "delete", "msg" => format!("there is no {selection}") },
            )]);
        }
        let deletion =
            |live: Json| Step::deletion(self.args, &ObjectAddress::of(&selection.resource, &live), Some(live)).into();
        Ok(found.into_iter().map(deletion).collect())
    }
}

fn left_out(address: &ObjectAddress) -> Finding {
    Finding::Nothing(map! { "msg" => format!("{address} is filtered by label_selectors") })
}

pub(super) fn homeless(address: &ObjectAddress) -> Error {
    Error::new(format!("{address} has no namespace")).hint("give `namespace` or `metadata.namespace`")
}
