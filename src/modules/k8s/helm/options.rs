//! The options that the Helm modules share, and their translation into Helm's flags.

use std::path::Path;

use super::target::HelmReader;
use crate::cluster::helm::{HelmCommand, SetFlag, parse_set_values};
use crate::cluster::{Json, text};
use crate::contract::{Args, Context, Param, ParamKind};
use crate::controller::files_under;
use crate::modules::k8s::decryption::{Decryptor, is_sops_file};
use crate::value::sops::MacCheck;
use crate::value::{Error, Map, Result, Value, yaml};

/// The action groups of `helm`, `helm_info` and `helm_repository`. The other Helm modules are in no group, because
/// `host` or a namespace means something else to them.
pub(super) const ACTION_GROUPS: &[&str] = &["kubernetes.core.helm", "community.kubernetes.helm"];

// Only `flux_app` gives the following options.

/// The namespace in which Flux stores the release. With it, the cluster is reached with the options of `k8s`.
pub(in crate::modules::k8s) const FLUX_STORAGE: &str = "flux_storage_namespace";
/// The kustomizations through which the manifest is passed in turn.
pub(in crate::modules::k8s) const KUSTOMIZATIONS: &str = "post_render_kustomizations";
/// Flux's `postRenderStrategy`.
pub(in crate::modules::k8s) const POST_RENDER_HOOKS: &str = "post_render_hooks";

/// A boolean option that is false by default.
pub(super) const fn flag_param(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Bool, help).default("false")
}

pub(super) const BINARY_PATH: Param =
    Param::new("binary_path", ParamKind::Text, "Helm's program, if it is not on `PATH`.");
pub(super) const PLAIN_HTTP: Param = flag_param("plain_http", "Reach an OCI registry without TLS.");
pub(super) const PASS_CREDENTIALS: Param =
    flag_param("pass_credentials", "Send the password also to other hosts that the repository points to.");
pub(super) const CHART_VERSION: Param =
    Param::new("chart_version", ParamKind::Text, "The chart's version, or a range. The newest, if not given.");
pub(super) const CHART_REF: Param =
    Param::new("chart_ref", ParamKind::Text, "The chart: a directory, an archive, `repository/name` or a URL.");
pub(super) const RELEASE_NAME: Param =
    Param::new("release_name", ParamKind::Text, "The release's name.").aliases(&["name"]);
pub(super) const RELEASE_NAMESPACE: Param =
    Param::new("release_namespace", ParamKind::Text, "The release's namespace.");

pub(super) const AUTH_OPTIONS: &[Param] = &[
    BINARY_PATH,
    Param::new("kubeconfig", ParamKind::Any, "A kubeconfig: a file, or its content as a mapping.")
        .aliases(&["kubeconfig_path"]),
    Param::new("context", ParamKind::Text, "The kubeconfig's context to use instead of its current one.")
        .aliases(&["kube_context"]),
    Param::new("host", ParamKind::Text, "The API server's URL."),
    Param::new("api_key", ParamKind::Text, "A bearer token.").secret(),
    Param::new("ca_cert", ParamKind::Text, "A file with the CA that signed the server's certificate.")
        .aliases(&["ssl_ca_cert"]),
    Param::new("validate_certs", ParamKind::Bool, "Whether the API server's certificate is checked.")
        .aliases(&["verify_ssl"]),
];

/// The options that say which chart is rendered, and with which values.
pub(super) const RENDERING_OPTIONS: &[Param] = &[
    Param::new("chart_repo_url", ParamKind::Text, "The URL of the repository that has the chart."),
    CHART_VERSION,
    PLAIN_HTTP,
    flag_param("dependency_update", "First fetch a local chart's dependencies.").aliases(&["dep_up"]),
    flag_param("update_repo_cache", "First fetch the indexes of the known repositories."),
    flag_param("disable_hook", "Leave the chart's hooks out."),
    Param::new("values_files", ParamKind::List(&ParamKind::Text), "Files of values; a later one wins."),
    Param::new("release_values", ParamKind::Map, "Values, which win over `values_files`.").aliases(&["values"]),
    Param::new(
        "set_values",
        ParamKind::List(&ParamKind::Options(SET_VALUE_OPTIONS)),
        "Values as `--set` has them, which win over all.",
    ),
];

const SET_VALUE_OPTIONS: &[Param] = &[
    Param::new("value", ParamKind::Text, "`key=value`, or several with commas between them.").required(),
    Param::new("value_type", ParamKind::Choice(&["raw", "string", "json", "file"]), "How the value is read.")
        .default("raw"),
];

pub(super) const COMMAND: (&str, &str) = ("command", "Helm's command line.");
pub(super) const STDOUT: (&str, &str) = ("stdout", "What Helm printed.");
pub(super) const STDERR: (&str, &str) = ("stderr", "Helm's warnings and errors.");

/// Expands a leading `~` in a path. Anything else, such as a URL, is returned as it is.
pub(super) fn expand_tilde(path: &str, context: &Context) -> String {
    if path.starts_with('~') { context.controller().absolute(path).display().to_string() } else { path.into() }
}

pub(super) fn path_option(args: &Args, name: &str, context: &Context) -> Option<String> {
    args.non_empty_text(name).map(|path| expand_tilde(path, context))
}

