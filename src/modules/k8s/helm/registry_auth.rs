//! `helm_registry_auth`: logs in to an OCI registry, and out of it.

use super::errand::{Errand, report_output};
use super::options::{BINARY_PATH, COMMAND, PLAIN_HTTP, STDERR, STDOUT, filled, path_option, switch};
use super::target::{Reader, Settings};
use crate::cluster::helm::{HelmCommand, RepositoryCredentials, registry_key};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::value::Result;

const OPTIONS: &[Param] = &[
    Param::new("host", ParamKind::Text, "The registry's host and port.").aliases(&["registry_url"]).required(),
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether to be logged in.").default("present"),
    Param::new("username", ParamKind::Text, "The user to log in as.").aliases(&["repo_username"]),
    Param::new("password", ParamKind::Text, "That user's password.").aliases(&["repo_password"]).secret(),
    switch("insecure", "Do not check the registry's certificate."),
    Param::new("ca_file", ParamKind::Text, "A file with the CA that signed the registry's certificate."),
    Param::new("cert_file", ParamKind::Text, "A file with the client's certificate."),
    Param::new("key_file", ParamKind::Text, "A file with that certificate's key."),
    PLAIN_HTTP,
    BINARY_PATH,
];

pub(super) struct RegistryAuth;

impl Module for RegistryAuth {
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
    type Target = Settings;
    type Observation = Errand;

    async fn observe(args: &Args, context: &Context, helm: &Reader) -> Result<Errand> {
        // Helm 4 takes neither a scheme nor a path.
        let url = args.required_text("host");
        let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
        let stored = helm.logins().await?;
        let subject = format!("Helm's login to {host}");
        let login = stored["auths"].get(host).unwrap_or(&stored["auths"][registry_key(host)]);
        if args.text("state") == Some("absent") {
            // What a credential helper holds cannot be seen from here.
            let may_be_in = [login, &stored["credsStore"], &stored["credHelpers"][host]].iter().any(|it| !it.is_null());
            return Ok(Errand::new(helm, subject, HelmCommand::new(&["registry", "logout"]).operand(host), may_be_in));
        }
        let file = |name| path_option(args, name, context);
        let call = HelmCommand::new(&["registry", "login"])
            .operand(host)
            .credentials(filled(args, "username"), filled(args, "password"))
            .switch("insecure", args.flag("insecure"))
            .switch("plain-http", args.flag("plain_http") || url.starts_with("http://"))
            .options("ca-file", file("ca_file"))
            .options("cert-file", file("cert_file"))
            .options("key-file", file("key_file"));
        let [username, password] = ["username", "password"].map(|name| args.required_text(name).into());
        Ok(Errand::new(helm, subject, call, login["auth"] != RepositoryCredentials { username, password }.to_base64()))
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
