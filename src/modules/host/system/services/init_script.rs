//! `sysvinit`, and `service` on a host whose services are scripts in /etc/init.d.

use super::{AT_BOOT, ENABLED, RUNNING, STATE, Switch, checked_name, require};
use crate::contract::{Applied, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{given, program, script};
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

const COMMON: &[Param] = &[
    Param::new("name", ParamKind::Text, "The script's name.").aliases(&["service"]).required(),
    STATE,
    ENABLED,
    Param::new("pattern", ParamKind::Text, "It counts as running if the command line of a process holds this."),
    Param::new("arguments", ParamKind::Text, "More words for the script.").aliases(&["args"]),
];

/// Takes the name and the pattern. Some scripts succeed whatever their status, which only their words then tell.
const STATUS: &str = r#"name=$1 pattern=$2
runs() {
  if [ "$pattern" ]; then
    for process in /proc/[0-9]*; do
      line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline")
      case $line in *'runs()'*) ;; *"$pattern"*) return 0 ;; esac
    done
    return 1
  fi
  said=$("/etc/init.d/$name" status 2>&1 </dev/null) || return 1
  [ "$(echo "$said" | wc -l)" -gt 1 ] || case ${said#*"$name"} in *'not run'* | *[Ss]topped* | *' dead'* | *inactive*) return 1 ;; esac
}
levels() {
  for link in /etc/rc?.d/S[0-9][0-9]"$name" /etc/runlevels/*/"$name"; do
    [ -L "$link" ] && link=${link%/*} && link=${link##*/} && link=${link#rc} && echo "${link%.d}"
  done
  :
}"#;

const READ: &str = r#"has rc-update update-rc.d chkconfig
[ ! -f "/etc/init.d/$name" ] || { part script; ! runs || part runs; }
part levels; levels"#;

pub struct SysVInit;

/// What `service` is where it has no other module to call.
pub struct AnyInit;

impl Module for SysVInit {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.sysvinit"],
        summary: "Starts, stops and enables a script of /etc/init.d.",
        params: &[
            COMMON,
            &[
                Param::new("sleep", ParamKind::Int, "Seconds between the stop and the start of a restart.")
                    .default("1"),
                Param::new("runlevels", ParamKind::List(&ParamKind::Text), "The runlevels that `enabled` is about."),
                Param::new("daemonize", ParamKind::Bool, "The script must detach by itself.")
                    .default("false")
                    .unsupported(),
            ],
        ],
        rules: &[Rule::AtLeastOne(&["state", "enabled"])],
        returns: &[("name", "The script's name."), ("status", "Whether `enabled` and the state made a change.")],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Reading;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Reading> {
        let name = checked_name(args)?;
        if name.contains('/') {
            return Err(Error::new("`name` cannot hold a `/`").at(args.location("name")));
        }
        let probe = Script::new(STATUS).args([name, args.required_text("pattern")]).then(Script::new(READ));
        let seen = Reading::take(host, context, probe).await?;
        if !seen.has("script") {
            require(name, args, &seen, context)?;
        }
        Ok(seen)
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let (at_boot, now) = (at_boot(args, seen)?, now(args, seen, true)?);
        let idle = |changed: bool| map! { "changed" => changed, "rc" => Value::Null, "stdout" => Value::Null, "stderr" => Value::Null };
        let mut status = map! { "enabled" => idle(at_boot.is_some()) };
        status.extend(args.get("state").map(|state| (state.clone(), idle(now.is_some()).into())));
        let result = map! { "name" => args.text("name"), "status" => status };
        Ok(Plan { result, changes: at_boot.into_iter().chain(now).collect() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied: done, result, .. } = input;
        let status = result.get_mut("status").and_then(Value::as_map_mut).into_iter().flat_map(|it| it.values_mut());
        let changed = status.filter_map(Value::as_map_mut).filter(|step| step.is_true("changed"));
        for (step, Applied { stored, .. }) in changed.zip(done).filter(|(_, done)| !done.stored.is_null()) {
            step.overlay(&map! { "rc" => 0, "stdout" => stored.get("stdout"), "stderr" => stored.get("stderr") });
        }
        Ok(())
    }
}

impl Module for AnyInit {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.service"],
        params: &[
            COMMON,
            &[
                Param::new("sleep", ParamKind::Int, "Seconds between the stop and the start of a restart."),
                Param::new("runlevel", ParamKind::Text, "The runlevel of OpenRC that `enabled` is about.")
                    .default("default"),
            ],
        ],
        ..*SysVInit::SPEC
    };
    type Target = Host;
    type Observation = Reading;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Reading> {
        SysVInit::observe(args, context, host).await
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let state = args.text("state").map(|state| if state == "stopped" { state } else { "started" });
        let mut result: Map = map! { "name" => args.text("name"), "enabled" => args.get("enabled"), "state" => state };
        result.retain(|_, value| !value.is_null());
        Ok(Plan { result, changes: at_boot(args, seen)?.into_iter().chain(now(args, seen, false)?).collect() })
    }
}

