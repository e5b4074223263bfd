//! The `group` module.

use super::{LOOKUP_FUNCTIONS, checked_name, flags_with_values, set_field, split_entry};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, SideEffects, Spec};
use crate::map;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, enabled_flags, program, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result};

const READ_SCRIPT: &str = r#"has groupadd
part "group/$name"; entry group "$name""#;

const MEMBERS_SCRIPT: &str = r#"entry group "$1" | cut -d: -f4 | tr , " ""#;

pub(crate) struct Group;

impl Module for Group {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.group"],
        summary: "Creates, renumbers or removes a group.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The group's name.").required(),
            Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether it exists.").default("present"),
            Param::new("gid", ParamKind::Int, "Its number."),
            Param::new("system", ParamKind::Bool, "Gives a new group a number of the system's range.").default("false"),
            Param::new("non_unique", ParamKind::Bool, "Allows a `gid` that another group has."),
            Param::new("gid_min", ParamKind::Int, "The lowest number to choose for a new group."),
            Param::new("gid_max", ParamKind::Int, "The highest number to choose for a new group."),
            Param::new("force", ParamKind::Bool, "Removes it even if it is a user's primary group.").default("false"),
            Param::new("local", ParamKind::Bool, "The programs of libuser are not used.")
                .default("false")
                .unsupported(),
        ]],
        rules: &[Rule::RequiredIf("non_unique", "true", &["gid"])],
        returns: &[
            ("name", "The group's name."),
            ("state", "The option of that name."),
            ("gid", "Its number, if it exists."),
            ("system", "The option of that name, if it exists."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
        let read = Script::new(READ_SCRIPT).with_var("name", checked_name(args, &["name"])?);
        SystemSnapshot::take(host, context, Script::new(LOOKUP_FUNCTIONS).then(read)).await
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let name = args.required_text("name");
        let old = snapshot.entry("group", name).map(split_entry::<4>);
        let commands = GroupCommands { name, has_shadow_tools: snapshot.has("has/groupadd") };
        let desired_gid = args.int("gid").map(|gid| gid.to_string());
        let (command, undo, new) = match (old, args.text("state") == Some("present"), desired_gid.as_deref()) {
            (None, true, gid) => {
                (commands.add(args)?, vec![commands.remove(Vec::new())], Some(gid.unwrap_or_default()))
            }
            (Some([_, _, old, _]), true, Some(gid)) if old != gid => {
                (commands.renumber(gid, args.flag("non_unique")), vec![commands.renumber(old, true)], Some(gid))
            }
            (Some([_, _, gid, members]), false, _) => {
                (commands.remove(enabled_flags(args, &[("force", "-f")])), commands.restore(gid, members), None)
            }
            _ => return Ok(Plan { result: result_fields(args, snapshot), changes: Vec::new() }),
        };
        let diff_text = |gid: Option<&str>| match gid {
            Some("") => format!("name: {name}\n"),
            Some(gid) => format!("name: {name}\ngid: {gid}\n"),
            None => String::new(),
        };
        let before = snapshot.entry("group", name);
        let prediction = match (old, new) {
            (None, _) => Prediction::new(Action::Create, before),
            (_, None) => Prediction::new(Action::Delete, before),
            // The group's files keep the old number, and so no longer belong to it.
            _ => Prediction::new(Action::Update, before).with_side_effects(SideEffects::Target),
        };
        let change = SystemChange {
            prediction,
            commands: vec![command],
            undo,
            dependents: old.is_none().then(|| shell_program(&[LOOKUP_FUNCTIONS, MEMBERS_SCRIPT], [name])),
            diff: Some((diff_text(old.map(|old| old[2])), diff_text(new))),
            simulated: vec![(format!("group/{name}"), new.map(|gid| format!("{name}:x:{gid}:")).unwrap_or_default())],
            ..SystemChange::default()
        };
        let probe = shell_program(&[LOOKUP_FUNCTIONS, r#"entry group "$1" | cut -d: -f1,3"#], [name]);
        Ok(Plan {
            result: Map::new(),
            changes: vec![snapshot.resource(format!("group {name}"), probe).plan_change(change)],
        })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, applied, result, .. } = input;
        if !applied.is_empty() {
            *result = result_fields(args, &Self::observe(args, context, host).await?);
        }
        Ok(())
    }
}

fn result_fields(args: &Args, snapshot: &SystemSnapshot) -> Map {
    let mut result = map! { "name" => args.text("name"), "state" => args.text("state") };
    if let Some([_, _, gid]) = snapshot.entry("group", args.required_text("name")).map(split_entry) {
        result.insert("system", args.flag("system"));
        result.extend(gid.parse::<u32>().ok().map(|gid| ("gid".into(), gid.into())));
    }
    result
}

/// Builds the commands for one group, with the shadow tools if the host has them and otherwise with BusyBox.
struct GroupCommands<'a> {
    name: &'a str,
    has_shadow_tools: bool,
}

impl GroupCommands<'_> {
    fn pick(&self, shadow: &'static str, busybox: &'static str) -> &'static str {
        if self.has_shadow_tools { shadow } else { busybox }
    }

    fn add(&self, args: &Args) -> Result<HostProgram> {
        let mut shadow_only_flags =
            flags_with_values(args, &[("gid_min", "-K", "GID_MIN="), ("gid_max", "-K", "GID_MAX=")]);
        shadow_only_flags.extend(enabled_flags(args, &[("non_unique", "-o")]));
        if !self.has_shadow_tools && !shadow_only_flags.is_empty() {
            return Err(unsupported("`gid_min`, `gid_max` or `non_unique` on a host that lacks `groupadd`"));
        }
        if args.int("gid").is_some_and(i64::is_negative) {
            return Err(Error::new("`gid` cannot be negative").at(args.location("gid")));
        }
        let gid = flags_with_values(args, &[("gid", "-g", "")]);
        let system = enabled_flags(args, &[("system", self.pick("-r", "-S"))]);
        Ok(program(
            [vec![self.pick("groupadd", "addgroup").into()], gid, system, shadow_only_flags, vec![self.name.into()]]
                .concat(),
        ))
    }

    fn restore(&self, gid: &str, members: &str) -> Vec<HostProgram> {
        let join = |user| {
            if self.has_shadow_tools {
                program(["usermod", "-a", "-G", self.name, user])
            } else {
                program(["addgroup", user, self.name])
            }
        };
        let add = program([self.pick("groupadd", "addgroup"), "-g", gid, self.name]);
        [add].into_iter().chain(members.split_terminator(',').map(join)).collect()
    }

    fn renumber(&self, gid: &str, may_be_shared: bool) -> HostProgram {
        if !self.has_shadow_tools {
            return set_field("group", self.name, 3, gid);
        }
        program(["groupmod", "-g", gid].into_iter().chain(may_be_shared.then_some("-o")).chain([self.name]))
    }

    fn remove(&self, flags: Vec<String>) -> HostProgram {
        program([vec![self.pick("groupdel", "delgroup").into()], flags, vec![self.name.into()]].concat())
    }
}
