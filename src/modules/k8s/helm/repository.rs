//! `helm_repository`: adds and removes chart repositories.

use super::call::{HelmCall, report_output};
use super::operation::HelmOperation;
use super::options::{ACTION_GROUPS, AUTH_OPTIONS, COMMAND, PASS_CREDENTIALS, STDERR, STDOUT, flag_param};
use super::source::extract_credentials;
use super::target::{HelmConfigTarget, HelmReader};
use crate::cluster::helm::{HelmCommand, split_url_credentials};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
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
    flag_param("force_update", "Add it again, over one of the same name.").aliases(&["force"]),
    flag_param("insecure_skip_tls_verify", "Do not check the repository's certificate.")
        .aliases(&["skip_tls_certs_check"]),
];

pub(super) struct HelmRepository;

impl Module for HelmRepository {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_repository", "community.kubernetes.helm_repository"],
        summary: "Add or remove a Helm repository",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[
            Rule::RequiredIf("repo_state", "present", &["repo_url"]),
            Rule::Requires("repo_username", &["repo_password"]),
            Rule::Requires("repo_password", &["repo_username"]),
        ],
        returns: &[COMMAND, STDOUT, STDERR],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = HelmConfigTarget;
    type Observation = HelmCall;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<HelmCall> {
        let name = args.required_text("repo_name");
        let (url, credentials) = extract_credentials(args.required_text("repo_url"), args, context);
        let known = helm.repositories().await?.into_iter().find(|known| known.name == name);
        let subject = format!("Helm repository {name}");
        let known_url = known.as_ref().map(|known| split_url_credentials(&known.url).0);
        if args.text("repo_state") == Some("absent") {
            let call = HelmCommand::new(&["repo", "remove"]).operand(name);
            return Ok(HelmCall::new(helm, subject, call, known.is_some()).with_action(Action::Delete, known_url));
        }
        let is_forced = args.flag("force_update");
        if !is_forced
            && known_url.as_ref().is_some_and(|known| known.trim_end_matches('/') != url.trim_end_matches('/'))
        {
            return Err(Error::new(format!("Helm already has a repository named `{name}`, with another URL"))
                .hint("to replace it, add `force_update: true`")
                .at(args.location("repo_url")));
        }
        let call = HelmCommand::new(&["repo", "add"])
            .operand(name)
            .operand(url)
            .credentials(
                credentials.as_ref().map(|credentials| credentials.username.as_str()),
                credentials.as_ref().map(|credentials| credentials.password.as_str()),
            )
            .switch("pass-credentials", args.flag("pass_credentials"))
            .switch("insecure-skip-tls-verify", args.flag("insecure_skip_tls_verify"))
            .switch("force-update", is_forced);
        let action = if known.is_some() { Action::Update } else { Action::Create };
        Ok(HelmCall::new(helm, subject, call, is_forced || known.is_none()).with_action(action, known_url))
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
