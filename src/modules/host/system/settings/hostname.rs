//! The `hostname` module.

use super::lines::{variable, with_variable};
use super::{DISTRIBUTION_PROBE, probe_linux};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, file_text};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, safe_argument, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Map, Result};

const STRATEGIES: &[&str] = &[
    "alpine", "debian", "freebsd", "generic", "macos", "macosx", "darwin", "openbsd", "openrc", "redhat", "sles",
    "solaris", "systemd",
];
const MAX_SYSTEMD_LENGTH: usize = 64;

/// Its argument is `use`.
const PROBE: &str = r#"part hostname/transient; uname -n
case $1 in debian | systemd) ;; '') [ -d /run/systemd/system ] || exit 0 ;; *) exit 0 ;; esac
part systemd
for kind in static pretty; do part "hostname/$kind"; hostnamectl "--$kind" status || exit; done"#;

const SHOW_STORED: &str = "hostnamectl --static status; hostnamectl --pretty status";
const SHOW_RUNNING: &str = "uname -n";

/// systemd gives the kernel the static name if there is one, so another earlier name has to be set directly.
const RESTORE_SCRIPT: &str = r#"hostnamectl --static set-hostname -- "$1" && hostnamectl --pretty set-hostname -- "$2" &&
hostnamectl --transient set-hostname -- "$3" && { [ "$(uname -n)" = "$3" ] || hostname "$3"; }"#;

pub(in crate::modules::host::system) struct Hostname;

/// Where a host without systemd keeps its name.
#[derive(Clone, Copy)]
struct NameFile {
    path: &'static str,
    /// The shell variable that holds the name, and the quote around it. Without one, the name is the whole file.
    variable: Option<(&'static str, &'static str)>,
    /// Whether the kernel gets the name now, and not only at the next boot.
    is_applied: bool,
}

impl NameFile {
    /// `name` is a value of `use`, or the id of a distribution.
    fn of(name: &str) -> Result<Self> {
        let whole = |path| Self { path, variable: None, is_applied: false };
        Ok(match name {
            "debian" | "ubuntu" | "devuan" | "raspbian" | "kali" | "linuxmint" => whole("/etc/hostname"),
            "alpine" => Self { is_applied: true, ..whole("/etc/hostname") },
            "sles" => whole("/etc/HOSTNAME"),
            "openrc" | "gentoo" => Self { variable: Some(("hostname", "\"")), ..whole("/etc/conf.d/hostname") },
            "redhat" | "rhel" | "centos" | "amzn" | "ol" => {
                Self { variable: Some(("HOSTNAME", "")), ..whole("/etc/sysconfig/network") }
            }
            other => return Err(unsupported(format!("`hostname` for `{other}` without systemd"))),
        })
    }
}

pub(in crate::modules::host::system) struct Observed {
    snapshot: SystemSnapshot,
    /// `None` with systemd.
    file: Option<(NameFile, SystemFiles)>,
}