type Change = crate::contract::Change<Operation>;

fn at_boot(args: &Args, seen: &Reading) -> Result<Option<Change>> {
    let Some(on) = args.get("enabled").and_then(Value::as_bool) else { return Ok(None) };
    let (name, is_openrc) = (args.required_text("name"), seen.has("has/rc-update"));
    let mut levels = args.texts("runlevels");
    if is_openrc && levels.is_empty() {
        levels.push(args.text("runlevel").unwrap_or("default").into());
    }
    let (switch, has_levels) = (Switch { service: name, words: AT_BOOT }, !levels.is_empty());
    levels.retain(|level| seen.text("levels").lines().any(|known| known == level) != on);
    let really = if has_levels { levels.is_empty() == on } else { !seen.text("levels").is_empty() };
    if switch.is_on(seen, really) == on {
        return Ok(None);
    }
    let with_levels = |words: &[&str]| program(words.iter().copied().chain(levels.iter().map(String::as_str)));
    let commands = |on: bool| match () {
        () if is_openrc => Ok(vec![with_levels(&["rc-update", if on { "add" } else { "del" }, name])]),
        () if seen.has("has/update-rc.d") => {
            let flip = with_levels(&["update-rc.d", name, if on { "enable" } else { "disable" }]);
            Ok(on.then(|| program(["update-rc.d", name, "defaults"])).into_iter().chain([flip]).collect())
        }
        () if seen.has("has/chkconfig") => {
            let levels = has_levels.then(|| format!("--level={}", levels.concat()));
            let flip = ["chkconfig"].into_iter().chain(levels.as_deref()).chain([name, if on { "on" } else { "off" }]);
            Ok(vec![program(["chkconfig", "--add", name]), program(flip)])
        }
        () => Err(Error::new("the host has no `update-rc.d`, `chkconfig` or `rc-update`").at(args.location("enabled"))),
    };
    let managed = seen.managed(format!("service {name} at boot"), script(&[STATUS, "levels"], [name, ""]));
    Ok(Some(switch.flip(on, &managed, commands(on)?, commands(!on)?)))
}

/// `service` starts what it is asked to reload and finds stopped, where `sysvinit` trusts the script.
fn now(args: &Args, seen: &Reading, always_reloads: bool) -> Result<Option<Change>> {
    let (name, Some(state)) = (args.required_text("name"), args.text("state")) else { return Ok(None) };
    let unclosed = || Error::new("a quote in `arguments` is never closed").at(args.location("arguments"));
    let arguments = shlex::split(args.required_text("arguments")).ok_or_else(unclosed)?;
    let run = |verb: &str| -> Program {
        program([vec![format!("/etc/init.d/{name}"), verb.into()], arguments.clone()].concat())
    };
    let pattern = given(args, "pattern").unwrap_or_default();
    let probe = script(&[STATUS, "if runs; then echo running; else echo stopped; fi"], [name, pattern]);
    let (switch, managed) = (Switch { service: name, words: RUNNING }, seen.managed(format!("service {name}"), probe));
    let pause = args.int("sleep").filter(|seconds| *seconds > 0).map(|it| program(["sleep".into(), it.to_string()]));
    Ok(match (state, switch.is_on(seen, seen.has("runs"))) {
        ("started", true) | ("stopped", false) => None,
        ("stopped", true) => Some(switch.flip(false, &managed, vec![run("stop")], vec![run("start")])),
        // OpenRC also restarts the services that need this one.
        ("restarted", runs) if seen.has("has/rc-update") => {
            Some(switch.renew(runs, state, &managed, vec![run("restart")]))
        }
        // A script with no `status` seems stopped though it runs, and one that is stopped may fail to stop.
        ("restarted", runs) => {
            let stop = if runs { run("stop") } else { script(&[r#""$@" || :"#], run("stop").words) };
            Some(switch.renew(runs, state, &managed, [stop].into_iter().chain(pause).chain([run("start")]).collect()))
        }
        ("reloaded", runs) if runs || always_reloads => Some(switch.renew(runs, state, &managed, vec![run("reload")])),
        _ => Some(switch.flip(true, &managed, vec![run("start")], vec![run("stop")])),
    })
}
