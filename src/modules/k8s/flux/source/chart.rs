//! Builds the chart of a HelmRelease as Flux does: with its dependencies, its `valuesFiles` and Flux's version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use itertools::Itertools;
use serde_json::json;

use super::artifact::{Artifact, Files, confined, list_files};
use super::chart_files::{ChartFiles, find_root};
use super::declaration::Source;
use super::schema::{self, given, required};
use super::scratch::Scratch;
use super::{EXTERNAL_ARTIFACT, HELM_CHART, HELM_REPOSITORY, OCI_REPOSITORY, fetch_for, helm_repository};
use crate::cluster::helm::merge_values;
use crate::cluster::{Json, items, text};
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::{FluxObject, ObjectId};
use crate::modules::k8s::gitops::fields::{read_yaml, scalar_text};
use crate::text::parse_loose_version;
use crate::value::{Error, Result};

/// With `valuesFiles`, Flux puts the generation of its HelmChart into the version. No such object is stored here, so this
/// is the generation of a new one.
const GENERATION: &str = "1";
/// How deep `file://` dependencies are followed, which ends a cycle of them.
const MAX_DEPENDENCY_DEPTH: usize = 8;

/// A chart that has been fetched, under the version that Flux would give it.
pub(in crate::modules::k8s::flux) struct Chart {
    /// An archive, with the chart's dependencies and with its `valuesFiles` merged in.
    pub path: PathBuf,
    _scratch: Scratch,
}

impl Chart {
    fn pack(files: &ChartFiles) -> Result<Self> {
        let scratch = Scratch::new()?;
        Ok(Self { path: scratch.write(files.archive_name()?, &files.pack()?)?, _scratch: scratch })
    }
}

/// The chart that `chart` or `chartRef` of a HelmRelease names. A run fetches each only once.
pub(in crate::modules::k8s::flux) async fn chart(
    environment: &FluxEnvironment<'_>,
    release: &FluxObject,
) -> Result<Arc<Chart>> {
    let (template, reference) = (&release.spec()["chart"], &release.spec()["chartRef"]);
    if template.is_null() == reference.is_null() {
        return Err(Error::new("a HelmRelease needs either `chart` or `chartRef`"));
    } else if reference.is_null() {
        return build(environment, release, (&template["spec"], "spec.chart.spec"), &[]).await;
    }
    let id = release.reference(reference, "chartRef", "")?;
    if ![OCI_REPOSITORY, HELM_CHART, EXTERNAL_ARTIFACT].contains(&id.kind.as_str()) {
        let kinds = "an OCIRepository, a HelmChart or an ExternalArtifact";
        return Err(Error::new(format!("`chartRef` must name {kinds}, not a {}", id.kind)));
    }
    let artifact = fetch_for(environment, &id, &[]).await?;
    let key = json!(["artifact", artifact.identity(), id.kind, id.namespace]);
    let pack = async { Chart::pack(&read_artifact(environment, &artifact, &id).await?) };
    environment.sources.charts.get(&key, pack).await.map_err(|error| error.context(format!("in the {id}")))
}

/// The artifact of a HelmChart.
pub(super) async fn fetch(
    environment: &FluxEnvironment<'_>,
    source: &Source,
    chain: &[ObjectId],
) -> Result<Arc<Artifact>> {
    let chart = build(environment, &source.object, (source.spec(), "spec"), chain).await?;
    let unpack = async { Artifact::unpacked(&chart.path, ChartFiles::read_archive(&chart.path)?.metadata("version")?) };
    environment.sources.artifacts.get(&json!(["chart", chart.path.to_string_lossy()]), unpack).await
}

/// The chart that is the whole artifact of a `chartRef`. Flux puts the digest in the revision into its version.
async fn read_artifact(environment: &FluxEnvironment<'_>, artifact: &Artifact, id: &ObjectId) -> Result<ChartFiles> {
    if artifact.is_local && id.kind != EXTERNAL_ARTIFACT {
        return with_dependencies(environment, &artifact.files, find_root(&artifact.files)?, &id.namespace, 0).await;
    }
    let mut files = ChartFiles::read_packed(&artifact.files)?;
    let Some(hash) = artifact.short_hash() else { return Ok(files) };
    let (version, tag) = (files.version()?, artifact.revision.split_once('@').map_or("", |(tag, _)| tag));
    if parse_loose_version(&tag.replace('_', "+")).is_some_and(|tagged| tagged.cmp_precedence(&version).is_ne()) {
        return Err(Error::new(format!("the tag `{tag}` holds a chart with the version {version}")));
    }
    files.set_build_metadata(hash)?;
    Ok(files)
}

/// Builds a HelmChart's `spec`, which is at `field` of `owner`.
async fn build(
    environment: &FluxEnvironment<'_>,
    owner: &FluxObject,
    (spec, field): (&Json, &str),
    chain: &[ObjectId],
) -> Result<Arc<Chart>> {
    schema::CHART.check(spec, field)?;
    let name = required(&spec["chart"], &format!("{field}.chart"))?;
    let id = owner.reference(&spec["sourceRef"], "sourceRef", "")?;
    let values_files = ValuesFiles::of(spec);
    if id.kind == HELM_REPOSITORY {
        let source = Source::resolve(environment, &id)?;
        let found =
            helm_repository::fetch_chart(environment, &source, (name, text(&spec["version"])), &spec["verify"]).await?;
        let pack = async {
            let mut files = read_fetched(environment, &found, &id.namespace, 0).await?;
            let merged = values_files.merge(|path| files.0.contains_key(path).then(|| files.load(path)))?;
            finish(&mut files, merged, None)
        };
        let packed = environment.sources.charts.get(&json!([found.to_string_lossy(), spec]), pack).await;
        return packed.map_err(|error| error.context(format!("the chart `{name}`")));
    }
    if !spec["verify"].is_null() {
        return Err(Error::new(format!("`{field}.verify` needs a HelmRepository of the type `oci`")));
    }
    let artifact = fetch_for(environment, &id, chain).await?;
    let pack = async {
        let mut files =
            with_dependencies(environment, &artifact.files, confined(Path::new(name)), &id.namespace, 0).await?;
        let merged = values_files.merge(|path| artifact.files.get(path).map(|file| load_values(environment, file)))?;
        finish(&mut files, merged, artifact.short_hash().filter(|_| spec["reconcileStrategy"] == "Revision"))
    };
    let packed = environment.sources.charts.get(&json!([artifact.identity(), id.namespace, spec]), pack).await;
    packed.map_err(|error| error.context(format!("the chart `{name}` of the {id}")))
}