/// Whether the chart server's certificate is left unchecked. The modules have three names for this option.
pub(super) fn skips_tls_check(args: &Args) -> bool {
    ["insecure_skip_tls_verify", "insecure_registry", "skip_tls_certs_check"].iter().any(|name| args.flag(name))
}

/// Adds the flags that say where the chart comes from.
pub(super) fn with_chart_location(call: HelmCommand, args: &Args, helm: &HelmReader) -> HelmCommand {
    call.options("repo", &helm.repository)
        .options("version", args.non_empty_text("chart_version"))
        .switch("plain-http", args.flag("plain_http"))
        .switch("insecure-skip-tls-verify", skips_tls_check(args))
}

/// Adds the flags that say where the chart comes from, and whether its hooks count.
pub(super) fn with_source(call: HelmCommand, args: &Args, helm: &HelmReader) -> HelmCommand {
    with_chart_location(call, args, helm).switch("no-hooks", args.flag("disable_hook"))
}

/// Adds `values_files`, `release_values` and `set_values`, in that order. Paths are relative to `directory`.
pub(in crate::modules::k8s) fn with_values(
    call: HelmCommand,
    args: &Args,
    context: &Context,
    directory: &Path,
) -> Result<HelmCommand> {
    let files: Vec<_> = args.texts("values_files").iter().map(|file| expand_tilde(file, context)).collect();
    files.iter().try_for_each(|file| context.controller().pending_files.ensure_not_pending(&directory.join(file)))?;
    let decryptor = Decryptor::new(context);
    let mut given = Value::from(args.map("release_values").cloned().unwrap_or_default()).to_json();
    decryptor
        .decrypt_object(&mut given, MacCheck::Verify)
        .map_err(|error| error.at(args.location("release_values")))?;
    let read = |file: &str| decryptor.decrypt_source(context.controller().read_source(&directory.join(file))?);
    let settings: Vec<_> = args.list("set_values").iter().map(|item| parse_set_value(&item.to_json())).collect();
    let mut lower_layers = Map::new();
    // The lower layers matter only to a setting that indexes into a list, so they are read only for such a setting.
    if settings.iter().any(|(_, line)| ["]=", "].", "]["].iter().any(|sign| line.contains(sign))) {
        for file in &files {
            lower_layers.merge(&yaml::load_data(&read(file)?)?.into_map().unwrap_or_default());
        }
        lower_layers.merge(&Value::from(&given).into_map().unwrap_or_default());
    }
    let layer = parse_set_values(&settings, &Value::from(lower_layers).to_json(), &|file| Ok(read(file)?.text.clone()));
    let layer = layer.map_err(|error: Error| error.context("`set_values`").at(args.location("set_values")))?;
    // Helm parses the value of `--values` as a line of CSV.
    let quoted = |file: &String| {
        if file.contains([',', '"']) { format!("\"{}\"", file.replace('"', "\"\"")) } else { file.clone() }
    };
    // Helm cannot read a SOPS file. It is given as a layer, and so are the files after it, since layers come last.
    let is_sops =
        |file: &String| std::fs::read(directory.join(file)).is_ok_and(|content| is_sops_file(&content, file.as_ref()));
    let defaults = args.text("chart_ref").map(|chart| format!("{}/values.yaml", expand_tilde(chart, context)));
    let files: Vec<_> = defaults.filter(is_sops).into_iter().chain(files).collect();
    let (named, layered) = files.split_at(files.iter().position(is_sops).unwrap_or(files.len()));
    let mut call = call.options("values", named.iter().map(quoted));
    for file in layered {
        call = yaml::load_as_kubectl(&read(file)?)?.iter().map(Value::to_json).fold(call, HelmCommand::values);
    }
    Ok(call.values(given).set_values(layer))
}

/// Helm reads a chart's templates itself, and would deploy the ciphertext of one that SOPS has encrypted.
pub(super) fn refuse_encrypted_templates(args: &Args, context: &Context, directory: &Path) -> Result<()> {
    let Some(chart) = args.text("chart_ref") else { return Ok(()) };
    let templates = files_under(&directory.join(expand_tilde(chart, context)).join("templates"), usize::MAX);
    match templates.iter().find(|file| std::fs::read(file).is_ok_and(|content| is_sops_file(&content, file))) {
        Some(file) => Err(Error::new(format!("the template `{}` is encrypted with SOPS", file.display()))
            .hint("move its secrets to one of the `values_files`, or deploy the chart with `k8s_app`")),
        None => Ok(()),
    }
}

/// The contents of those `values_files` that are on this machine.
pub(super) fn read_values_files(args: &Args, context: &Context, directory: &Path) -> Vec<Json> {
    let read = |file: &String| {
        let source = context.controller().read_source(&directory.join(expand_tilde(file, context))).ok()?;
        Some(yaml::load_data(&Decryptor::new(context).decrypt_source(source).ok()?).ok()?.to_json())
    };
    args.texts("values_files").iter().filter_map(read).collect()
}

fn parse_set_value(item: &Json) -> (SetFlag, String) {
    let kind = match text(&item["value_type"]) {
        "string" => SetFlag::Text,
        "json" => SetFlag::Json,
        "file" => SetFlag::File,
        _ => SetFlag::Typed,
    };
    (kind, text(&item["value"]).into())
}
