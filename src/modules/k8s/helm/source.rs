//! Makes a task's chart ready to be read: its repository's index, its dependencies and its password.

use serde::Deserialize;
use serde_json::json;

use super::options::{filled, path_option, skips_tls_check};
use crate::cluster::helm::stderr_of;
use crate::cluster::helm::{
    HelmCli, HelmCommand, RepositoryCredentials, copy_chart, registry_key, split_url_credentials,
};
use crate::contract::{Applied, Args, Context, Effect, PendingWrite, Subject};
use crate::value::{Error, Result};

/// The name of the repository that is made up to hold a task's password.
const PRIVATE: &str = "private";

/// What Helm is told in place of `chart_ref` and the repository's URL.
#[derive(Default)]
pub(in crate::modules) struct Source {
    pub chart: Option<String>,
    pub repository: Option<String>,
}

#[derive(Deserialize)]
pub struct KnownRepository {
    pub name: String,
    pub url: String,
}

pub(super) async fn repositories(helm: &HelmCli) -> Result<Vec<KnownRepository>> {
    match helm.run_json(HelmCommand::new(&["repo", "list"])).await {
        Err(failure) if stderr_of(&failure).contains("no repositories") => Ok(Vec::new()),
        answer => answer,
    }
}

/// The URL without a login, and the login to use there: that of the options, or else the URL's own.
pub(super) fn without_login(url: &str, args: &Args, context: &Context) -> (String, Option<RepositoryCredentials>) {
    let (url, own) = split_url_credentials(url);
    own.iter().for_each(|login| context.controller().secrets.add(&login.password));
    let given = filled(args, "repo_username").zip(filled(args, "repo_password"));
    (
        url,
        given
            .map(|(username, password)| RepositoryCredentials { username: username.into(), password: password.into() })
            .or(own),
    )
}

pub(in crate::modules) async fn prepare(helm: &mut HelmCli, args: &Args, context: &Context) -> Result<Source> {
    let indexes = Subject::on_controller("Helm's repository indexes");
    let dependencies = Subject::on_controller("the chart's dependencies");
    // An earlier task may bring the repositories or the chart, so a plan declares both updates before it looks for them.
    for (option, subject) in [("update_repo_cache", &indexes), ("dependency_update", &dependencies)] {
        if args.flag(option) {
            context.run.gate.declare_unlisted(context, subject);
        }
    }
    if args.flag("update_repo_cache") && !repositories(helm).await?.is_empty() {
        refresh(helm, &HelmCommand::new(&["repo", "update"]), &indexes, context).await?;
    }
    let chart = path_option(args, "chart_ref", context).filter(|_| args.text("release_state") != Some("absent"));
    let Some(chart) = chart else { return Ok(Source::default()) };
    let (mut chart, login) = without_login(&chart, args, context);
    let repository = filled(args, "repo_url").or(filled(args, "chart_repo_url"));
    let (repository, repository_login) = repository.map(|url| without_login(url, args, context)).unzip();

    let mut folder = helm.directory().join(&chart);
    if args.flag("dependency_update") && folder.join("Chart.yaml").is_file() {
        if context.check_mode {
            let copy = helm.private_path("chart");
            copy_chart(&folder, &copy)?;
            (chart, folder) = (copy.display().to_string(), copy);
        }
        let update = HelmCommand::new(&["dependency", "update"])
            .switch("plain-http", args.flag("plain_http"))
            .switch("insecure-skip-tls-verify", skips_tls_check(args));
        refresh(helm, &update.operand(folder.display()), &dependencies, context).await?;
    }
    Ok(match login.or(repository_login.flatten()) {
        Some(login) => Source {
            chart: Some(keep_password(helm, chart, repository, &login, args, context).await?),
            repository: None,
        },
        None => Source { chart: Some(chart), repository },
    })
}

/// Runs a command that updates files which Helm downloads. In check mode it works on copies of them.
///
/// As in Ansible, this does not count as a change, so the journal keeps its entry only if the run dies during it.
async fn refresh(helm: &HelmCli, update: &HelmCommand, subject: &Subject, context: &Context) -> Result<()> {
    if context.check_mode {
        return helm.run(update).await.map(drop);
    }
    let apply = async { helm.run(update).await.map(|_| Applied::default()) };
    let gate = &context.run.gate;
    let written = gate.write(context, PendingWrite::new(subject, &Effect::Unknown, apply)).await;
    gate.discard(written.entry);
    written.applied.map(drop)
}

/// Helm takes a password only on its command line, or from settings, which are made up here. Returns the chart's name.
async fn keep_password(
    helm: &mut HelmCli,
    chart: String,
    repository: Option<String>,
    login: &RepositoryCredentials,
    args: &Args,
    context: &Context,
) -> Result<String> {
    if let Some(reference) = chart.strip_prefix("oci://") {
        let host = reference.split('/').next().unwrap_or(reference);
        let logins = json!({"auths": {registry_key(host): {"auth": login.to_base64()}}});
        let file = helm.write_private("registries.json", &logins.to_string())?;
        helm.set_variable("HELM_REGISTRY_CONFIG", &file);
        return Ok(chart);
    }
    let (url, name) = match repository {
        _ if chart.contains("://") => (chart.clone(), None),
        Some(url) => (url, Some(chart.as_str())),
        None => {
            let (alias, name) = chart.split_once('/').unwrap_or(("", &chart));
            let known = repositories(helm).await?.into_iter().find(|known| known.name == alias);
            let fault = || Error::new(format!("no known repository has `{chart}`")).hint("give `repo_url`");
            (known.ok_or_else(fault)?.url, Some(name))
        }
    };
    let file = |name| path_option(args, name, context).unwrap_or_default();
    let settings = json!({"repositories": [{
        "name": PRIVATE,
        "url": url,
        "username": login.username,
        "password": login.password,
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
        return Ok(format!("{PRIVATE}/{name}"));
    }
    // For a URL, Helm uses the password of the repository whose index lists it.
    let entry = json!({"apiVersion": "v2", "name": PRIVATE, "version": "1.0.0", "urls": [url]});
    let index = json!({"apiVersion": "v1", "entries": {PRIVATE: [entry]}});
    helm.write_private(&format!("cache/{PRIVATE}-index.yaml"), &index.to_string())?;
    Ok(chart)
}
