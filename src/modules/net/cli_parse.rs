//! `cli_parse`: parses text, or a command's output, into data.

use crate::contract::{Args, Context, ModuleEntry, Outcome, Param, ParamKind, Rule, Spec, Transport};
use crate::map;
use crate::text::textfsm;
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub(super) const ENTRY: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const PARSER_PARAMS: &[Param] = &[
    Param::new("name", ParamKind::Text, "`ansible.utils.textfsm` or `ansible.utils.json`.").required(),
    Param::new("template_path", ParamKind::Text, "The template. By default, `templates/OS_THE_COMMAND.textfsm`."),
    Param::new("command", ParamKind::Text, "The command in the default template's name."),
    Param::new("os", ParamKind::Text, "The platform in the default template's name."),
    Param::new("vars", ParamKind::Map, "Only other parsers take variables.").unsupported(),
];

const SPEC: &Spec = &Spec {
    names: &["ansible.utils.cli_parse", "ansible.netcommon.cli_parse"],
    summary: "Parses text, or the output of a command on a device or a host.",
    params: &[&[
        Param::new("command", ParamKind::Text, "The command to run."),
        Param::new("text", ParamKind::Text, "The text, in place of a command."),
        Param::new("parser", ParamKind::Options(PARSER_PARAMS), "How to parse it.").required(),
        Param::new("set_fact", ParamKind::Text, "The name of a fact that gets the data."),
    ]],
    rules: &[Rule::AtMostOne(&["command", "text"]), Rule::AtLeastOne(&["command", "text"])],
    returns: &[("parsed", "The data."), ("stdout", "The command's output."), ("stdout_lines", "Its lines.")],
    ..Spec::BASE
};

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let template = template_path(args, context)?;
    let mut result = Map::new();
    if let Some(command) = args.get("command") {
        let on_device = Transport::of(context)? == Transport::NetworkCli;
        let (module, option) = if on_device { ("cli_command", "command") } else { ("shell", "cmd") };
        let ran = context.execute_module_named(module, &map! { option => command }).await?;
        if ran.failure.is_some() || ran.result.is_true("skipped") {
            return Ok(ran);
        }
        result.extend(
            ran.result.into_iter().filter(|(name, _)| matches!(name.as_str(), Some("stdout" | "stdout_lines"))),
        );
    }
    let text = result.get("stdout").and_then(Value::as_str).or(args.text("text")).unwrap_or_default();
    let parsed = match template {
        Some(template) => textfsm::parse(&template, text),
        None => serde_json::from_str(text).map_err(|cause| Error::new(format!("the text is not JSON: {cause}"))),
    };
    let parsed: Value = parsed.map_err(|error| error.at(args.location("parser")))?;
    if let Some(name) = args.text("set_fact") {
        result.insert("ansible_facts", map! { name => &parsed });
    }
    result.insert("parsed", parsed);
    Ok(result.into())
}

/// The path of the TextFSM template, or `None` for the JSON parser.
fn template_path(args: &Args, context: &Context) -> Result<Option<std::path::PathBuf>> {
    let option = |name| args.get("parser")?.get(name)?.as_str();
    match option("name").unwrap_or_default() {
        "ansible.utils.json" | "ansible.netcommon.json" => return Ok(None),
        "ansible.utils.textfsm" | "ansible.netcommon.textfsm" => {}
        other => {
            return Err(Error::of_kind(
                ErrorKind::Unsupported,
                format!("runbook does not support the parser `{other}`"),
            )
            .hint("there are `ansible.utils.textfsm` and `ansible.utils.json`")
            .at(args.location("parser")));
        }
    }
    let default_name = || -> Result<String> {
        let known = [context.scope.variable("ansible_network_os")?, context.scope.variable("ansible_distribution")?];
        let known = known.iter().flatten().find_map(|name| name.as_str()?.rsplit('.').next()).map(str::to_lowercase);
        let parts = option("os").or(known.as_deref()).zip(option("command").or(args.text("command")));
        let (os, command) = parts.ok_or_else(|| Error::new("`parser` needs `template_path`, or `os` and `command`"))?;
        Ok(format!("{os}_{}.textfsm", command.replace(' ', "_").to_lowercase()))
    };
    let name = option("template_path").map_or_else(default_name, |path| Ok(path.into()));
    name.and_then(|name| context.scope.find_file("templates", &name))
        .map(Some)
        .map_err(|error| error.at(args.location("parser")))
}
