//! `helm_pull`: downloads a chart.

use std::path::{Path, PathBuf};

use super::call::{HelmCall, report_output};
use super::description::read_for_plan;
use super::operation::HelmOperation;
use super::options::{
    BINARY_PATH, CHART_VERSION, COMMAND, PASS_CREDENTIALS, PLAIN_HTTP, STDERR, STDOUT, expand_tilde, flag_param,
    path_option,
};
use super::target::{HelmReader, LocalHelm};
use crate::cluster::Json;
use crate::cluster::helm::{HelmCommand, digest_files, split_url_credentials};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    Param::new("chart_ref", ParamKind::Text, "The chart: its name in a repository, or a URL.").required(),
    Param::new("destination", ParamKind::Text, "The directory to put it in.").required(),
    CHART_VERSION,
    Param::new("chart_devel", ParamKind::Bool, "Count pre-releases as versions too."),
    Param::new("repo_url", ParamKind::Text, "The repository's URL.").aliases(&["url", "chart_repo_url"]),
    Param::new("repo_username", ParamKind::Text, "The user to log in as.")
        .aliases(&["username", "chart_repo_username"]),
    Param::new("repo_password", ParamKind::Text, "That user's password.")
        .aliases(&["password", "chart_repo_password"])
        .secret(),
    PASS_CREDENTIALS,
    flag_param("untar_chart", "Unpack it."),
    flag_param("force", "Download it even if it is there, and unpack it over a directory that was edited."),
    flag_param("provenance", "Download its signature too."),
    flag_param("verify_chart", "Check its signature."),
    Param::new("verify_chart_keyring", ParamKind::Text, "A file with the public keys to check it with."),
    Param::new("chart_ca_cert", ParamKind::Text, "A file with the CA that signed the server's certificate."),
    Param::new("chart_ssl_cert_file", ParamKind::Text, "A file with the client's certificate."),
    Param::new("chart_ssl_key_file", ParamKind::Text, "A file with that certificate's key."),
    flag_param("skip_tls_certs_check", "Do not check the server's certificate.").aliases(&["insecure_skip_tls_verify"]),
    PLAIN_HTTP,
    BINARY_PATH,
];

/// Whether `destination` already has the files in `pulled`. An unpacked chart is compared only by its `Chart.yaml`, so
/// that local edits to its other files are kept.
fn is_already_pulled(pulled: &Path, destination: &Path) -> bool {
    let entries = walkdir::WalkDir::new(pulled).max_depth(2).into_iter().flatten();
    let mut files = entries
        .filter(|entry| entry.file_type().is_file() && (entry.depth() == 1 || entry.file_name() == "Chart.yaml"));
    files.all(|file| {
        let existing =
            file.path().strip_prefix(pulled).ok().and_then(|name| std::fs::read(destination.join(name)).ok());
        existing.is_some() && existing == std::fs::read(file.path()).ok()
    })
}

/// The directories in `destination` that an earlier pull created: the chart's, and an empty one named after its
/// reference.
fn directories_to_replace(pulled: &Path, destination: &Path) -> Vec<PathBuf> {
    let created = pulled.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let is_from_pull = |directory: &PathBuf| {
        directory.join("Chart.yaml").is_file() || directory.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    };
    created.map(|entry| destination.join(entry.file_name())).filter(is_from_pull).collect()
}

/// The digests of what `destination` holds under the names that the pull writes.
fn describe_existing(pulled: &Path, destination: &Path) -> serde_json::Map<String, Json> {
    let names = pulled.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| Some((name.to_string_lossy().into(), digest_files(&destination.join(&name))?))).collect()
}

pub(super) struct HelmPull;

impl Module for HelmPull {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_pull", "community.kubernetes.helm_pull"],
        summary: "Download a Helm chart",
        params: &[OPTIONS],
        rules: &[
            Rule::AtMostOne(&["chart_version", "chart_devel"]),
            Rule::Requires("repo_username", &["repo_password"]),
            Rule::Requires("repo_password", &["repo_username"]),
        ],
        returns: &[COMMAND, STDOUT, STDERR, ("rc", "Helm's exit code.")],
        ..Spec::BASE
    };
    type Target = LocalHelm;
    type Observation = HelmCall;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<HelmCall> {
        let file = |name| path_option(args, name, context);
        let pull = HelmCommand::new(&["pull"])
            .operand(helm.chart.as_deref().unwrap_or_default())
            .options("repo", &helm.repository)
            .options("version", args.non_empty_text("chart_version"))
            .options("keyring", file("verify_chart_keyring"))
            .options("ca-file", file("chart_ca_cert"))
            .options("cert-file", file("chart_ssl_cert_file"))
            .options("key-file", file("chart_ssl_key_file"))
            .switch("devel", args.flag("chart_devel"))
            .switch("pass-credentials", args.flag("pass_credentials"))
            .switch("untar", args.flag("untar_chart"))
            .switch("prov", args.flag("provenance"))
            .switch("verify", args.flag("verify_chart"))
            .switch("insecure-skip-tls-verify", args.flag("skip_tls_certs_check"))
            .switch("plain-http", args.flag("plain_http"));
        let destination = expand_tilde(args.required_text("destination"), context);
        let directory = helm.directory().join(&destination);
        let has_files = directory.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        // A failure here is left for the real pull to report. In check mode, an earlier task may not have added the
        // repository yet.
        let pulled = if has_files || context.binding.is_some() {
            helm.pull_to_temporary_directory(pull.clone()).await.ok()
        } else {
            None
        };
        let is_forced = args.flag("force");
        let is_done = !is_forced && pulled.as_ref().is_some_and(|pulled| is_already_pulled(pulled, &directory));
        let replaced = pulled
            .as_ref()
            .filter(|_| is_forced)
            .map(|pulled| directories_to_replace(pulled, &directory))
            .unwrap_or_default();
        let subject = format!("{} in {destination}", split_url_credentials(args.required_text("chart_ref")).0);
        let call = pull.option("destination", destination).removing_first(replaced);
        let existing = pulled.as_ref().map(|pulled| describe_existing(pulled, &directory)).unwrap_or_default();
        let action = if existing.is_empty() { Action::Create } else { Action::Update };
        let mut helm_call = HelmCall::new(helm, subject, call, !is_done).with_action(action, existing);
        if !is_done {
            helm_call.operation.sources = read_for_plan(context, async { digest_files(&pulled?) }).await;
        }
        Ok(helm_call)
    }

    fn plan(_: &Args, helm_call: &HelmCall) -> Result<Plan<HelmOperation>> {
        Ok(helm_call.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        Ok(())
    }
}
