//! Turns `postRenderers`, `commonMetadata` and the labels that Flux gives every object into kustomizations.

use serde_json::json;

use super::section::Section;
use crate::cluster::Json;
use crate::modules::k8s::flux::object::ObjectId;
use crate::value::Result;

/// The fields by which a patch or a rule selects objects.
pub(super) const SELECTOR_FIELDS: &[&str] =
    &["annotationSelector", "group", "kind", "labelSelector", "name", "namespace", "version"];

pub(super) struct PostRendering {
    /// Each is built from what the one before it has built.
    pub kustomizations: Vec<Json>,
    /// Whether the hooks are passed through them too.
    pub strategy: &'static str,
    /// The labels that name the HelmRelease.
    pub origin: Json,
}

impl PostRendering {
    pub(super) fn parse(spec: &Section, id: &ObjectId) -> Result<Self> {
        let renderers = spec.sections("postRenderers", &["kustomize"])?;
        let mut kustomizations = renderers.iter().map(parse_kustomize).collect::<Result<Vec<_>>>()?;
        let origin = json!({"helm.toolkit.fluxcd.io/name": id.name, "helm.toolkit.fluxcd.io/namespace": id.namespace});
        let common = spec.section("commonMetadata", &["annotations", "labels"])?;
        let mut transformers = Vec::new();
        for (kind, field) in [("LabelTransformer", "labels"), ("AnnotationsTransformer", "annotations")] {
            let mut pairs = common.mapping(field)?;
            if !pairs.values().all(Json::is_string) {
                return Err(common.invalid(field, "a mapping of texts").hint("put numbers and booleans in quotes"));
            }
            pairs.extend(origin.as_object().filter(|_| field == "labels").cloned().unwrap_or_default());
            // Unlike the fields of a kustomization, these leave selectors and the templates of pods alone.
            let transformer = json!({
                "apiVersion": "builtin", "kind": kind, "metadata": {"name": field}, field: pairs,
                "fieldSpecs": [{"path": format!("metadata/{field}"), "create": true}],
            });
            transformers.extend((!pairs.is_empty()).then(|| transformer.to_string()));
        }
        // Kustomize runs the transformers after the patches, so they need no build of their own.
        let mut last = kustomizations.pop().unwrap_or_default();
        last["transformers"] = transformers.into();
        kustomizations.push(last);
        let strategy = spec.choice("postRenderStrategy", &["nohooks", "combined", "separate"])?;
        Ok(Self { kustomizations, strategy, origin })
    }
}

/// The beta versions also have the two older forms of a patch.
fn parse_kustomize(renderer: &Section) -> Result<Json> {
    let given = renderer.section("kustomize", &["images", "patches", "patchesJson6902", "patchesStrategicMerge"])?;
    let merges = given.list("patchesStrategicMerge")?.iter();
    let mut patches: Vec<_> = merges.map(|patch| json!({"patch": patch.to_string()})).collect();
    for patch in given.sections("patches", &["patch", "target"])? {
        patches.push(with_target(&patch, patch.required_text("patch")?)?);
    }
    for patch in given.sections("patchesJson6902", &["patch", "target"])? {
        patches.push(with_target(&patch, &json!(patch.list("patch")?).to_string())?);
    }
    let image_fields = ["digest", "name", "newName", "newTag"];
    for image in given.sections("images", &image_fields)? {
        image.required_text("name")?;
        image_fields.iter().try_for_each(|field| image.text(field).map(drop))?;
    }
    Ok(json!({"patches": patches, "images": given.list("images")?}))
}

fn with_target(patch: &Section, content: &str) -> Result<Json> {
    Ok(json!({"patch": content, "target": patch.section("target", SELECTOR_FIELDS)?.json}))
}
