//! The variables of Argo CD's build environment, which a source's settings may use.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::application::destination_namespace;
use super::environment::ArgoEnvironment;
use crate::cluster::{Json, text};
use crate::contract::Context;
use crate::modules::k8s::app::{checkout, local_revision};
use crate::modules::k8s::gitops::fields::{is_blank, scalar_text};
use crate::value::Result;

/// `${NAME}`, `$NAME`, or one of a shell's special variables.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([*#$@!?0-9-]|[A-Za-z0-9_]+))").expect("the pattern is valid"));

pub(super) struct BuildVariables<'a> {
    values: HashMap<&'static str, String>,
    context: &'a Context,
}

impl<'a> BuildVariables<'a> {
    /// The variables that cost a request or a program are looked up only if the source mentions them.
    pub(super) async fn of(environment: &ArgoEnvironment<'a>, application: &Json, source: &Json) -> Result<Self> {
        let context = environment.context;
        let (url, target) = (text(&source["repoURL"]), scalar_text(&source["targetRevision"]));
        let mut values = HashMap::from([
            ("$", "$".into()),
            ("ARGOCD_APP_NAME", environment.instance_name(application)),
            ("ARGOCD_APP_NAMESPACE", destination_namespace(application).into()),
            ("ARGOCD_APP_PROJECT_NAME", text(&application["spec"]["project"]).into()),
            ("ARGOCD_APP_SOURCE_PATH", text(&source["path"]).into()),
            ("ARGOCD_APP_SOURCE_REPO_URL", url.into()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", target.clone()),
        ]);
        let written = source.to_string();
        if written.contains("ARGOCD_APP_REVISION") {
            let revision = match environment.local_checkout(url)? {
                _ if !is_blank(&source["chart"]) || url.starts_with("oci://") => target,
                Some(directory) => local_revision(&directory, context).await,
                None => checkout(url, if target.is_empty() { "HEAD" } else { &target }, context).await?.commit.clone(),
            };
            values.insert("ARGOCD_APP_REVISION_SHORT", revision.chars().take(7).collect());
            values.insert("ARGOCD_APP_REVISION_SHORT_8", revision.chars().take(8).collect());
            values.insert("ARGOCD_APP_REVISION", revision);
        }
        if written.contains("KUBE_VERSION") || written.contains("KUBE_API_VERSIONS") {
            let cluster = environment.reader(&environment.find_cluster(&application["spec"]["destination"])?).await?;
            let (version, apis) = tokio::try_join!(cluster.server_version(), cluster.apis())?;
            let version = text(&version["gitVersion"]).trim_start_matches('v').split(['-', '+']).next();
            values.insert("KUBE_VERSION", version.unwrap_or_default().into());
            let served = apis.as_object().into_iter().flatten().flat_map(|(version, kinds)| {
                let kinds = kinds.as_object().into_iter().flatten().map(move |(kind, _)| format!("{version}/{kind}"));
                kinds.chain([version.clone()])
            });
            values.insert("KUBE_API_VERSIONS", served.sorted().join(","));
        }
        Ok(Self { values, context })
    }

    /// As in Argo CD, an unknown variable is empty. The warning does not name it, because it may be part of a password.
    pub(super) fn expand(&self, written: &str) -> String {
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            self.values.get(name).cloned().unwrap_or_else(|| {
                self.context
                    .warn("a source uses a variable that Argo CD does not set, which is empty; `$$` gives a `$`");
                String::new()
            })
        };
        REFERENCE.replace_all(written, value).into_owned()
    }
}
