//! The `timezone` module.

use std::path::Path;

use super::lines::{variable, with_variable};
use super::{DISTRIBUTION_PROBE, Observed, probe_linux, report_missing};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, file_text};
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Map, Result};

/// Defines the shell function `setting OPTION`, which finds an option's value in the output of `timedatectl`.
const SETTING_FUNCTION: &str = r"setting() {
  case $1 in
    name) sed -n 's/^ *Time \{0,1\}zone: *\([^ ]*\).*/\1/p' ;;
    hwclock) sed -n 's/^ *RTC in local TZ: *yes.*/local/p; s/^ *RTC in local TZ: *no.*/UTC/p' ;;
  esac
}";

const PROBE: &str = r#"has dpkg-reconfigure
status=$(timedatectl status 2>/dev/null) || exit 0
part systemd
for option in name hwclock; do part "timezone/$option"; printf '%s\n' "$status" | setting $option; done"#;

/// The indexes of the files. A host with systemd needs only the first.
const ZONE: usize = 0;
const LOCALTIME: usize = 1;
const NAME_FILE: usize = 2;
const ALPINE_COPY: usize = 3;

/// How a host keeps its time zone.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Systemd,
    /// /etc/localtime is a link to the zone, and /etc/timezone has its name.
    Debian,
    /// The same, but the link leads to a copy in /etc, which outlives the package of zones.
    Alpine,
    /// /etc/localtime is a copy of the zone, and /etc/sysconfig/clock has its name.
    RedHat,
}

impl Layout {
    fn of(snapshot: &SystemSnapshot) -> Result<Self> {
        Ok(match snapshot.text("distribution") {
            _ if snapshot.has("systemd") => Self::Systemd,
            _ if snapshot.has("has/dpkg-reconfigure") => Self::Debian,
            "alpine" => Self::Alpine,
            "rhel" | "centos" | "rocky" | "almalinux" | "fedora" | "amzn" | "ol" => Self::RedHat,
            other => return Err(unsupported(format!("`timezone` on `{other}` without systemd"))),
        })
    }
}

pub(in crate::modules::host::system) struct Timezone;

impl Module for Timezone {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.timezone"],
        summary: "Sets the host's time zone.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The zone, such as `Europe/Paris`."),
            Param::new("hwclock", ParamKind::Choice(&["local", "UTC"]), "The time that the hardware clock keeps.")
                .aliases(&["rtc"]),
        ]],
        rules: &[Rule::AtLeastOne(&["name", "hwclock"])],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let probe = Script::new(SETTING_FUNCTION).then(Script::new(DISTRIBUTION_PROBE)).then(Script::new(PROBE));
        let snapshot = probe_linux(host, context, probe).await?;
        let layout = Layout::of(&snapshot)?;
        if layout != Layout::Systemd && args.get("hwclock").is_some() {
            return Err(unsupported("`hwclock` on a host without systemd").at(args.location("hwclock")));
        }
        let name = args.text("name").unwrap_or("UTC");
        let unavailable = Error::new(format!("given timezone \"{name}\" is not available")).at(args.location("name"));
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '/' | '_' | '-' | '+');
        if !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) || !name.chars().all(is_plain) {
            return Err(unavailable);
        }
        let name_file = if layout == Layout::RedHat { "/etc/sysconfig/clock" } else { "/etc/timezone" };
        let paths =
            [&*zone_path(name), "/etc/localtime", name_file, &format!("/etc/zoneinfo/{name}")].map(StatRequest::new);
        let count = if layout == Layout::Systemd { 1 } else { paths.len() };
        let files = SystemFiles::read(args, context, host, paths.into_iter().take(count)).await?;
        if args.get("name").is_some() && !bytes(files.file(ZONE)).is_some_and(|zone| zone.starts_with(b"TZif")) {
            if layout == Layout::Alpine {
                return Err(unsupported("installing time zones on Alpine"));
            }
            report_missing(&snapshot, context, &format!("the time zone `{name}`"), unavailable)?;
        }
        Ok(Observed { files, snapshot })
    }

    fn plan(args: &Args, Observed { files, snapshot }: &Observed) -> Result<Plan<HostOperation>> {
        let layout = Layout::of(snapshot)?;
        if layout == Layout::Systemd {
            let changes =
                ["hwclock", "name"].into_iter().filter_map(|option| plan_with_systemd(args, snapshot, option));
            return Ok(Plan { result: Map::new(), changes: changes.collect() });
        }
        let name = args.required_text("name");
        let text = file_text(files.file(NAME_FILE))?.unwrap_or_default();
        let (current, edited) = match layout {
            Layout::RedHat => (variable(&text, "ZONE"), with_variable(&text, "ZONE", &format!("\"{name}\""))),
            _ => (Some(text.trim()), format!("{name}\n")),
        };
        let Some(zone) = bytes(files.file(ZONE)) else {
            return Ok(Plan { result: map! { "changed" => true }, changes: Vec::new() });
        };
        let localtime = files.link(LOCALTIME);
        let is_linked_elsewhere = localtime.link_target().is_some_and(|target| !target.ends_with(name));
        let mut planner = files.planner(args);
        if current != Some(name) || is_linked_elsewhere || bytes(files.file(LOCALTIME)) != Some(zone) {
            match layout {
                Layout::RedHat => _ = planner.write_bytes(localtime, zone.into(), Some(0o644))?,
                Layout::Alpine => {
                    let copy = files.link(ALPINE_COPY);
                    planner.create_readable_parents(copy)?;
                    planner.write_bytes(copy, zone.into(), Some(0o644))?;
                    planner.symlink(localtime, &copy.path)?;
                }
                Layout::Debian | Layout::Systemd => planner.symlink(localtime, Path::new(&zone_path(name)))?,
            }
            planner.create_readable_parents(files.file(NAME_FILE))?;
            planner.write(files.file(NAME_FILE), &edited)?;
        }
        Ok(planner.finish(Map::new()))
    }
}

fn zone_path(name: &str) -> String {
    format!("/usr/share/zoneinfo/{name}")
}

fn bytes(file: &PathState) -> Option<&[u8]> {
    file.node.as_ref()?.bytes.as_deref()
}

fn plan_with_systemd(args: &Args, snapshot: &SystemSnapshot, option: &str) -> Option<Change<HostOperation>> {
    let current = snapshot.entry("timezone", option).unwrap_or("n/a");
    let wanted = args.text(option).filter(|wanted| *wanted != current)?;
    let set = |value| match option {
        "name" => program(["timedatectl", "set-timezone", value]),
        _ => program(["timedatectl", "set-local-rtc", if value == "local" { "yes" } else { "no" }]),
    };
    let probe = shell_program(&[SETTING_FUNCTION, r#"LC_ALL=C timedatectl status | setting "$1""#], [option]);
    let subject = if option == "name" { "time zone" } else { "hardware clock" };
    Some(snapshot.resource(subject.into(), probe).plan_change(SystemChange {
        commands: vec![set(wanted)],
        undo: (current != "n/a").then(|| set(current)).into_iter().collect(),
        diff: Some((format!("{current}\n"), format!("{wanted}\n"))),
        simulated: vec![(format!("timezone/{option}"), wanted.into())],
        prediction: Prediction::new(Action::Update, current),
        ..SystemChange::default()
    }))
}
