//! `systemd_service`.

use super::{AT_BOOT, ENABLED, RUNNING, STATE, Switch, checked_name, require};
use crate::contract::{Args, Context, Module, ModuleEntry, Outcome, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{Step, after, flags, program, script};
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

pub const SYSTEMD: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.systemd_service", "ansible.builtin.systemd"],
    summary: "Starts, stops, enables and masks a unit of systemd.",
    params: &[&[
        Param::new("name", ParamKind::Text, "The unit.").aliases(&["service", "unit"]),
        STATE,
        ENABLED,
        Param::new("masked", ParamKind::Bool, "Whether it is barred from starting."),
        Param::new("daemon_reload", ParamKind::Bool, "First has systemd read its units again.")
            .aliases(&["daemon-reload"]),
        Param::new("daemon_reexec", ParamKind::Bool, "First has systemd start itself anew.")
            .aliases(&["daemon-reexec"]),
        Param::new("scope", ParamKind::Choice(&["system", "user", "global"]), "Whose unit it is.").default("system"),
        Param::new("force", ParamKind::Bool, "Replaces links that are in the way."),
        Param::new("no_block", ParamKind::Bool, "Does not wait for the unit to start or stop."),
    ]],
    rules: &[
        Rule::AtLeastOne(&["state", "enabled", "masked", "daemon_reload", "daemon_reexec"]),
        Rule::Requires("state", &["name"]),
        Rule::Requires("enabled", &["name"]),
        Rule::Requires("masked", &["name"]),
    ],
    returns: &[
        ("name", "The unit."),
        ("status", "Its properties before the task, from `systemctl show`."),
        ("state", "`started` or `stopped`, if `state` is given."),
        ("enabled", "Whether it is enabled, if `enabled` is given."),
    ],
    ..Spec::BASE
};

/// A user's systemd is found through this folder, which `become` does not set.
const SESSION: &str = r#"export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}""#;

/// Takes the scope's flag and the unit.
const READ: &str = r#"command -v systemctl >/dev/null || { echo 'the host lacks the program `systemctl`' >&2; exit 127; }
part show; systemctl "$1" show -- "$2" 2>&1
part unit_file; systemctl "$1" is-enabled -- "$2" 2>/dev/null
[ "$1" != --system ] || [ ! -e "/etc/init.d/${2%.service}" ] || part init_script
[ "${SYSTEMD_OFFLINE-}" != 1 ] && ! systemd-detect-virt -q --chroot 2>/dev/null || part offline"#;

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    after::<Daemon, Unit>(args, context).await
}

fn scope(args: &Args) -> String {
    format!("--{}", args.required_text("scope"))
}

