//! The `alternatives` module.

use std::collections::BTreeMap;

use super::link_group::{Alternative, LinkGroup, Subcommand};
use super::{probe_linux, report_missing, require_program};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Rule, SideEffects, Spec};
use crate::map;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, safe_argument, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Result, Value};

const PROGRAM: &str = "update-alternatives";
const SHOW_SCRIPT: &str = r#"LC_ALL=C update-alternatives --display "$1" 2>/dev/null"#;
const DEFAULT_PRIORITY: i64 = 50;
const STATES: &[&str] = &["selected", "present", "auto", "absent"];

const SUBCOMMAND_PARAMS: &[Param] = &[
    Param::new("name", ParamKind::Text, "Its generic name.").required(),
    Param::new("link", ParamKind::Text, "Its generic path.").required(),
    Param::new("path", ParamKind::Text, "The real file.").required(),
];

pub(in crate::modules::host::system) struct Alternatives;

pub(in crate::modules::host::system) struct Observed {
    snapshot: SystemSnapshot,
    group: LinkGroup,
    path: String,
    link: Option<String>,
    /// What the task wants at `path`, unless that is nothing.
    wanted: Option<Alternative>,
}

impl Module for Alternatives {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.alternatives"],
        summary: "Installs, selects or removes one of the programs that share a generic name.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The generic name, such as `editor`.").required(),
            Param::new("path", ParamKind::Text, "The real program."),
            Param::new("link", ParamKind::Text, "The generic path. A new name needs it."),
            Param::new("priority", ParamKind::Int, "In auto mode, the highest wins. A new alternative gets 50."),
            Param::new("state", ParamKind::Choice(STATES), "`present` only installs it; `auto` also sets that mode.")
                .default("selected"),
            Param::new("subcommands", ParamKind::List(&ParamKind::Options(SUBCOMMAND_PARAMS)), "Links that follow it.")
                .aliases(&["slaves"]),
            Param::new("family", ParamKind::Text, "name the alternative by its `path`").unsupported(),
        ]],
        rules: &[Rule::AtLeastOne(&["path", "family"])],
        returns: &[("msg", "What was done.")],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let name = safe_argument(args, "name", args.required_text("name"))?;
        let path = host.expand(safe_argument(args, "path", args.required_text("path"))?).await?;
        let probe = Script::new(r#"has update-alternatives; part "alternatives/$1""#).args([name]);
        let snapshot = probe_linux(host, context, probe.then(Script::new(SHOW_SCRIPT))).await?;
        require_program(&snapshot, context, PROGRAM)?;
        let group = LinkGroup::parse(name, snapshot.entry("alternatives", name).unwrap_or_default());
        let link = match args.non_empty_text("link") {
            Some(link) => Some(host.expand(safe_argument(args, "link", link)?).await?),
            None => group.link.clone(),
        };
        let installed = group.alternatives.get(&path);
        let mut wanted = installed.cloned().unwrap_or(Alternative { priority: DEFAULT_PRIORITY, ..Default::default() });
        wanted.priority = args.int("priority").unwrap_or(wanted.priority);
        if args.get("subcommands").is_some() {
            wanted.subcommands = requested_subcommands(args, host).await?;
        }
        let wanted = (args.text("state") != Some("absent")).then_some(wanted);
        let replaces = wanted.as_ref() != installed;
        if installed.is_some_and(|it| it.is_incomplete && (replaces || args.get("subcommands").is_some()))
            || (installed.is_some() && replaces && link.is_none())
        {
            return Err(unsupported("changing this alternative, because the host does not show all of it"));
        }
        if replaces && wanted.is_some() {
            let found = host.files().stat(&[StatRequest::literal(path.as_ref())], None, None).await?;
            if found.entries[0].resolved().node.is_none() {
                let error = Error::new(format!("Specified path {path} does not exist")).at(args.location("path"));
                report_missing(&snapshot, context, &format!("`{path}`"), error)?;
            }
            if link.is_none() {
                let error = Error::new("the alternative has to be installed, but the task is missing the link");
                report_missing(
                    &snapshot,
                    context,
                    &format!("the alternatives for `{name}`"),
                    error.at(args.location("name")),
                )?;
            }
        }
        Ok(Observed { snapshot, group, path, link, wanted })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let Observed { snapshot, group, path, link, wanted } = observed;
        let (name, mut after) = (&*group.name, group.clone());
        let mut steps = Vec::new();
        match wanted {
            _ if wanted.as_ref() == group.alternatives.get(path) => {}
            Some(wanted) => {
                after.link.clone_from(link);
                after.alternatives.insert(path.clone(), wanted.clone());
                let command = install(name, link.as_deref().unwrap_or_default(), path, wanted);
                steps.push((command, format!("Install alternative '{path}' for '{name}'.")));
            }
            None => {
                after.alternatives.remove(path);
                steps.push((
                    program([PROGRAM, "--remove", name, path]),
                    format!("Remove alternative '{path}' from '{name}'."),
                ));
            }
        }
        after.reselect();
        match args.required_text("state") {
            "selected" if group.selected.as_ref() != Some(path) || after.selected != group.selected => {
                (after.is_manual, after.selected) = (true, Some(path.clone()));
                steps
                    .push((program([PROGRAM, "--set", name, path]), format!("Set alternative '{path}' for '{name}'.")));
            }
            "auto" if group.is_manual => {
                after.is_manual = false;
                after.reselect();
                steps.push((program([PROGRAM, "--auto", name]), format!("Set alternative to auto for '{name}'.")));
            }
            _ => {}
        }
        let (commands, messages): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let result = map! { "msg" => messages.join(" ") };
        if commands.is_empty() {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let action = match (group.alternatives.contains_key(path), wanted) {
            (false, _) => Action::Create,
            (true, Some(_)) => Action::Update,
            (true, None) => Action::Delete,
        };
        let resource = snapshot.resource(format!("alternatives for {name}"), shell_program(&[SHOW_SCRIPT], [name]));
        let change = resource.plan_change(SystemChange {
            commands,
            undo: undo_commands(observed),
            diff: Some((group.to_string(), after.to_string())),
            simulated: vec![(format!("alternatives/{name}"), after.to_string())],
            // Check mode does not see the links that the program makes.
            prediction: Prediction::new(action, group.to_string()).with_side_effects(SideEffects::Target),
            ..SystemChange::default()
        });
        Ok(Plan { result, changes: vec![change] })
    }
}

