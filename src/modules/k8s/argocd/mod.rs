//! `argocd_app`: pushes Argo CD's Applications and ApplicationSets, each application as a `k8s_app`.

mod application;
mod fields;
mod generators;
mod template;
mod world;

use std::collections::HashSet;

use futures::FutureExt;
use futures::future::BoxFuture;

use self::world::World;
use super::app::{self, ALSO_PRUNE, APPS, WAITING, concluded, deploy, wave};
use super::login::LOGIN;
use super::manifests::{Document, documents_in};
use super::options::GROUPS;
use crate::cluster::Json;
use crate::contract::{Args, Context, FileUse, ModuleEntry, Outcome, Param, ParamKind, Spec, TargetAccess};
use crate::controller::try_files_under;
use crate::value::{Error, ErrorKind, Location, Result};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const OPTIONS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A file or folder of Applications and ApplicationSets. It is not templated.")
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
        "The kubeconfig's context that reaches it. Without one, `server` is dialled.",
    ),
    Param::new("labels", ParamKind::Map, "For the selectors of generators."),
    Param::new("annotations", ParamKind::Map, "For templates."),
];

const SPEC: &Spec = &Spec {
    names: &["argocd_app"],
    summary: "Deploy Argo CD Applications and ApplicationSets without Argo CD",
    params: &[OPTIONS, WAITING, LOGIN],
    returns: &[APPS],
    groups: GROUPS,
    filters_group_defaults: true,
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let src =
        context.scope.find_file("files", args.required_text("src")).map_err(|error| error.at(args.location("src")))?;
    let mut files = if src.is_dir() { try_files_under(&src, usize::MAX)? } else { vec![src.clone()] };
    files.retain(|file| *file == src || file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json"));
    let mut documents = Vec::new();
    for file in files {
        documents.extend(documents_in(&context.controller().read_source(&file)?)?);
    }
    let found = documents.len();
    documents.retain(is_argos);
    if !documents.iter().any(|it| it.kind() != "AppProject") {
        return Err(
            Error::new(format!("`{}` holds no Application or ApplicationSet", src.display())).at(args.location("src"))
        );
    } else if documents.len() < found {
        context.warn(format!("`{}` also holds objects that are not Argo CD's, which are not applied", src.display()));
    }
    let outcome = Outcome { access: TargetAccess::Write, ..Outcome::default() };
    let mut push = Push { world: World { args, context }, pushed: HashSet::new(), outcome };
    if let Err(failure) = push.all(documents).await {
        push.outcome.failure.get_or_insert(failure);
    }
    Ok(concluded(push.outcome))
}

fn is_argos(document: &Document) -> bool {
    document.api_version().starts_with("argoproj.io/")
        && matches!(document.kind(), "Application" | "ApplicationSet" | "AppProject")
}

struct Push<'a> {
    world: World<'a>,
    /// By what decides where the record is. An app of apps often holds itself.
    pushed: HashSet<[String; 4]>,
    outcome: Outcome,
}

impl Push<'_> {
    /// One app after another, by wave. All are read before the first is pushed.
    fn all(&mut self, documents: Vec<Document>) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut apps = Vec::new();
            for document in &documents {
                let read = self.read(document).await.map_err(|error| {
                    error.context(format!("in the {} `{}`", document.kind(), document.name())).at(&document.place)
                });
                apps.extend(read?);
            }
            apps.sort_by_key(|(wave, ..)| *wave);
            for (_, options, place) in apps {
                self.one(&options, place.as_ref()).await?;
            }
            Ok(())
        }
        .boxed()
    }

    /// The waves (the document's and its own), the options for `k8s_app` and the place of each application that the document comes to.
    async fn read(&mut self, document: &Document) -> Result<Vec<((i64, i64), Args, Option<Location>)>> {
        let applications: Vec<Json> = match document.kind() {
            "ApplicationSet" => generators::applications(&document.body, &self.world).await?,
            "Application" => vec![document.body.clone()],
            _ => {
                self.world.context.warn(format!("the limits of the AppProject `{}` are not enforced", document.name()));
                Vec::new()
            }
        };
        let mut apps = Vec::new();
        for application in applications {
            let options = Args::new(app::SPEC, &application::options(&application, &self.world).await?)?;
            let name = options.required_text("name").to_owned();
            if self.pushed.insert(["context", "host", "namespace", "name"].map(|it| options.required_text(it).into())) {
                apps.push(((wave(&document.body)?, wave(&application)?), options, document.place.clone()));
            } else {
                self.world
                    .context
                    .warn(format!("the application `{name}` is declared again, and only the first counts"));
            }
        }
        Ok(apps)
    }

    async fn one(&mut self, options: &Args, place: Option<&Location>) -> Result<()> {
        let (context, mut children) = (self.world.context, Vec::new());
        let mut sieve = |documents: &mut Vec<Document>| {
            children.extend(documents.extract_if(.., |it| is_argos(it)));
            !documents.is_empty()
        };
        let Outcome { changes, fingerprints, apps, failure, .. } = deploy(options, context, &mut sieve).await;
        self.outcome.changes.extend(changes);
        self.outcome.fingerprints.extend(fingerprints);
        self.outcome.apps.extend(apps);
        let Some(failure) = failure else { return self.all(children).await };
        let failure = failure.context(format!("in the application `{}`", options.required_text("name"))).at(place);
        // A check goes on, so that it tells of every app.
        if !context.check_mode || failure.kind == ErrorKind::Interrupted {
            return Err(failure);
        }
        self.outcome.failure.get_or_insert(failure);
        Ok(())
    }
}
