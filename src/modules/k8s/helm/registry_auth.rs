//! `helm_registry_auth`: logs Helm in to an OCI registry, or out of it.

use super::call::{HelmCall, report_output};
use super::operation::HelmOperation;
use super::options::{BINARY_PATH, COMMAND, PLAIN_HTTP, STDERR, STDOUT, flag_param, path_option};
use super::target::{HelmConfigTarget, HelmReader};
use crate::cluster::helm::{HelmCommand, RepositoryCredentials, registry_key};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    Param::new("host", ParamKind::Text, "The registry's host and port.").aliases(&["registry_url"]).required(),
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether to be logged in.").default("present"),
    Param::new("username", ParamKind::Text, "The user to log in as.").aliases(&["repo_username"]),
    Param::new("password", ParamKind::Text, "That user's password.").aliases(&["repo_password"]).secret(),
    flag_param("insecure", "Do not check the registry's certificate."),
    Param::new("ca_file", ParamKind::Text, "A file with the CA that signed the registry's certificate."),
    Param::new("cert_file", ParamKind::Text, "A file with the client's certificate."),
    Param::new("key_file", ParamKind::Text, "A file with that certificate's key."),
    PLAIN_HTTP,
    BINARY_PATH,
];

pub(super) struct HelmRegistryAuth;

impl Module for HelmRegistryAuth {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_registry_auth", "community.kubernetes.helm_registry_auth"],
        summary: "Log Helm in to an OCI registry, or out of it",
        params: &[OPTIONS],
        rules: &[
            Rule::RequiredIf("state", "present", &["username"]),
            Rule::RequiredIf("state", "present", &["password"]),
            Rule::Requires("cert_file", &["key_file"]),
            Rule::Requires("key_file", &["cert_file"]),
        ],
        returns: &[COMMAND, STDOUT, STDERR],
        ..Spec::BASE
    };
    type Target = HelmConfigTarget;
    type Observation = HelmCall;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<HelmCall> {
        // Helm 4 accepts neither a scheme nor a path in the registry's address.
        let url = args.required_text("host");
        let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
        let stored = helm.registry_credentials().await?;
        let subject = format!("Helm's login to {host}");
        let credentials = stored["auths"].get(host).unwrap_or(&stored["auths"][registry_key(host)]);
        if args.text("state") == Some("absent") {
            // The contents of a credential helper cannot be read here, so any configured helper may have credentials.
            let may_be_logged_in =
                [credentials, &stored["credsStore"], &stored["credHelpers"][host]].iter().any(|entry| !entry.is_null());
            let call = HelmCommand::new(&["registry", "logout"]).operand(host);
            return Ok(HelmCall::new(helm, subject, call, may_be_logged_in).with_action(Action::Delete, ()));
        }
        let file = |name| path_option(args, name, context);
        let call = HelmCommand::new(&["registry", "login"])
            .operand(host)
            .credentials(args.non_empty_text("username"), args.non_empty_text("password"))
            .switch("insecure", args.flag("insecure"))
            .switch("plain-http", args.flag("plain_http") || url.starts_with("http://"))
            .options("ca-file", file("ca_file"))
            .options("cert-file", file("cert_file"))
            .options("key-file", file("key_file"));
        let [username, password] = ["username", "password"].map(|name| args.required_text(name).into());
        let is_needed = credentials["auth"] != RepositoryCredentials { username, password }.to_base64();
        let action = if credentials.is_null() { Action::Create } else { Action::Update };
        Ok(HelmCall::new(helm, subject, call, is_needed).with_action(action, ()))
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