async fn requested_subcommands(args: &Args, host: &HostReader) -> Result<BTreeMap<String, Subcommand>> {
    let mut subcommands = BTreeMap::new();
    for given in args.list("subcommands") {
        let text = |option| safe_argument(args, "subcommands", given.get(option).and_then(Value::as_str).unwrap_or(""));
        let subcommand =
            Subcommand { link: host.expand(text("link")?).await?, path: host.expand(text("path")?).await? };
        subcommands.insert(text("name")?.into(), subcommand);
    }
    Ok(subcommands)
}

fn install(name: &str, link: &str, path: &str, alternative: &Alternative) -> HostProgram {
    let priority = alternative.priority.to_string();
    let subcommands = alternative.subcommands.iter().flat_map(|(name, it)| ["--slave", &it.link, name, &it.path]);
    program([PROGRAM, "--install", link, name, path, &priority].into_iter().chain(subcommands))
}

fn undo_commands(Observed { group, path, link, wanted, .. }: &Observed) -> Vec<HostProgram> {
    let name = &*group.name;
    let earlier_link = group.link.as_deref().or(link.as_deref()).unwrap_or_default();
    let reinstall = |(path, alternative): (&String, _)| install(name, earlier_link, path, alternative);
    let mut commands = Vec::new();
    match group.alternatives.get_key_value(path) {
        earlier if earlier.map(|(_, alternative)| alternative) == wanted.as_ref() => {}
        Some(earlier) => commands.push(reinstall(earlier)),
        None => {
            commands.push(program([PROGRAM, "--remove", name, path]));
            // An installation moves the generic path of the whole group.
            let is_moved = group.link.is_some() && group.link != *link;
            commands.extend(group.alternatives.iter().next().filter(|_| is_moved).map(reinstall));
        }
    }
    if !group.alternatives.is_empty() {
        // Among equal priorities, auto mode keeps what is selected.
        commands.extend(group.selected.as_deref().map(|selected| program([PROGRAM, "--set", name, selected])));
        commands.extend((!group.is_manual).then(|| program([PROGRAM, "--auto", name])));
    }
    commands
}
