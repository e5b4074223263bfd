//! `group`.

use super::{LOOKUP, checked_name, fields, set_field, valued};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{Step, flags, program, script};
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Map, Result};

const READ: &str = r#"has groupadd
part "group/$name"; entry group "$name""#;

const MEMBERS: &str = r#"entry group "$1" | cut -d: -f4 | tr , " ""#;

pub struct Group;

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
    type Target = Host;
    type Observation = Reading;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Reading> {
        let read = Script::new(READ).with_var("name", checked_name(args, &["name"])?);
        Reading::take(host, context, Script::new(LOOKUP).then(read)).await
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let name = args.required_text("name");
        let old = seen.about("group", name).map(fields::<4>);
        let tools = Tools { name, has_shadow: seen.has("has/groupadd") };
        let wanted = args.int("gid").map(|gid| gid.to_string());
        let (commands, undo, new) = match (old, args.text("state") == Some("present"), wanted.as_deref()) {
            (None, true, gid) => (tools.add(args)?, Some(tools.remove(Vec::new())), Some(gid.unwrap_or_default())),
            (Some([_, _, old, _]), true, Some(gid)) if old != gid => {
                (tools.renumber(gid, args.flag("non_unique")), Some(tools.renumber(old, true)), Some(gid))
            }
            (Some([_, _, gid, members]), false, _) => {
                let undo = members.is_empty().then(|| program([tools.pick("groupadd", "addgroup"), "-g", gid, name]));
                (tools.remove(flags(args, &[("force", "-f")])), undo, None)
            }
            _ => return Ok(Plan { result: described(args, seen), changes: Vec::new() }),
        };
        let shown = |gid: Option<&str>| match gid {
            Some("") => format!("name: {name}\n"),
            Some(gid) => format!("name: {name}\ngid: {gid}\n"),
            None => String::new(),
        };
        let step = Step {
            commands: vec![commands],
            undo: undo.into_iter().collect(),
            dependents: old.is_none().then(|| script(&[LOOKUP, MEMBERS], [name])),
            diff: Some((shown(old.map(|old| old[2])), shown(new))),
            assumed: vec![(format!("group/{name}"), new.map(|gid| format!("{name}:x:{gid}:")).unwrap_or_default())],
        };
        let probe = script(&[LOOKUP, r#"entry group "$1" | cut -d: -f1,3"#], [name]);
        Ok(Plan { result: Map::new(), changes: vec![seen.managed(format!("group {name}"), probe).change(step)] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, applied, result, .. } = input;
        if !applied.is_empty() {
            *result = described(args, &Self::observe(args, context, host).await?);
        }
        Ok(())
    }
}

fn described(args: &Args, seen: &Reading) -> Map {
    let mut result = map! { "name" => args.text("name"), "state" => args.text("state") };
    if let Some([_, _, gid]) = seen.about("group", args.required_text("name")).map(fields) {
        result.insert("system", args.flag("system"));
        result.extend(gid.parse::<u32>().ok().map(|gid| ("gid".into(), gid.into())));
    }
    result
}

struct Tools<'a> {
    name: &'a str,
    has_shadow: bool,
}

impl Tools<'_> {
    fn pick(&self, shadow: &'static str, busybox: &'static str) -> &'static str {
        if self.has_shadow { shadow } else { busybox }
    }

    fn add(&self, args: &Args) -> Result<Program> {
        let mut rare = valued(args, &[("gid_min", "-K", "GID_MIN="), ("gid_max", "-K", "GID_MAX=")]);
        rare.extend(flags(args, &[("non_unique", "-o")]));
        if !self.has_shadow && !rare.is_empty() {
            return Err(unsupported("`gid_min`, `gid_max` or `non_unique` on a host that lacks `groupadd`"));
        }
        if args.int("gid").is_some_and(i64::is_negative) {
            return Err(Error::new("`gid` cannot be negative").at(args.location("gid")));
        }
        let (gid, system) = (valued(args, &[("gid", "-g", "")]), flags(args, &[("system", self.pick("-r", "-S"))]));
        Ok(program(
            [vec![self.pick("groupadd", "addgroup").into()], gid, system, rare, vec![self.name.into()]].concat(),
        ))
    }

    fn renumber(&self, gid: &str, may_be_shared: bool) -> Program {
        if !self.has_shadow {
            return set_field("group", self.name, 3, gid);
        }
        program(["groupmod", "-g", gid].into_iter().chain(may_be_shared.then_some("-o")).chain([self.name]))
    }

    fn remove(&self, flags: Vec<String>) -> Program {
        program([vec![self.pick("groupdel", "delgroup").into()], flags, vec![self.name.into()]].concat())
    }
}