impl Module for Hostname {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.hostname"],
        summary: "Sets the host's name.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The name.").required(),
            Param::new("use", ParamKind::Choice(STRATEGIES), "How to set it, if not as the host suggests."),
        ]],
        returns: &[
            ("name", "The option of that name."),
            ("ansible_facts", "`ansible_hostname`, `ansible_nodename`, `ansible_fqdn` and `ansible_domain`."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let name = safe_argument(args, "name", args.required_text("name"))?;
        // A boot script reads some of the files as shell code.
        if !name.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_' | '.')) {
            let message = format!("`name` may only hold letters, digits, `-`, `_` and `.`: {name:?}");
            return Err(Error::new(message).at(args.location("name")));
        }
        let probe = Script::new(DISTRIBUTION_PROBE).then(Script::new(PROBE).args([args.required_text("use")]));
        let snapshot = probe_linux(host, context, probe).await?;
        if snapshot.has("systemd") {
            return Ok(Observed { snapshot, file: None });
        }
        let place = NameFile::of(args.text("use").unwrap_or(snapshot.text("distribution")))?;
        let files = SystemFiles::read(args, context, host, [StatRequest::new(place.path)]).await?;
        Ok(Observed { snapshot, file: Some((place, files)) })
    }

    fn plan(args: &Args, Observed { snapshot, file }: &Observed) -> Result<Plan<HostOperation>> {
        let name = args.required_text("name");
        let result = map! { "name" => name };
        let Some((place, files)) = file else {
            return Ok(Plan { result, changes: plan_with_systemd(args, snapshot)?.into_iter().collect() });
        };
        let text = file_text(files.file(0))?.unwrap_or_default();
        let (current, edited) = match place.variable {
            Some((key, quote)) => (variable(&text, key), with_variable(&text, key, &format!("{quote}{name}{quote}"))),
            None => (Some(text.trim()), format!("{name}\n")),
        };
        let mut planner = files.planner(args);
        if current != Some(name) {
            let running = snapshot.text("hostname/transient");
            // The command comes first, since only the file tells the next run that there is something to do.
            if place.is_applied && running != name {
                planner.run(snapshot.resource("hostname".into(), shell_program(&[SHOW_RUNNING], [""; 0])).plan_change(
                    SystemChange {
                        commands: vec![program(["hostname", name])],
                        undo: vec![program(["hostname", running])],
                        ..renaming(snapshot, &["transient"], name)
                    },
                ));
            }
            planner.write(files.file(0), &edited)?;
        }
        Ok(planner.finish(result))
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, result, .. } = input;
        let subset = map! { "gather_subset" => vec!["!all", "!min", "platform"] };
        let gathered = context.execute_module_named("setup", &subset).await?;
        let resolved = |fact: &'static str| Some((fact, gathered.facts()?.get(fact)?.clone()));
        let mut facts: Map = ["ansible_fqdn", "ansible_domain"].into_iter().filter_map(resolved).collect();
        let name = args.required_text("name");
        facts.overlay(&map! { "ansible_hostname" => name.split('.').next(), "ansible_nodename" => name });
        result.insert("ansible_facts", facts);
        Ok(())
    }
}

/// Whether this is the probe of a change to the name that the kernel has.
pub(in crate::modules::host::system) fn is_hostname_probe(probe: &HostProgram) -> bool {
    probe.words.iter().any(|word| word.ends_with(SHOW_RUNNING))
}

fn plan_with_systemd(args: &Args, snapshot: &SystemSnapshot) -> Result<Option<Change<HostOperation>>> {
    let name = args.required_text("name");
    if name.len() > MAX_SYSTEMD_LENGTH {
        let message = format!("name cannot be longer than {MAX_SYSTEMD_LENGTH} characters on a host with systemd");
        return Err(Error::new(message).at(args.location("name")));
    }
    let earlier = ["static", "pretty", "transient"].map(|kind| snapshot.entry("hostname", kind).unwrap_or_default());
    let [permanent, _, running] = earlier;
    let commands: Vec<_> = [
        (permanent != name).then(|| program(["hostnamectl", "--pretty", "--static", "set-hostname", name])),
        (running != name).then(|| program(["hostnamectl", "--transient", "set-hostname", name])),
    ]
    .into_iter()
    .flatten()
    .collect();
    let resource = snapshot.resource("hostname".into(), shell_program(&[SHOW_STORED, SHOW_RUNNING], [""; 0]));
    let undo = vec![shell_program(&[RESTORE_SCRIPT], earlier)];
    let change = SystemChange { commands, undo, ..renaming(snapshot, &["static", "transient"], name) };
    Ok((!change.commands.is_empty()).then(|| resource.plan_change(change)))
}

/// What a plan says about giving `name` to these kinds of the host's name.
fn renaming(snapshot: &SystemSnapshot, kinds: &[&str], name: &str) -> SystemChange {
    let earlier = |kind| format!("{kind} hostname = {}\n", snapshot.entry("hostname", kind).unwrap_or_default());
    let before: String = kinds.iter().copied().map(earlier).collect();
    SystemChange {
        prediction: Prediction::new(Action::Update, before.clone()),
        diff: Some((before, kinds.iter().map(|kind| format!("{kind} hostname = {name}\n")).collect())),
        simulated: kinds.iter().map(|kind| (format!("hostname/{kind}"), name.into())).collect(),
        ..SystemChange::default()
    }
}
