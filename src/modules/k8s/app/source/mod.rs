//! Renders an app's sources into manifests.

mod chart;
mod chart_content;
mod cluster_view;
mod directory;
mod git;
mod helm_template;
mod jsonnet;
mod kustomization_edit;
pub(in crate::modules::k8s) mod kustomization_files;
pub(in crate::modules::k8s) mod kustomize;
pub(in crate::modules::k8s) mod program;
mod values_files;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

pub(in crate::modules::k8s) use self::cluster_view::Capabilities;
pub(in crate::modules::k8s) use self::git::{WorkTree, checkout, hide_url_credentials, local_revision};
use self::helm_template::RenderedChart;
use self::kustomize::BuiltKustomization;
pub(in crate::modules::k8s) use self::program::{create_scratch_directory, run_program, temporary_file_error};
use crate::cluster::{ClusterReader, Json};
use crate::contract::{Args, Context, Param, ParamKind};
use crate::modules::k8s::decryption::Decryptor;
use crate::modules::k8s::manifests::Document;
use crate::value::{Error, Result, Value};

const TEXTS: ParamKind = ParamKind::List(&ParamKind::Text);

/// The options that have a meaning for only some types of source, with those types.
const OPTIONS_OF_TYPES: &[(&[&str], &[&str])] = &[
    (
        &["helm"],
        &[
            "release_name",
            "release_namespace",
            "values",
            "values_files",
            "skip_missing_values_files",
            "set",
            "set_string",
            "skip_crds",
            "skip_schema_validation",
            "skip_lookups",
            "repo_username",
            "repo_password",
            "pass_credentials",
            "plain_http",
        ],
    ),
    (&["helm", "kustomize"], &["kube_version", "api_versions"]),
    (&["kustomize"], &["images", "kustomization", "build_options"]),
    (
        &["directory"],
        &["recurse", "include", "exclude", "jsonnet_libs", "ext_vars", "ext_code", "tla_vars", "tla_code"],
    ),
];

pub(super) const OPTIONS: &[Param] = &[
    Param::new("path", ParamKind::Text, "A directory or file of the project, or with `repo`, of that repository."),
    Param::new("repo", ParamKind::Text, "The URL of a Git repository, or with `chart`, of a chart repository.")
        .aliases(&["repo_url", "chart_repo_url"]),
    Param::new("chart", ParamKind::Text, "A chart's name in `repo`, `repository/name`, or its `oci://` reference."),
    Param::new("revision", ParamKind::Text, "A branch, tag or commit; for a chart, its version or a range of them.")
        .aliases(&["version", "chart_version"]),
    Param::new(
        "type",
        ParamKind::Choice(&["helm", "kustomize", "directory"]),
        "Overrides the type detected from its files.",
    ),
    Param::new("release_name", ParamKind::Text, "Helm: the release's name, in place of the app's."),
    Param::new("release_namespace", ParamKind::Text, "Helm: `Release.Namespace`, in place of the app's namespace."),
    Param::new("values", ParamKind::Map, "Helm: values, which override those in the files."),
    Param::new("values_files", TEXTS, "Helm: files of values, or globs, looked for in the chart's directory first."),
    Param::new("skip_missing_values_files", ParamKind::Bool, "Helm: skip the `values_files` that do not exist."),
    Param::new("set", TEXTS, "Helm: `path=value`, as for `--set`."),
    Param::new("set_string", TEXTS, "Helm: `path=value`, as for `--set-string`."),
    Param::new("skip_crds", ParamKind::Bool, "Helm: leave the chart's `crds` directory out."),
    Param::new("skip_schema_validation", ParamKind::Bool, "Helm: do not check the values against the chart's schema."),
    Param::new("skip_lookups", ParamKind::Bool, "Helm: let `lookup` find nothing."),
    Param::new("repo_username", ParamKind::Text, "Helm: the user at the chart's repository or registry."),
    Param::new("repo_password", ParamKind::Text, "Helm: that user's password.").secret(),
    Param::new("pass_credentials", ParamKind::Bool, "Helm: send them to every host that the repository's index names."),
    Param::new("plain_http", ParamKind::Bool, "Helm: reach the chart's registry without TLS."),
    Param::new("kube_version", ParamKind::Text, "Helm, Kustomize: the Kubernetes version that charts see."),
    Param::new("api_versions", TEXTS, "Helm, Kustomize: the APIs that charts see, such as `example.com/v1/Thing`."),
    Param::new("images", TEXTS, "Kustomize: `name:tag`, `name@digest` or `name=other:tag`. A `*` keeps that part."),
    Param::new(
        "kustomization",
        ParamKind::Map,
        "Kustomize: the fields of a kustomization that replace or add to the source's.",
    ),
    Param::new("build_options", TEXTS, "Kustomize: flags for `kustomize build`, such as `--load-restrictor=...`."),
    Param::new("recurse", ParamKind::Bool, "Directory: read subdirectories too, which is the default."),
    Param::new("include", TEXTS, "Directory: only the files whose paths match one of these patterns."),
    Param::new("exclude", TEXTS, "Directory: not the files whose paths match one of these."),
    Param::new("jsonnet_libs", TEXTS, "Jsonnet: directories in which imports are looked for."),
    Param::new("ext_vars", ParamKind::Map, "Jsonnet: the values of `std.extVar`."),
    Param::new("ext_code", ParamKind::Map, "Jsonnet: the same, each written in Jsonnet."),
    Param::new("tla_vars", ParamKind::Map, "Jsonnet: the arguments for a file that is a function."),
    Param::new("tla_code", ParamKind::Map, "Jsonnet: the same, each written in Jsonnet."),
];