fn systemctl(args: &Args, words: &[&str]) -> Program {
    let scope = (args.text("scope") != Some("system")).then(|| scope(args));
    let options = scope.into_iter().chain(flags(args, &[("no_block", "--no-block"), ("force", "--force")]));
    let words = ["systemctl".into()].into_iter().chain(options).chain(words.iter().map(|word| (*word).to_owned()));
    if args.text("scope") == Some("user") { script(&[SESSION, r#"exec "$@""#], words) } else { program(words) }
}

/// The first half of the module, which has systemd read the units that the second half looks at.
struct Daemon;

impl Module for Daemon {
    const SPEC: &'static Spec = SPEC;
    type Target = Host;
    type Observation = Reading;

    async fn observe(_: &Args, context: &Context, _: &Reader) -> Result<Reading> {
        Ok(Reading::blank(context))
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let verbs = flags(args, &[("daemon_reload", "daemon-reload"), ("daemon_reexec", "daemon-reexec")]);
        let commands: Vec<_> = verbs.iter().map(|verb| systemctl(args, &[verb])).collect();
        let daemon = seen.managed("systemd".into(), program(["true"]));
        let change = (!commands.is_empty()).then(|| daemon.change(Step { commands, ..Step::default() }));
        Ok(Plan { result: map! { "changed" => false }, changes: change.into_iter().collect() })
    }
}

pub(super) struct Unit;

impl Module for Unit {
    const SPEC: &'static Spec = SPEC;
    type Target = Host;
    type Observation = Reading;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Reading> {
        if args.get("name").is_none() {
            return Ok(Reading::blank(context));
        }
        let name = checked_name(args)?;
        let seen =
            Reading::take(host, context, Script::new(SESSION).then(Script::new(READ).args([&scope(args), name])))
                .await?;
        let is_loaded = property(&seen, "LoadState").is_some_and(|state| state != "not-found");
        let exists = is_loaded || seen.has("init_script") || !["", "not-found"].contains(&seen.text("unit_file"));
        if !exists && (args.get("state").is_some() || args.get("enabled").is_some()) {
            require(name, args, &seen, context)?;
        }
        if args.get("state").is_some() && property(&seen, "ActiveState").is_none() && seen.has("offline") {
            context.warn("`state` is left out, because no systemd runs in a chroot or offline");
        }
        Ok(seen)
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let mut result = map! { "name" => args.text("name"), "status" => properties(seen.text("show")) };
        let (mut changes, name) = (Vec::new(), args.required_text("name"));
        let key = format!("{}{}", name.trim_end_matches(".service"), scope(args).replace("--system", ""));
        let switch = |words| Switch { service: &key, words };
        let run = |verb: &str| vec![systemctl(args, &[verb, name])];
        let unit = |aspect: &str, question: &str| {
            let probe = script(&[SESSION, r#"systemctl "$@" 2>/dev/null || :"#], [&scope(args), question, name]);
            seen.managed(format!("service {name}{aspect}"), probe)
        };
        let (unit_file, at_boot) = (seen.text("unit_file"), unit(" at boot", "is-enabled"));
        let (is_masked, is_enabled) = (
            unit_file.starts_with("masked") || property(seen, "LoadState") == Some("masked"),
            ["enabled", "static", "generated", "transient"].contains(&unit_file),
        );
        let settings = [
            ("masked", switch(["unmasked", "masked"]), is_masked, ["unmask", "mask"]),
            ("enabled", switch(AT_BOOT), is_enabled, ["disable", "enable"]),
        ];
        for (option, switch, really, verbs) in settings {
            if let Some(on) = args.get(option).and_then(Value::as_bool).filter(|on| *on != switch.is_on(seen, really)) {
                changes.push(switch.flip(on, &at_boot, run(verbs[usize::from(on)]), run(verbs[usize::from(!on)])));
            }
        }
        result.extend(args.get("enabled").map(|enabled| ("enabled".into(), enabled.clone())));
        let Some(state) = args.text("state") else { return Ok(Plan { result, changes }) };
        result.insert("state", if state == "stopped" { state } else { "started" });
        let active = match property(seen, "ActiveState") {
            Some(active) => active,
            None if seen.has("offline") => return Ok(Plan { result, changes }),
            None => return Err(Error::new(format!("the state of `{name}` is not known: {}", seen.text("show")))),
        };
        let (switch, unit) = (switch(RUNNING), unit("", "is-active"));
        let is_up =
            ["active", "activating", "reloading"].contains(&active) || (state, active) == ("stopped", "deactivating");
        changes.extend(match (state, switch.is_on(seen, is_up)) {
            ("started", true) | ("stopped", false) => None,
            ("stopped", true) => Some(switch.flip(false, &unit, run("stop"), run("start"))),
            (_, false) => Some(switch.flip(true, &unit, run("start"), run("stop"))),
            (_, true) => Some(switch.renew(true, state, &unit, run(state.trim_end_matches("ed")))),
        });
        Ok(Plan { result, changes })
    }
}

fn property<'a>(seen: &'a Reading, name: &str) -> Option<&'a str> {
    seen.text("show").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

/// A command in braces may go on over several lines.
fn properties(shown: &str) -> Map {
    let (mut properties, mut lines) = (Map::new(), shown.lines());
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains(' ')) else { continue };
        let mut value = value.to_owned();
        while name.starts_with("Exec") && value.starts_with('{') && !value.trim_end().ends_with('}') {
            let Some(more) = lines.next() else { break };
            value.extend(["\n", more]);
        }
        properties.insert(name, value.trim());
    }
    properties
}
