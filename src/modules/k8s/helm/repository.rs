//! `helm_repository`: adds and removes chart repositories.

use super::errand::{Errand, report_output};
use super::options::{COMMAND, GROUPS, LOGIN, PASS_CREDENTIALS, STDERR, STDOUT, switch};
use super::source::without_login;
use super::target::{Reader, Settings};
use crate::cluster::helm::{HelmCommand, split_url_credentials};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::value::{Error, Result};

const OPTIONS: &[Param] = &[
    Param::new("repo_name", ParamKind::Text, "The name to know the repository by.").aliases(&["name"]).required(),
    Param::new("repo_url", ParamKind::Text, "The repository's URL.").aliases(&["url"]),
    Param::new("repo_state", ParamKind::Choice(&["present", "absent"]), "Whether Helm should know it.")
        .aliases(&["state"])
        .default("present"),
    Param::new("repo_username", ParamKind::Text, "The user to log in as.").aliases(&["username"]),
    Param::new("repo_password", ParamKind::Text, "That user's password.").aliases(&["password"]).secret(),
    PASS_CREDENTIALS,
    switch("force_update", "Add it again, over one of the same name.").aliases(&["force"]),
    switch("insecure_skip_tls_verify", "Do not check the repository's certificate.").aliases(&["skip_tls_certs_check"]),
];

pub(super) struct Repository;

impl Module for Repository {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_repository", "community.kubernetes.helm_repository"],
        summary: "Add or remove a Helm repository",
        params: &[OPTIONS, LOGIN],
        rules: &[
            Rule::RequiredIf("repo_state", "present", &["repo_url"]),
            Rule::Requires("repo_username", &["repo_password"]),
            Rule::Requires("repo_password", &["repo_username"]),
        ],
        returns: &[COMMAND, STDOUT, STDERR],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Settings;
    type Observation = Errand;

    async fn observe(args: &Args, context: &Context, helm: &Reader) -> Result<Errand> {
        let name = args.required_text("repo_name");
        let (url, login) = without_login(args.required_text("repo_url"), args, context);
        let known = helm.repositories().await?.into_iter().find(|known| known.name == name);
        let subject = format!("Helm repository {name}");
        if args.text("repo_state") == Some("absent") {
            return Ok(Errand::new(
                helm,
                subject,
                HelmCommand::new(&["repo", "remove"]).operand(name),
                known.is_some(),
            ));
        }
        let is_forced = args.flag("force_update");
        if !is_forced
            && known
                .as_ref()
                .is_some_and(|it| split_url_credentials(&it.url).0.trim_end_matches('/') != url.trim_end_matches('/'))
        {
            return Err(Error::new(format!("Helm already has a repository named `{name}`, with another URL"))
                .hint("to replace it, add `force_update: true`")
                .at(args.location("repo_url")));
        }
        let call = HelmCommand::new(&["repo", "add"])
            .operand(name)
            .operand(url)
            .credentials(login.as_ref().map(|it| it.username.as_str()), login.as_ref().map(|it| it.password.as_str()))
            .switch("pass-credentials", args.flag("pass_credentials"))
            .switch("insecure-skip-tls-verify", args.flag("insecure_skip_tls_verify"))
            .switch("force-update", is_forced);
        Ok(Errand::new(helm, subject, call, is_forced || known.is_none()))
    }

    fn plan(_: &Args, errand: &Errand) -> Result<Plan<HelmCommand>> {
        Ok(errand.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        Ok(())
    }
}
