//! `argocd_app`: deploys Argo CD's Applications and ApplicationSets, each application as a `k8s_app`.

mod application;
mod environment;
mod fields;
mod generators;
mod template;

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use self::environment::ArgoEnvironment;
use super::app::{self, ALSO_PRUNE, APP_WAIT_OPTIONS, APPS_RESULT, deploy, sync_wave, with_result};
use super::auth::AUTH_OPTIONS;
use super::manifests::{Document, parse_documents};
use super::options::ACTION_GROUPS;
use crate::cluster::Json;
use crate::contract::{Args, Context, FileUse, ModuleEntry, Outcome, Param, ParamKind, ReadAhead, Spec, TargetAccess};
use crate::controller::try_files_under;
use crate::value::{Error, ErrorKind, Location, Result};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const OPTIONS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A file or directory of Applications and ApplicationSets. It is not templated.")
        .file(FileUse::Read("files"))
        .required(),
    Param::new(
        "repos",
        ParamKind::Map,
        "For a repository's URL, the local checkout that is read in its place, as it is.",
    ),
    Param::new("clusters", ParamKind::List(&ParamKind::Options(CLUSTER)), "The clusters that Argo CD would know."),
    ALSO_PRUNE,
];

const CLUSTER: &[Param] = &[
    Param::new("name", ParamKind::Text, "The name by which destinations know it.").required(),
    Param::new("server", ParamKind::Text, "The URL by which destinations know it."),
    Param::new(
        "context",
        ParamKind::Text,
        "The kubeconfig's context that reaches it. Without one, `server` is used directly.",
    ),
    Param::new("labels", ParamKind::Map, "For the selectors of generators."),
    Param::new("annotations", ParamKind::Map, "For templates."),
];

const SPEC: &Spec = &Spec {
    names: &["argocd_app"],
    summary: "Deploy Argo CD Applications and ApplicationSets without Argo CD",
    params: &[OPTIONS, APP_WAIT_OPTIONS, AUTH_OPTIONS],
    returns: &[APPS_RESULT],
    groups: ACTION_GROUPS,
    filters_group_defaults: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let src =
        context.scope.find_file("files", args.required_text("src")).map_err(|error| error.at(args.location("src")))?;
    let mut files = if src.is_dir() { try_files_under(&src, usize::MAX)? } else { vec![src.clone()] };
    files.retain(|file| {
        *file == src
            || file
                .extension()
                .is_some_and(|extension| extension == "yaml" || extension == "yml" || extension == "json")
    });
    let mut documents = Vec::new();
    for file in files {
        documents.extend(parse_documents(&context.controller().read_source(&file)?)?);
    }
    let found = documents.len();
    documents.retain(is_argocd_object);
    if !documents.iter().any(|document| document.kind() != "AppProject") {
        return Err(
            Error::new(format!("`{}` holds no Application or ApplicationSet", src.display())).at(args.location("src"))
        );
    } else if documents.len() < found {
        context.warn(format!("`{}` also holds objects that are not Argo CD's, which are not applied", src.display()));
    }
    let outcome = Outcome { access: TargetAccess::Write, ..Outcome::default() };
    // With `check_mode: true`, the apps share their simulated changes in the way that the items of a loop do.
    let mut context = context.clone();
    context.loop_item.read_ahead.get_or_insert_with(|| Arc::new(ReadAhead::new(1)));
    let mut deployer =
        AppDeployer { environment: ArgoEnvironment { args, context: &context }, seen_apps: HashSet::new(), outcome };
    if let Err(failure) = deployer.deploy_all(documents).await {
        deployer.outcome.failure.get_or_insert(failure);
    }
    Ok(with_result(deployer.outcome))
}

fn is_argocd_object(document: &Document) -> bool {
    document.api_version().starts_with("argoproj.io/")
        && matches!(document.kind(), "Application" | "ApplicationSet" | "AppProject")
}

/// Deploys the applications of one task, and collects their outcomes.
struct AppDeployer<'a> {
    environment: ArgoEnvironment<'a>,
    /// The context, host, namespace and name of each app so far, which together locate its record. An app of apps often
    /// contains itself, and must not be deployed again.
    seen_apps: HashSet<[String; 4]>,
    outcome: Outcome,
}

impl AppDeployer<'_> {
    /// Deploys the documents' apps one after another, ordered by wave. All are translated before the first is deployed.
    fn deploy_all(&mut self, documents: Vec<Document>) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut apps = Vec::new();
            for document in &documents {
                let read = self.translate(document).await.map_err(|error| {
                    error.context(format!("in the {} `{}`", document.kind(), document.name())).at(&document.location)
                });
                apps.extend(read?);
            }
            apps.sort_by_key(|(wave, ..)| *wave);
            for (_, options, location) in apps {
                self.deploy_app(&options, location.as_ref()).await?;
            }
            Ok(())
        }
        .boxed()
    }

    /// Translates a document into its applications. Each has its waves (the document's, then its own), its options for
    /// `k8s_app`, and the document's location.
    async fn translate(&mut self, document: &Document) -> Result<Vec<((i64, i64), Args, Option<Location>)>> {
        let applications: Vec<Json> = match document.kind() {
            "ApplicationSet" => generators::generate_applications(&document.body, &self.environment).await?,
            "Application" => vec![document.body.clone()],
            _ => {
                self.environment
                    .context
                    .warn(format!("the limits of the AppProject `{}` are not enforced", document.name()));
                Vec::new()
            }
        };
        let mut apps = Vec::new();
        for application in applications {
            let options = Args::new(app::SPEC, &application::to_app_options(&application, &self.environment).await?)?;
            let name = options.required_text("name").to_owned();
            if self
                .seen_apps
                .insert(["context", "host", "namespace", "name"].map(|option| options.required_text(option).into()))
            {
                apps.push(((sync_wave(&document.body)?, sync_wave(&application)?), options, document.location.clone()));
            } else {
                self.environment
                    .context
                    .warn(format!("the application `{name}` is declared again, and only the first counts"));
            }
        }
        Ok(apps)
    }

    /// Deploys one app, and then the Argo CD objects in its source.
    async fn deploy_app(&mut self, options: &Args, location: Option<&Location>) -> Result<()> {
        let context = self.environment.context;
        let mut children = Vec::new();
        let mut filter = |documents: &mut Vec<Document>| {
            children.extend(documents.extract_if(.., |document| is_argocd_object(document)));
            !documents.is_empty()
        };
        let Outcome { changes, side_effects, apps, failure, .. } = deploy(options, context, &mut filter).await;
        self.outcome.changes.extend(changes);
        self.outcome.side_effects = self.outcome.side_effects.max(side_effects);
        self.outcome.apps.extend(apps);
        let Some(failure) = failure else { return self.deploy_all(children).await };
        let failure = failure.context(format!("in the application `{}`", options.required_text("name"))).at(location);
        // Check mode continues after a failure, so that it reports on every app.
        if !context.check_mode || failure.kind == ErrorKind::Interrupted {
            return Err(failure);
        }
        self.outcome.failure.get_or_insert(failure);
        Ok(())
    }
}