/// Gives the chart the values of its `valuesFiles`, and the version that tells of them and of the source's revision.
fn finish(files: &mut ChartFiles, values: Option<Json>, revision: Option<&str>) -> Result<Chart> {
    let build = revision.into_iter().chain(values.is_some().then_some(GENERATION)).join(".");
    if !build.is_empty() {
        files.set_build_metadata(&build)?;
    }
    if let Some(values) = values.filter(|values| *values != json!({})) {
        files.store("values.yaml", &values);
    }
    Chart::pack(files)
}

fn load_values(environment: &FluxEnvironment<'_>, file: &Path) -> Result<Json> {
    let source = environment.context.controller().read_source(file)?;
    let values = read_yaml(&source)?;
    if source.is_confidential {
        environment.context.secrets().add_all(&(&values).into());
    }
    Ok(values)
}

/// The files that take the place of a chart's `values.yaml`.
struct ValuesFiles {
    paths: Vec<PathBuf>,
    ignores_missing: bool,
}

impl ValuesFiles {
    fn of(spec: &Json) -> Self {
        let listed = given(&spec["valuesFile"]).into_iter().chain(items(&spec["valuesFiles"]).iter().map(text));
        let paths = listed.map(|path| confined(Path::new(path))).collect();
        Self { paths, ignores_missing: spec["ignoreMissingValuesFiles"] == true }
    }

    /// `load` returns `None` for a file that does not exist. The result is `None` if the chart keeps its own values.
    fn merge(&self, load: impl Fn(&Path) -> Option<Result<Json>>) -> Result<Option<Json>> {
        if self.paths.is_empty() || self.paths == [Path::new("values.yaml")] {
            return Ok(None);
        }
        let mut merged = json!({});
        for path in &self.paths {
            let invalid = |problem: &str| Error::new(format!("`{}` in `valuesFiles` {problem}", path.display()));
            match load(path).transpose()? {
                None if self.ignores_missing => {}
                None => return Err(invalid("does not exist")),
                Some(Json::Null) => {}
                Some(values) if !values["sops"]["mac"].is_null() => {
                    return Err(
                        invalid("is encrypted with SOPS").hint("put it in a Secret, and name that in `valuesFrom`")
                    );
                }
                Some(values @ Json::Object(_)) => merge_values(&mut merged, values),
                Some(_) => return Err(invalid("is not a mapping")),
            }
        }
        Ok(Some(merged))
    }
}

/// Reads what a HelmRepository gave.
async fn read_fetched(
    environment: &FluxEnvironment<'_>,
    path: &Path,
    namespace: &str,
    depth: usize,
) -> Result<ChartFiles> {
    if path.is_file() {
        return ChartFiles::read_archive(path);
    }
    with_dependencies(environment, &list_files(path)?, PathBuf::new(), namespace, depth).await
}

/// Reads the chart at `path` among `files`, and adds the dependencies that it lacks, in the versions of its lock file. A
/// dependency's repository is reached as the HelmRepository with that URL in `namespace` says.
fn with_dependencies<'a>(
    environment: &'a FluxEnvironment<'_>,
    files: &'a Files,
    path: PathBuf,
    namespace: &'a str,
    depth: usize,
) -> BoxFuture<'a, Result<ChartFiles>> {
    Box::pin(async move {
        let mut chart = ChartFiles::read(files, &path)?;
        let lists = ["Chart.lock", "requirements.lock", "requirements.yaml"];
        let list = chart.load(lists.into_iter().find(|name| chart.has(name)).unwrap_or("Chart.yaml"))?;
        let dependencies = items(&list["dependencies"]);
        let present = if dependencies.is_empty() { Vec::new() } else { chart.subcharts()? };
        for dependency in dependencies {
            let [name, version, url] = ["name", "version", "repository"].map(|field| scalar_text(&dependency[field]));
            if present.contains(&name) {
                continue;
            }
            let fetch = async {
                if depth == MAX_DEPENDENCY_DEPTH {
                    Err(Error::new("the dependencies do not end"))
                } else if let Some(relative) = url.strip_prefix("file://") {
                    with_dependencies(environment, files, confined(&path.join(relative)), namespace, depth + 1).await
                } else if url.contains("://") {
                    let source = Source::for_dependency(environment, &url, namespace)?;
                    let found =
                        helm_repository::fetch_chart(environment, &source, (&name, &version), &Json::Null).await?;
                    read_fetched(environment, &found, namespace, depth + 1).await
                } else {
                    Err(Error::new("it is not in `charts`, and its `repository` is not a URL"))
                }
            };
            let subchart = fetch.await.map_err(|error| error.context(format!("the dependency `{name}`")))?;
            chart.0.insert(Path::new("charts").join(subchart.archive_name()?), subchart.pack()?);
        }
        Ok(chart)
    })
}
