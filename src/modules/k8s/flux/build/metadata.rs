//! The labels and annotations that Flux gives to each object of a Kustomization.

use std::collections::BTreeMap;

use super::spec::Field;
use crate::modules::k8s::flux::object::FluxObject;
use crate::modules::k8s::manifests::Document;
use crate::value::Result;

pub(super) struct CommonMetadata<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    annotations: BTreeMap<&'a str, &'a str>,
}

impl<'a> CommonMetadata<'a> {
    pub(super) fn parse(kustomization: &'a FluxObject) -> Result<Self> {
        let given = Field::spec_of(kustomization).get("commonMetadata").with_only(&["labels", "annotations"])?;
        let mut labels = BTreeMap::from([
            ("kustomize.toolkit.fluxcd.io/name", kustomization.id.name.as_str()),
            ("kustomize.toolkit.fluxcd.io/namespace", kustomization.id.namespace.as_str()),
        ]);
        labels.extend(given.get("labels").texts_by_name()?);
        Ok(Self { labels, annotations: given.get("annotations").texts_by_name()? })
    }

    pub(super) fn add_to(&self, document: &mut Document) {
        for (field, added) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !added.is_empty() {
                json_patch::merge(&mut document.body, &serde_json::json!({"metadata": {field: added}}));
            }
        }
    }
}
