//! `helm_plugin` and `helm_plugin_info`: Helm's plugins.

use std::path::Path;

use super::errand::{Errand, report_output};
use super::options::{COMMAND, LOGIN, STDERR, STDOUT, expanded, filled, path_option};
use super::target::{Reader, Workstation};
use crate::cluster::helm::HelmCommand;
use crate::cluster::helm::stderr_of;
use crate::cluster::{Json, text};
use crate::contract::{Args, Context, Module, Outcome, Param, ParamKind, Plan, Query, Rule, SettleInput, Spec};
use crate::map;
use crate::value::{Error, Result, Value};

const NAME: Param = Param::new("plugin_name", ParamKind::Text, "The plugin's name.");
const OPTIONS: &[Param] = &[
    Param::new("state", ParamKind::Choice(&["absent", "present", "latest"]), "`latest` updates it.").default("present"),
    NAME,
    Param::new("plugin_path", ParamKind::Text, "Where to install it from: a folder, or a URL."),
    Param::new("plugin_version", ParamKind::Text, "The version to install."),
    Param::new("verify", ParamKind::Bool, "Whether Helm 4 insists on a signature, as it does if this is not given."),
    Param::new("keyring", ParamKind::Text, "A file with the public keys that Helm 4 checks the signature with."),
];
const EXISTS: &str = "Plugin already exists";

pub(super) struct Plugin;

impl Module for Plugin {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_plugin", "community.kubernetes.helm_plugin"],
        summary: "Install, update or remove a Helm plugin",
        params: &[OPTIONS, LOGIN],
        rules: &[
            Rule::RequiredIf("state", "present", &["plugin_path"]),
            Rule::RequiredIf("state", "absent", &["plugin_name"]),
            Rule::RequiredIf("state", "latest", &["plugin_name"]),
        ],
        returns: &[("msg", "What was done."), COMMAND, STDOUT, STDERR, ("rc", "Helm's exit code.")],
        ..Spec::BASE
    };
    type Target = Workstation;
    type Observation = Errand;

    async fn observe(args: &Args, context: &Context, helm: &Reader) -> Result<Errand> {
        let installed = installed(helm).await?;
        let has = |name: &str| installed.iter().any(|plugin| text(&plugin["name"]) == name);
        let (state, name) = (args.required_text("state"), args.required_text("plugin_name"));
        let (mut errand, messages) = if state == "present" {
            let path = expanded(args.required_text("plugin_path"), context);
            let declared = description(&helm.folder().join(&path));
            // Only installing tells a remote plugin's name. Check mode goes by the custom of `helm-NAME`.
            let last = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next().unwrap_or_default();
            let is_there = match &declared {
                Some(plugin) => has(text(&plugin["name"])),
                None => has(name) || (context.check_mode && (has(last) || has(last.trim_start_matches("helm-")))),
            };
            let call = HelmCommand::new(&["plugin", "install"]).options("version", filled(args, "plugin_version"));
            let call = with_verification(call, args, context, helm).await?;
            let errand = Errand::new(helm, format!("Helm plugin {last}"), call.operand(&path), !is_there);
            (errand, [EXISTS, "Plugin installed successfully"])
        } else {
            let (verb, messages) = match state {
                "latest" => ("update", ["Plugin not found", "Plugin updated successfully"]),
                _ => ("uninstall", ["Plugin not found or is already uninstalled", "Plugin uninstalled successfully"]),
            };
            let call = HelmCommand::new(&["plugin", verb]).operand(name);
            (Errand::new(helm, format!("Helm plugin {name}"), call, has(name)), messages)
        };
        errand.result.insert("msg", messages[usize::from(errand.is_needed)]);
        Ok(errand)
    }

    fn plan(_: &Args, errand: &Errand) -> Result<Plan<HelmCommand>> {
        Ok(errand.plan())
    }

    fn continues_after(_: &Args, failure: &Error) -> bool {
        stderr_of(failure).contains("plugin already exists")
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        report_output(applied, result);
        if applied.iter().any(|done| done.failure.is_some()) {
            result.insert("msg", EXISTS);
        }
        Ok(())
    }
}

async fn with_verification(call: HelmCommand, args: &Args, context: &Context, helm: &Reader) -> Result<HelmCommand> {
    helm.require_4(args, &["keyring"]).await?;
    let verify = args.get("verify").and_then(Value::to_boolean);
    if verify.is_some() && !helm.is_4().await? {
        if verify == Some(true) {
            context.warn("the plugin's signature is not checked: `verify` needs Helm 4");
        }
        return Ok(call);
    }
    Ok(call.options("verify", verify).options("keyring", path_option(args, "keyring", context)))
}

pub(super) struct PluginInfo;

impl Query for PluginInfo {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.helm_plugin_info", "community.kubernetes.helm_plugin_info"],
        summary: "List Helm's plugins",
        params: &[&[NAME], LOGIN],
        returns: &[("plugin_list", "The `name`, `version` and `description` of each."), COMMAND, STDOUT, STDERR],
        ..Spec::BASE
    };
    type Target = Workstation;

    async fn observe(args: &Args, _: &Context, helm: &Reader) -> Result<Outcome> {
        let is_asked = |plugin: &&Json| filled(args, "plugin_name").is_none_or(|name| plugin["name"] == name);
        let entry = |plugin: &Json| {
            let description = plugin.get("description").unwrap_or(&plugin["config"]["shortHelp"]);
            let version = Value::from(&plugin["version"]).to_string();
            map! { "name" => text(&plugin["name"]), "version" => version, "description" => text(description).trim() }
        };
        let mut result = helm.plugins().await?.result_fields();
        result.insert("plugin_list", installed(helm).await?.iter().filter(is_asked).map(entry).collect::<Value>());
        result.insert("changed", false);
        Ok(result.into())
    }
}

/// From their own files, since the columns of `helm plugin list` differ between versions.
async fn installed(helm: &Reader) -> Result<Vec<Json>> {
    let places = helm.setting("HELM_PLUGINS").await?;
    let folders = std::env::split_paths(&places).filter_map(|place| place.read_dir().ok()).flatten().flatten();
    let mut folders: Vec<_> = folders.map(|entry| entry.path()).collect();
    folders.sort();
    Ok(folders.iter().filter_map(|folder| description(folder)).collect())
}

fn description(folder: &Path) -> Option<Json> {
    serde_yaml::from_slice(&std::fs::read(folder.join("plugin.yaml")).ok()?).ok()
}
