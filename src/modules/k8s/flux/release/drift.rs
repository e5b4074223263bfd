//! `driftDetection`: finds the objects that differ from a release's manifest, and plans their correction. As in Flux,
//! that writes to the objects themselves and makes no revision.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use json_patch::jsonptr::PointerBuf;
use regex::Regex;
use serde_json::json;

use super::post_render::SELECTOR_FIELDS;
use super::section::Section;
use crate::cluster::{ClusterReader, Json, LabelSelector, ObjectAddress, ObjectWrite, WriteAction, fold_string_data};
use crate::modules::k8s::helm::{MAX_CONCURRENT_CHECKS, Release, correction_write, locate_objects};
use crate::modules::k8s::planned_write::PlannedWrite;
use crate::value::{Error, Result};

/// The label or annotation that exempts an object.
const SWITCH: &str = "helm.toolkit.fluxcd.io/driftDetection";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DriftMode {
    Disabled,
    Warn,
    Enabled,
}

pub(super) struct DriftDetection {
    pub mode: DriftMode,
    rules: Vec<IgnoreRule>,
}

struct IgnoreRule {
    paths: Vec<PointerBuf>,
    /// For the group, the version, the kind, the namespace and the name.
    patterns: Vec<Option<Regex>>,
    labels: LabelSelector,
    annotations: LabelSelector,
}

/// An object that has drifted, by its manifest.
pub(super) struct Drift {
    pub manifest: Json,
    pub correction: PlannedWrite,
}

impl DriftDetection {
    pub(super) fn parse(spec: &Section) -> Result<Self> {
        let section = spec.section("driftDetection", &["ignore", "mode"])?;
        let mode = match section.choice("mode", &["disabled", "warn", "enabled"])? {
            "disabled" => DriftMode::Disabled,
            "warn" => DriftMode::Warn,
            _ => DriftMode::Enabled,
        };
        let rules =
            section.sections("ignore", &["paths", "target"])?.iter().map(IgnoreRule::parse).collect::<Result<_>>()?;
        Ok(Self { mode, rules })
    }

    /// `manager` is the field manager of an object that is created again.
    pub(super) async fn find(&self, cluster: &ClusterReader, stored: &Release, manager: &str) -> Result<Vec<Drift>> {
        let (listed, release) = stored;
        let marks = json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": listed.name, "meta.helm.sh/release-namespace": listed.namespace},
        }});
        let mut checks = Vec::new();
        for (address, manifest) in locate_objects(cluster, release.objects()?, &listed.namespace).await? {
            let mut wanted = manifest.clone();
            json_patch::merge(&mut wanted, &marks);
            let check = async move {
                let correction = self.plan_correction(cluster, &address, wanted, manager).await?;
                Ok::<_, Error>(correction.map(|correction| Drift { manifest, correction }))
            };
            checks.push(check.boxed());
        }
        let found: Vec<_> = stream::iter(checks).buffered(MAX_CONCURRENT_CHECKS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn plan_correction(
        &self,
        cluster: &ClusterReader,
        address: &ObjectAddress,
        mut wanted: Json,
        manager: &str,
    ) -> Result<Option<PlannedWrite>> {
        let rules = self.rules.iter().filter(|rule| rule.selects(address, &wanted));
        let ignored: Vec<_> = rules.flat_map(|rule| rule.paths.clone()).collect();
        if is_exempt(&wanted) || ignored.iter().any(|path| path.is_root()) {
            return Ok(None);
        }
        let live = cluster.get(address).await?;
        // A finished Job may have been cleaned up, which is no reason to run it again.
        if live.as_ref().map_or(address.resource.is("batch", "Job"), is_exempt) {
            return Ok(None);
        }
        if address.resource.is_secret() {
            fold_string_data(&mut wanted);
        }
        let propose = |live: Option<Json>| {
            let write = match &live {
                Some(live) => {
                    let mut manifest = wanted.clone();
                    for path in &ignored {
                        leave_alone(&mut manifest, live, path);
                    }
                    let write = correction_write(address, &manifest, live);
                    write.unwrap_or_else(|| ObjectWrite::new(address, WriteAction::merge_patch(json!({}))))
                }
                None => {
                    let action = WriteAction::Apply { object: wanted.clone(), manager: manager.into(), force: true };
                    ObjectWrite::new(address, action)
                }
            };
            Ok(PlannedWrite::new(write, live))
        };
        let (mut planned, _) = PlannedWrite::with_dry_run(cluster, live, propose, PlannedWrite::needs_dry_run).await?;
        planned.hints.ignored = ignored;
        Ok(planned.is_change().then_some(planned))
    }
}

fn is_exempt(object: &Json) -> bool {
    ["labels", "annotations"].iter().any(|part| object["metadata"][part][SWITCH] == "disabled")
}

/// Changes a manifest so that, as a patch, it leaves the field at `path` as it is. A patch may replace a whole list, so
/// within a list the field gets its live value.
fn leave_alone(manifest: &mut Json, live: &Json, path: &PointerBuf) {
    let mut parents = std::iter::successors(path.parent(), |parent| parent.parent());
    let list = parents.find(|parent| parent.resolve(&*manifest).is_ok_and(Json::is_array));
    // An item that only the cluster has is no field of one of the manifest's items, unless it is the ignored one itself.
    let has_place = list.is_some_and(|list| {
        let item = path.get(..=list.count());
        item.is_some_and(|item| item.count() == path.count() || item.resolve(&*manifest).is_ok())
    });
    match path.resolve(live) {
        Ok(value) if has_place => drop(path.assign(manifest, value.clone())),
        _ => drop(path.delete(manifest)),
    }
}

impl IgnoreRule {
    fn parse(rule: &Section) -> Result<Self> {
        let pointer = |path: &Json| PointerBuf::parse(path.as_str()?).ok();
        let paths =
            rule.list("paths")?.iter().map(pointer).collect::<Option<Vec<_>>>().filter(|paths| !paths.is_empty());
        let paths = paths.ok_or_else(|| rule.invalid("paths", "a list of JSON pointers, such as `/spec/replicas`"))?;
        let target = rule.section("target", SELECTOR_FIELDS)?;
        let pattern = |field: &str| {
            let compile = |given| Regex::new(&format!("^(?:{given})$"));
            target.text(field)?.map(compile).transpose().map_err(|_| target.invalid(field, "a regular expression"))
        };
        let selector = |field: &str| {
            let given = target.text(field)?.unwrap_or_default().to_owned();
            LabelSelector::parse(&[given]).map_err(|error| error.context(format!("`{}`", target.path_of(field))))
        };
        Ok(Self {
            paths,
            patterns: ["group", "version", "kind", "namespace", "name"]
                .into_iter()
                .map(pattern)
                .collect::<Result<_>>()?,
            labels: selector("labelSelector")?,
            annotations: selector("annotationSelector")?,
        })
    }

    fn selects(&self, ObjectAddress { resource, namespace, name }: &ObjectAddress, manifest: &Json) -> bool {
        let version = resource.api_version.rsplit('/').next().unwrap_or_default();
        let parts = [resource.group(), version, &resource.kind, namespace.as_deref().unwrap_or_default(), name];
        self.patterns
            .iter()
            .zip(parts)
            .all(|(pattern, part)| pattern.as_ref().is_none_or(|pattern| pattern.is_match(part)))
            && self.labels.matches(manifest)
            && self.annotations.matches(&json!({"metadata": {"labels": manifest["metadata"]["annotations"]}}))
    }
}
