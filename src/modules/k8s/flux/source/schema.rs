//! The fields that Flux's sources may have. Any other is refused by name.

use itertools::Itertools;

use self::Shape::{Choice, Fields, Flag, List, Text, Unread};
use super::{BUCKET, EXTERNAL_ARTIFACT, GIT_REPOSITORY, HELM_CHART, HELM_REPOSITORY, OCI_REPOSITORY};
use crate::cluster::Json;
use crate::modules::k8s::gitops::fields::{reject_unknown_fields, scalar_text};
use crate::value::{Error, Result};

pub(super) enum Shape {
    Text,
    Flag,
    Choice(&'static [&'static str]),
    List(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
    /// A field that concerns only a controller, and has no effect on what is deployed.
    Unread,
}

const NAMED: Shape = Fields(&[("name", Text)]);
const CLOUDS: Shape = Choice(&["generic", "aws", "azure", "gcp"]);
const COSIGN: Shape = Fields(&[
    ("provider", Choice(&["cosign", "notation"])),
    ("secretRef", NAMED),
    ("matchOIDCIdentity", List(&Fields(&[("issuer", Text), ("subject", Text)]))),
]);

pub(super) const GIT: Shape = Fields(&[
    ("url", Text),
    ("ref", Fields(&[("branch", Text), ("tag", Text), ("semver", Text), ("name", Text), ("commit", Text)])),
    ("secretRef", NAMED),
    ("provider", Choice(&["generic", "aws", "azure", "github"])),
    ("serviceAccountName", Text),
    ("proxySecretRef", NAMED),
    ("verify", Fields(&[("mode", Choice(&["head", "HEAD", "Tag", "TagAndHEAD"])), ("secretRef", NAMED)])),
    ("ignore", Text),
    ("include", List(&Fields(&[("repository", NAMED), ("fromPath", Text), ("toPath", Text)]))),
    ("recurseSubmodules", Flag),
    ("sparseCheckout", List(&Text)),
    ("suspend", Flag),
    ("timeout", Text),
    ("interval", Unread),
    ("gitImplementation", Unread),
    ("accessFrom", Unread),
]);

pub(super) const OCI: Shape = Fields(&[
    ("url", Text),
    ("ref", Fields(&[("tag", Text), ("semver", Text), ("semverFilter", Text), ("digest", Text)])),
    ("layerSelector", Fields(&[("mediaType", Text), ("operation", Choice(&["extract", "copy"]))])),
    ("secretRef", NAMED),
    ("certSecretRef", NAMED),
    ("provider", CLOUDS),
    ("serviceAccountName", Text),
    ("proxySecretRef", NAMED),
    ("verify", COSIGN),
    ("ignore", Text),
    ("insecure", Flag),
    ("suspend", Flag),
    ("timeout", Text),
    ("interval", Unread),
]);

pub(super) const HELM: Shape = Fields(&[
    ("url", Text),
    ("type", Choice(&["default", "oci"])),
    ("secretRef", NAMED),
    ("certSecretRef", NAMED),
    ("passCredentials", Flag),
    ("provider", CLOUDS),
    ("insecure", Flag),
    ("suspend", Flag),
    ("timeout", Text),
    ("interval", Unread),
    ("accessFrom", Unread),
]);

/// The `spec` of a HelmChart, which is also `chart.spec` of a HelmRelease.
pub(super) const CHART: Shape = Fields(&[
    ("chart", Text),
    ("version", Text),
    (
        "sourceRef",
        Fields(&[
            ("apiVersion", Unread),
            ("kind", Choice(&[HELM_REPOSITORY, GIT_REPOSITORY, BUCKET])),
            ("name", Text),
            ("namespace", Text),
        ]),
    ),
    ("reconcileStrategy", Choice(&["ChartVersion", "Revision"])),
    ("valuesFiles", List(&Text)),
    ("valuesFile", Text),
    ("ignoreMissingValuesFiles", Flag),
    ("verify", COSIGN),
    ("interval", Unread),
    ("accessFrom", Unread),
]);

pub(super) const GENERATOR: Shape = Fields(&[
    (
        "sources",
        List(&Fields(&[
            ("alias", Text),
            ("kind", Choice(&[GIT_REPOSITORY, OCI_REPOSITORY, BUCKET, HELM_CHART, EXTERNAL_ARTIFACT])),
            ("name", Text),
            ("namespace", Text),
        ])),
    ),
    (
        "artifacts",
        List(&Fields(&[
            ("name", Text),
            ("revision", Text),
            ("originRevision", Unread),
            (
                "copy",
                List(&Fields(&[
                    ("from", Text),
                    ("to", Text),
                    ("exclude", List(&Text)),
                    ("strategy", Choice(&["Overwrite", "Merge", "Extract"])),
                ])),
            ),
        ])),
    ),
    ("commonMetadata", Unread),
]);

impl Shape {
    /// `path` names the value in errors.
    pub(super) fn check(&self, value: &Json, path: &str) -> Result<()> {
        let must_be = |what: &str| Error::new(format!("`{path}` must be {what}, not `{}`", scalar_text(value)));
        match (self, value) {
            (Unread, _) | (_, Json::Null) | (Text, Json::String(_)) | (Flag, Json::Bool(_)) => Ok(()),
            (Choice(choices), Json::String(given)) if choices.contains(&given.as_str()) => Ok(()),
            (List(item), Json::Array(all)) => {
                all.iter().enumerate().try_for_each(|(index, one)| item.check(one, &format!("{path}[{index}]")))
            }
            (Fields(fields), _) => {
                reject_unknown_fields(value, path, &fields.iter().map(|(name, _)| *name).collect_vec())?;
                fields.iter().try_for_each(|(name, shape)| shape.check(&value[name], &format!("{path}.{name}")))
            }
            (Text, _) => Err(must_be("text").hint("put it in quotes")),
            (Flag, _) => Err(must_be("true or false")),
            (Choice(choices), _) => Err(must_be(&choices.iter().map(|choice| format!("`{choice}`")).join(" or "))),
            (List(_), _) => Err(must_be("a list")),
        }
    }
}

/// A text field that Flux takes as absent when it is empty.
pub(super) fn given(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn required<'a>(value: &'a Json, path: &str) -> Result<&'a str> {
    given(value).ok_or_else(|| Error::new(format!("`{path}` is missing")))
}
