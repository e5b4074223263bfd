//! Prepares a task's chart for Helm to read: updates the repository indexes and the dependencies, and stores the
//! password.

use serde::Deserialize;
use serde_json::json;

use super::options::{path_option, skips_tls_check};
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{
    HelmCli, HelmCommand, RepositoryCredentials, copy_chart, registry_key, split_url_credentials,
};
use crate::contract::DescribedWrite;
use crate::contract::{Applied, Args, Context, Effect, PendingWrite, Subject};
use crate::value::{Error, Result};

/// The name of the temporary repository entry that holds a task's password.
const TEMPORARY_REPOSITORY: &str = "private";

/// What is passed to Helm in place of the task's `chart_ref` and repository URL.
#[derive(Default)]
pub(in crate::modules) struct ChartSource {
    pub chart: Option<String>,
    pub repository: Option<String>,
}

/// A repository that `helm repo list` reports.
#[derive(Deserialize)]
pub(crate) struct KnownRepository {
    pub name: String,
    pub url: String,
}

pub(super) async fn list_repositories(helm: &HelmCli) -> Result<Vec<KnownRepository>> {
    match helm.run_json(HelmCommand::new(&["repo", "list"])).await {
        Err(failure) if stderr_of(&failure).contains("no repositories") => Ok(Vec::new()),
        result => result,
    }
}

/// Returns the URL without its credentials, and the credentials to use: those of the options, or else those of the URL.
pub(super) fn extract_credentials(
    url: &str,
    args: &Args,
    context: &Context,
) -> (String, Option<RepositoryCredentials>) {
    let (url, from_url) = split_url_credentials(url);
    if let Some(credentials) = &from_url {
        context.controller().secrets.add(&credentials.password);
    }
    let given = args.non_empty_text("repo_username").zip(args.non_empty_text("repo_password"));
    (
        url,
        given
            .map(|(username, password)| RepositoryCredentials { username: username.into(), password: password.into() })
            .or(from_url),
    )
}

pub(in crate::modules) async fn prepare_chart(
    helm: &mut HelmCli,
    args: &Args,
    context: &Context,
) -> Result<ChartSource> {
    let indexes = Subject::on_controller("Helm's repository indexes");
    let dependencies = Subject::on_controller("the chart's dependencies");
    // An earlier task may add the repositories or the chart, so both updates are declared to the plan before checking
    // whether those exist.
    for (option, subject) in [("update_repo_cache", &indexes), ("dependency_update", &dependencies)] {
        if args.flag(option) {
            context.run.gate.declare_unlisted(context, || Ok(DescribedWrite::download(&subject.name)))?;
        }
    }
    if args.flag("update_repo_cache") && !list_repositories(helm).await?.is_empty() {
        refresh(helm, &HelmCommand::new(&["repo", "update"]), &indexes, context).await?;
    }
    let chart = path_option(args, "chart_ref", context).filter(|_| args.text("release_state") != Some("absent"));
    let Some(chart) = chart else { return Ok(ChartSource::default()) };
    let (mut chart, credentials) = extract_credentials(&chart, args, context);
    let repository = args.non_empty_text("repo_url").or(args.non_empty_text("chart_repo_url"));
    let (repository, repository_credentials) = repository.map(|url| extract_credentials(url, args, context)).unzip();

    let mut directory = helm.directory().join(&chart);
    if args.flag("dependency_update") && directory.join("Chart.yaml").is_file() {
        if context.check_mode {
            let copy = helm.private_path("chart");
            copy_chart(&directory, &copy)?;
            chart = copy.display().to_string();
            directory = copy;
        }
        let update = HelmCommand::new(&["dependency", "update"])
            .switch("plain-http", args.flag("plain_http"))
            .switch("insecure-skip-tls-verify", skips_tls_check(args));
        refresh(helm, &update.operand(directory.display()), &dependencies, context).await?;
    }
    Ok(match credentials.or(repository_credentials.flatten()) {
        Some(credentials) => ChartSource {
            chart: Some(store_credentials(helm, chart, repository, &credentials, args, context).await?),
            repository: None,
        },
        None => ChartSource { chart: Some(chart), repository },
    })
}

/// Runs a command that updates files which Helm downloads. In check mode it works on copies of them.
/// As in Ansible, this does not count as a change.
async fn refresh(helm: &HelmCli, update: &HelmCommand, subject: &Subject, context: &Context) -> Result<()> {
    if context.check_mode {
        return helm.run(update).await.map(drop);
    }
    let apply = async { helm.run(update).await.map(|_| Applied::default()) };
    let write = PendingWrite::new(subject, &Effect::Unknown, apply).unjournaled();
    context.run.gate.write(context, write).await.applied.map(drop)
}

/// Writes the credentials to temporary Helm configuration, and returns the chart reference to use with it. Helm's only
/// other way to take a password is its command line.
async fn store_credentials(
    helm: &mut HelmCli,
    chart: String,
    repository: Option<String>,
    credentials: &RepositoryCredentials,
    args: &Args,
    context: &Context,
) -> Result<String> {
    if let Some(reference) = chart.strip_prefix("oci://") {
        let host = reference.split('/').next().unwrap_or(reference);
        let registry_config = json!({"auths": {registry_key(host): {"auth": credentials.to_base64()}}});
        let file = helm.write_private("registries.json", &registry_config.to_string())?;
        helm.set_variable("HELM_REGISTRY_CONFIG", &file);
        return Ok(chart);
    }
    let (url, name) = match repository {
        _ if chart.contains("://") => (chart.clone(), None),
        Some(url) => (url, Some(chart.as_str())),
        None => {
            let (alias, name) = chart.split_once('/').unwrap_or(("", &chart));
            let known = list_repositories(helm).await?.into_iter().find(|known| known.name == alias);
            let unknown_repository =
                || Error::new(format!("no known repository has `{chart}`")).hint("give `repo_url`");
            (known.ok_or_else(unknown_repository)?.url, Some(name))
        }
    };
    let file = |name| path_option(args, name, context).unwrap_or_default();
    let settings = json!({"repositories": [{
        "name": TEMPORARY_REPOSITORY,
        "url": url,
        "username": credentials.username,
        "password": credentials.password,
        "caFile": file("chart_ca_cert"),
        "certFile": file("chart_ssl_cert_file"),
        "keyFile": file("chart_ssl_key_file"),
        "insecure_skip_tls_verify": skips_tls_check(args),
        "pass_credentials_all": args.flag("pass_credentials"),
    }]});
    let settings = helm.write_private("repositories.yaml", &settings.to_string())?;
    helm.set_variable("HELM_REPOSITORY_CONFIG", &settings);
    helm.set_variable("HELM_REPOSITORY_CACHE", &helm.private_path("cache"));
    if let Some(name) = name {
        helm.run(&HelmCommand::new(&["repo", "update"])).await?;
        return Ok(format!("{TEMPORARY_REPOSITORY}/{name}"));
    }
    // For a chart URL, Helm uses the password of the repository whose index lists that URL.
    let entry = json!({"apiVersion": "v2", "name": TEMPORARY_REPOSITORY, "version": "1.0.0", "urls": [url]});
    let index = json!({"apiVersion": "v1", "entries": {TEMPORARY_REPOSITORY: [entry]}});
    helm.write_private(&format!("cache/{TEMPORARY_REPOSITORY}-index.yaml"), &index.to_string())?;
    Ok(chart)
}
