//! Finds the Kustomization that stands for `src`.
//!
//! `flux bootstrap` leaves one in a cluster's directory that applies that very directory. For any other `src`, one is
//! made up with the same settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::components::ObjectRole;
use super::environment::{Declared, FluxEnvironment};
use super::object::{FluxObject, KUSTOMIZATION};
use super::source::{self, Artifact};
use crate::cluster::text;
use crate::contract::{Args, Context};
use crate::controller::try_files_under;
use crate::modules::k8s::manifests::parse_documents;
use crate::value::{Error, Result};

const USUAL_NAMESPACE: &str = "flux-system";

pub(super) struct Root {
    pub kustomization: Arc<FluxObject>,
    /// Set if the Kustomization is made up, and so has no source.
    pub artifact: Option<Arc<Artifact>>,
    /// The sources as the files of `src` have them, from which the first build starts.
    pub sources: Declared,
}

impl Root {
    /// Also returns the task's options, to whose `repos` the checkout that holds `src` may have been added.
    pub(super) async fn find(args: &Args, context: &Context) -> Result<(Args, Self)> {
        let src = context.scope.find_file("files", args.required_text("src"));
        let src = src.map_err(|error| error.at(args.location("src")))?;
        let src = src.canonicalize().unwrap_or(src);
        let (mut kustomizations, mut sources, mut namespaces) = (Vec::new(), Declared::new(), Vec::new());
        for (role, object) in read_flux_objects(&src, args, context)? {
            namespaces.push(object.id.namespace.clone());
            match role {
                ObjectRole::Source => drop(sources.insert(object.id.clone(), Arc::new(object))),
                _ if object.id.kind == KUSTOMIZATION && src.is_dir() => kustomizations.push(Arc::new(object)),
                _ => {}
            }
        }
        let environment = FluxEnvironment::open(args, context).await?.with_declared(sources.clone());
        kustomizations.sort_by_key(|kustomization| !is_bootstrap_name(args, &kustomization.id.name));
        for kustomization in kustomizations {
            if let Some(args) = own_options(&environment, &kustomization, &src).await {
                return Ok((args, Self { kustomization, artifact: None, sources }));
            }
        }
        // A repository that does not use Flux's namespace does not get it for the sake of one record.
        let own = args.required_text("namespace");
        let is_used = own != USUAL_NAMESPACE || namespaces.iter().any(|namespace| namespace == own);
        let namespace = namespaces.iter().min().filter(|_| !is_used).map_or(own, String::as_str);
        let artifact = Artifact::local(&environment, checkout_of(&src, context)).await?;
        let path = src.strip_prefix(&artifact.directory).unwrap_or(&src).to_string_lossy();
        let name = record_name(args.text("owner").unwrap_or(&path));
        let body = json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": KUSTOMIZATION,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"path": path, "prune": true},
        });
        let kustomization = Arc::new(FluxObject::new(body, args.location("src").cloned(), namespace));
        Ok((args.clone(), Self { kustomization, artifact: Some(artifact), sources }))
    }
}

/// Flux's objects as the files have them. A file that cannot be read is left for the build to report, if it needs it.
fn read_flux_objects(src: &Path, args: &Args, context: &Context) -> Result<Vec<(ObjectRole, FluxObject)>> {
    let is_yaml = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
    let files = if src.is_dir() { try_files_under(src, usize::MAX)? } else { vec![src.into()] };
    let texts = files.iter().filter(|file| *file == src || is_yaml(file));
    let texts = texts.filter_map(|file| context.controller().read_source(file).ok());
    let documents =
        texts.filter(|source| source.text.contains("fluxcd")).filter_map(|source| parse_documents(&source).ok());
    let objects = documents.flatten().filter_map(|document| {
        let role = ObjectRole::of(&document);
        matches!(role, ObjectRole::Node | ObjectRole::Source)
            .then(|| (role, FluxObject::new(document.body, document.location, args.required_text("namespace"))))
    });
    Ok(objects.collect())
}

/// `flux bootstrap` names its Kustomization after Flux's namespace.
pub(super) fn is_bootstrap_name(args: &Args, name: &str) -> bool {
    [USUAL_NAMESPACE, args.required_text("namespace")].contains(&name)
}

/// If the Kustomization's path is `src`, returns the options under which its source is the checkout that holds `src`.
async fn own_options(environment: &FluxEnvironment<'_>, kustomization: &FluxObject, src: &Path) -> Option<Args> {
    let args = environment.args;
    let source = kustomization.reference(&kustomization.spec()["sourceRef"], "sourceRef", "").ok()?;
    let path = text(&kustomization.spec()["path"]).split('/').filter(|part| !["", "."].contains(part)).collect_vec();
    let checkout = src.ancestors().nth(path.len()).filter(|checkout| checkout.join(path.join("/")) == src)?;
    if !is_bootstrap_name(args, &kustomization.id.name) {
        let artifact = source::fetch(environment, &source).await.ok()?;
        return (artifact.directory == checkout).then(|| args.clone());
    }
    // A source that is pinned asks for that revision, whatever is checked out.
    let reference = environment.declared.get(&source).map(|source| &source.spec()["ref"]);
    let is_pinned = reference.is_some_and(|given| ["tag", "semver", "commit"].iter().any(|key| !given[key].is_null()));
    let mut repos = args.map("repos").cloned().unwrap_or_default();
    if source.kind == "GitRepository" && !is_pinned && !source::is_local(environment, &source) {
        let key = format!("{}/{}", source.namespace, source.name);
        repos.insert(key, checkout.display().to_string());
    }
    Some(args.clone().with("repos", repos.into()))
}

/// The directory within which `src` may refer to other files: its Git working tree, or else the project.
fn checkout_of(src: &Path, context: &Context) -> PathBuf {
    let project = context.controller().working_directory.canonicalize().ok();
    let mut directories = src.ancestors().filter(|directory| directory.is_dir());
    let work_tree = directories.clone().find(|directory| directory.join(".git").exists());
    let found = work_tree.or(project.as_deref().filter(|project| src.starts_with(project)));
    found.or_else(|| directories.next()).unwrap_or(src).into()
}

/// A name that is valid for an app and for a label, and that no Kustomization is likely to have.
fn record_name(path: &str) -> String {
    const MAX_LENGTH: usize = 48;
    let lowered = path.to_lowercase();
    let joined =
        lowered.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("-");
    let end = joined[joined.len().saturating_sub(MAX_LENGTH)..].trim_start_matches('-');
    if end.is_empty() { "src".into() } else { format!("{end}.src") }
}

/// Fails unless `src` gives something of Flux's to push.
pub(super) fn require_flux_objects(args: &Args, has_any: bool) -> Result<()> {
    let src = args.required_text("src");
    let none = || Error::new(format!("`{src}` holds no Kustomization and no HelmRelease")).at(args.location("src"));
    has_any.then_some(()).ok_or_else(none)
}
