//! `flux_app`: pushes a Flux repository, each Kustomization as a `k8s_app` and each HelmRelease as a Helm release.

mod build;
mod environment;
mod object;
mod release;
mod source;

use super::app::{APPS_RESULT, with_result};
use super::auth::AUTH_OPTIONS;
use super::options::ACTION_GROUPS;
use crate::contract::{Args, Context, FileUse, ModuleEntry, Outcome, Param, ParamKind, Spec, Target};
use crate::value::Result;

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const OPTIONS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A file.").file(FileUse::Read("files")).required(),
    Param::new("repos", ParamKind::Map, "Local checkouts."),
];

const SPEC: &Spec = &Spec {
    names: &["flux_app"],
    summary: "Deploy Flux's Kustomizations and HelmReleases without Flux",
    params: &[OPTIONS, AUTH_OPTIONS],
    returns: &[APPS_RESULT],
    groups: ACTION_GROUPS,
    filters_group_defaults: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let src = context.scope.find_file("files", args.required_text("src"))?;
    let documents = super::manifests::parse_documents(&context.controller().read_source(&src)?)?;
    let objects = documents.into_iter().map(|document| {
        let [_, kind, namespace, name, _] = document.identity("flux-system");
        let id = object::ObjectId::new(kind, namespace, name);
        (id.clone(), std::sync::Arc::new(object::FluxObject { id, body: document.body, location: document.location }))
    });
    let declared = std::sync::Arc::new(objects.collect::<environment::Declared>());
    let cluster = super::target::Cluster::open(args, context).await?.reader().clone();
    let environment =
        environment::FluxEnvironment { args, context, cluster, declared, sources: std::sync::Arc::default() };
    for object in environment.declared.values() {
        if object.id.kind == object::HELM_RELEASE {
            return Ok(with_result(release::push(&environment, object).await));
        } else if object.id.kind == object::KUSTOMIZATION {
            let source = object.reference(&object.spec()["sourceRef"], "sourceRef", "")?;
            let built = build::build(&environment, object, &*source::fetch(&environment, &source).await?).await?;
            let bodies: Vec<_> = built.documents.into_iter().map(|document| document.body).collect();
            return Ok(Outcome { result: crate::map! { "built" => serde_json::json!(bodies) }, ..Outcome::default() });
        }
    }
    Ok(Outcome::default())
}