/// The manifests that one or more sources render to.
#[derive(Clone, Default)]
pub(super) struct RenderedSource {
    pub documents: Vec<Document>,
    /// The commit or the chart version of each source, separated by commas.
    pub revision: String,
    pub charts: Vec<Arc<RenderedChart>>,
    /// The Helm release names of the charts.
    pub releases: Vec<String>,
    /// The kustomizations that render charts.
    kustomizations: Vec<Arc<BuiltKustomization>>,
}

/// The situation in which a source's charts are rendered once more.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rendering {
    /// That of the first rendering, so that only random values differ.
    Repeated,
    /// That of the app's installation: `Release.IsInstall` is true, and `lookup` does not find the app's own objects.
    AsInstalled,
}

impl RenderedSource {
    /// All that the charts rendered, including the objects that a later source overrides.
    pub(super) fn chart_documents(&self) -> impl Iterator<Item = &Document> {
        let charts = self.charts.iter().flat_map(|chart| &chart.documents);
        charts.chain(self.kustomizations.iter().flat_map(|built| &built.documents))
    }

    /// Renders the counterpart of [`Self::chart_documents`].
    pub(super) async fn render_charts(&self, rendering: Rendering) -> Result<Vec<Document>> {
        let charts = self.charts.iter().map(|chart| chart.render_again(rendering)).collect_vec();
        let builds = self.kustomizations.iter().map(|built| built.build()).collect_vec();
        let (charts, builds) = tokio::try_join!(try_join_all(charts), try_join_all(builds))?;
        Ok(charts.into_iter().chain(builds).flatten().collect())
    }

    /// Whether a chart can tell this run from the app's installation.
    pub(super) fn may_differ_from_installation(&self) -> bool {
        self.charts.iter().any(|chart| chart.may_differ_from_installation())
    }

    /// What a saved plan binds in place of the charts' random values: the charts and their values.
    pub(super) async fn describe_charts(&self) -> Result<Json> {
        let described = self.charts.iter().map(|chart| chart.describe()).collect_vec();
        let mut described = try_join_all(described).await?;
        Ok(if described.len() == 1 { described.remove(0) } else { described.into() })
    }

    pub(super) fn with_documents(&self, documents: Vec<Document>) -> Self {
        Self {
            documents,
            revision: self.revision.clone(),
            charts: self.charts.clone(),
            releases: self.releases.clone(),
            kustomizations: self.kustomizations.clone(),
        }
    }
}

/// Renders one source of an app.
struct SourceRenderer<'a> {
    /// The options of the whole app.
    app: &'a Args,
    /// The options of this source.
    options: &'a Args,
    context: &'a Context,
    decryptor: Decryptor,
    cluster: &'a ClusterReader,
    is_upgrade: bool,
    /// The root of the checkout, if the source is in a repository that was fetched.
    root: Option<PathBuf>,
}

