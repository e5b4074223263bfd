//! `helm_plugin` and `helm_plugin_info`: manage and list Helm's plugins.

use std::path::Path;

use super::call::{HelmCall, report_output};
use super::description::{describe_plugin, read_for_plan};
use super::operation::HelmOperation;
use super::options::{AUTH_OPTIONS, COMMAND, STDERR, STDOUT, expand_tilde, path_option};
use super::target::{HelmReader, LocalHelm};
use crate::cluster::helm::HelmCommand;
use crate::cluster::helm::stderr_of;
use crate::cluster::{Json, text};
use crate::contract::{Action, Args, Context, Module, Outcome, Param, ParamKind, Plan, Query, Rule, SettleInput, Spec};
use crate::map;
use crate::value::{Error, Result, Value};

const NAME: Param = Param::new("plugin_name", ParamKind::Text, "The plugin's name.");
const OPTIONS: &[Param] = &[
    Param::new("state", ParamKind::Choice(&["absent", "present", "latest"]), "`latest` updates it.").default("present"),
    NAME,
    Param::new("plugin_path", ParamKind::Text, "Where to install it from: a directory, or a URL."),
    Param::new("plugin_version", ParamKind::Text, "The version to install."),
    Param::new("verify", ParamKind::Bool, "Whether Helm 4 insists on a signature, as it does if this is not given."),
    Param::new("keyring", ParamKind::Text, "A file with the public keys that Helm 4 checks the signature with."),
];
const ALREADY_EXISTS: &str = "Plugin already exists";

pub(super) struct HelmPlugin;

impl Module for HelmPlugin {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_plugin", "community.kubernetes.helm_plugin"],
        summary: "Install, update or remove a Helm plugin",
        params: &[OPTIONS, AUTH_OPTIONS],
        rules: &[
            Rule::RequiredIf("state", "present", &["plugin_path"]),
            Rule::RequiredIf("state", "absent", &["plugin_name"]),
            Rule::RequiredIf("state", "latest", &["plugin_name"]),
        ],
        returns: &[("msg", "What was done."), COMMAND, STDOUT, STDERR, ("rc", "Helm's exit code.")],
        ..Spec::BASE
    };
    type Target = LocalHelm;
    type Observation = HelmCall;

    async fn observe(args: &Args, context: &Context, helm: &HelmReader) -> Result<HelmCall> {
        let installed = installed_plugins(helm).await?;
        let is_installed = |name: &str| installed.iter().any(|plugin| text(&plugin["name"]) == name);
        let state = args.required_text("state");
        let name = args.required_text("plugin_name");
        let (mut helm_call, messages) = if state == "present" {
            let path = expand_tilde(args.required_text("plugin_path"), context);
            let declared = read_plugin_metadata(&helm.directory().join(&path));
            // A remote plugin's name is known only after it is installed. Check mode guesses it from the convention
            // that a plugin's repository is named `helm-NAME`. A run that is bound to a plan keeps to that guess.
            let basename = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next().unwrap_or_default();
            let is_present = match &declared {
                Some(plugin) => is_installed(text(&plugin["name"])),
                None => {
                    is_installed(name)
                        || ((context.check_mode || context.binding.is_some())
                            && (is_installed(basename) || is_installed(basename.trim_start_matches("helm-"))))
                }
            };
            let call =
                HelmCommand::new(&["plugin", "install"]).options("version", args.non_empty_text("plugin_version"));
            let call = with_verification(call, args, context, helm).await?;
            let helm_call = HelmCall::new(helm, format!("Helm plugin {basename}"), call.operand(&path), !is_present);
            let mut helm_call = helm_call.with_action(Action::Create, ());
            if !is_present {
                let content = async { describe_plugin(&path, helm.directory()) };
                helm_call.operation.sources = read_for_plan(context, content).await;
            }
            (helm_call, [ALREADY_EXISTS, "Plugin installed successfully"])
        } else {
            let (verb, messages) = match state {
                "latest" => ("update", ["Plugin not found", "Plugin updated successfully"]),
                _ => ("uninstall", ["Plugin not found or is already uninstalled", "Plugin uninstalled successfully"]),
            };
            let call = HelmCommand::new(&["plugin", verb]).operand(name);
            let action = if state == "latest" { Action::Update } else { Action::Delete };
            let plugin = installed.iter().find(|plugin| plugin["name"] == name).cloned();
            let helm_call = HelmCall::new(helm, format!("Helm plugin {name}"), call, plugin.is_some());
            (helm_call.with_action(action, plugin), messages)
        };
        helm_call.result.insert("msg", messages[usize::from(helm_call.is_needed)]);
        Ok(helm_call)
    }

    fn plan(_: &Args, helm_call: &HelmCall) -> Result<Plan<HelmOperation>> {
        Ok(helm_call.plan())
    }

    fn continues_after(_: &Args, failure: &Error) -> bool {
        stderr_of(failure).contains("plugin already exists")
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        if applied.iter().any(|call| call.failure.is_some()) {
            result.insert("msg", ALREADY_EXISTS);
        }
        Ok(())
    }
}

async fn with_verification(
    call: HelmCommand,
    args: &Args,
    context: &Context,
    helm: &HelmReader,
) -> Result<HelmCommand> {
    helm.require_helm_4(args, &["keyring"]).await?;
    let verify = args.get("verify").and_then(Value::to_boolean);
    if verify.is_some() && !helm.is_helm_4().await? {
        if verify == Some(true) {
            context.warn("the plugin's signature is not checked: `verify` needs Helm 4");
        }
        return Ok(call);
    }
    Ok(call.options("verify", verify).options("keyring", path_option(args, "keyring", context)))
}

pub(super) struct HelmPluginInfo;

impl Query for HelmPluginInfo {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_plugin_info", "community.kubernetes.helm_plugin_info"],
        summary: "List Helm's plugins",
        params: &[&[NAME], AUTH_OPTIONS],
        returns: &[("plugin_list", "The `name`, `version` and `description` of each."), COMMAND, STDOUT, STDERR],
        ..Spec::BASE
    };
    type Target = LocalHelm;

    async fn observe(args: &Args, _: &Context, helm: &HelmReader) -> Result<Outcome> {
        let is_requested =
            |plugin: &&Json| args.non_empty_text("plugin_name").is_none_or(|name| plugin["name"] == name);
        let entry = |plugin: &Json| {
            let description = plugin.get("description").unwrap_or(&plugin["config"]["shortHelp"]);
            let version = Value::from(&plugin["version"]).to_string();
            map! { "name" => text(&plugin["name"]), "version" => version, "description" => text(description).trim() }
        };
        let mut result = helm.list_plugins().await?.result_fields();
        result.insert(
            "plugin_list",
            installed_plugins(helm).await?.iter().filter(is_requested).map(entry).collect::<Value>(),
        );
        result.insert("changed", false);
        Ok(result.into())
    }
}

/// Reads each installed plugin's `plugin.yaml`. The columns of `helm plugin list` differ between Helm versions.
async fn installed_plugins(helm: &HelmReader) -> Result<Vec<Json>> {
    let search_path = helm.env_path("HELM_PLUGINS").await?;
    let directories = std::env::split_paths(&search_path).filter_map(|path| path.read_dir().ok()).flatten().flatten();
    let mut directories: Vec<_> = directories.map(|entry| entry.path()).collect();
    directories.sort();
    Ok(directories.iter().filter_map(|directory| read_plugin_metadata(directory)).collect())
}

fn read_plugin_metadata(directory: &Path) -> Option<Json> {
    serde_yaml::from_slice(&std::fs::read(directory.join("plugin.yaml")).ok()?).ok()
}