/// `is_upgrade` is what a chart sees as `Release.IsUpgrade`.
pub(super) async fn render(
    args: &Args,
    context: &Context,
    cluster: &ClusterReader,
    is_upgrade: bool,
) -> Result<RenderedSource> {
    let listed = args.list("sources").iter().filter_map(Value::as_map).cloned().map(Args::unchecked).collect_vec();
    if let Some(stray) = OPTIONS.iter().find(|param| !listed.is_empty() && args.get(param.name).is_some()) {
        return Err(Error::new(format!("`{}` goes in an entry of `sources`", stray.name)).at(args.location(stray.name)));
    }
    let (mut all, mut revisions) = (RenderedSource::default(), Vec::new());
    let namespace = args.required_text("namespace");
    for options in if listed.is_empty() { std::slice::from_ref(args) } else { &listed } {
        let decryptor = Decryptor::new(context);
        let renderer = SourceRenderer { app: args, options, context, decryptor, cluster, is_upgrade, root: None };
        let rendered = renderer.render().await?;
        let overriding: HashSet<_> = rendered.documents.iter().map(|document| document.identity(namespace)).collect();
        all.documents.retain(|earlier| !overriding.contains(&earlier.identity(namespace)));
        all.documents.extend(rendered.documents);
        all.charts.extend(rendered.charts);
        all.releases.extend(rendered.releases);
        all.kustomizations.extend(rendered.kustomizations);
        revisions.push(rendered.revision);
    }
    Ok(RenderedSource { revision: revisions.iter().unique().join(", "), ..all })
}

impl SourceRenderer<'_> {
    async fn render(mut self) -> Result<RenderedSource> {
        let option = |name| self.options.non_empty_text(name);
        if let Some(chart) = option("chart") {
            self.reject_options_of_other_types("helm")?;
            return self.render_remote_chart(chart).await;
        }
        let (path, revision) = match (option("repo"), option("path"), option("revision")) {
            (Some(url), path, revision) => {
                let checkout = checkout(url, revision.unwrap_or("HEAD"), self.context).await?;
                self.root = Some(checkout.directory.clone());
                (checkout.find(path.unwrap_or("."))?, checkout.commit.clone())
            }
            (None, Some(path), None) => {
                let found = ["files", "templates"].map(|directory| self.context.scope.find_file(directory, path));
                let [found, among_templates] = found;
                let path =
                    found.or_else(|error| among_templates.map_err(|_| error.at(self.options.location("path"))))?;
                (path.clone(), local_revision(&path, self.context).await)
            }
            (None, Some(_), Some(_)) => return Err(Error::new("`revision` needs `repo` or `chart`")),
            (None, None, _) => return Err(Error::new("a source needs `path`, `repo` or `chart`")),
        };
        let kind = option("type").unwrap_or_else(|| detect_type(&path));
        self.reject_options_of_other_types(kind)?;
        let rendered = match kind {
            "helm" => self.render_local_chart(&path).await?,
            "kustomize" => self.render_kustomization(&path).await?,
            _ => {
                let documents = tokio::task::block_in_place(|| self.render_directory(&path))?;
                RenderedSource { documents, ..RenderedSource::default() }
            }
        };
        Ok(RenderedSource { revision, ..rendered })
    }

    fn reject_options_of_other_types(&self, kind: &str) -> Result<()> {
        let of_others = OPTIONS_OF_TYPES.iter().filter(|(types, _)| !types.contains(&kind));
        let stray = of_others.flat_map(|(_, names)| *names).find(|name| self.options.get(name).is_some());
        stray.map_or(Ok(()), |name| {
            Err(Error::new(format!("`{name}` has no meaning for a source of the type `{kind}`"))
                .at(self.options.location(name)))
        })
    }

    /// Finds a file or directory that an option names: in `source`, or else at the root of the checkout, or else in the
    /// project.
    fn find_file(&self, name: &str, source: Option<&Path>) -> Result<PathBuf> {
        let mut candidates = source.into_iter().chain(self.root.as_deref()).map(|directory| directory.join(name));
        candidates.find(|path| path.exists()).map_or_else(|| self.context.scope.find_file("files", name), Ok)
    }
}

/// A directory with both a chart and a kustomization is a chart. For Argo CD it is not, so `argocd_app` gives the type.
fn detect_type(path: &Path) -> &'static str {
    if path.join("Chart.yaml").is_file() || path.extension().is_some_and(|extension| extension == "tgz") {
        "helm"
    } else if kustomization_files::find_kustomization(path).is_some() {
        "kustomize"
    } else {
        "directory"
    }
}
