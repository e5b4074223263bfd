//! The `mount` module.
//!
//! The command comes before the write to fstab. So an entry that cannot be mounted never gets there, where it could
//! stop the next boot, and after a failure between the two, the next run still finds the entry to be different.

use super::fstab::{MountEntry, escape, escape_for_fstab};
use super::mount_point::{self, MountPoint};
use super::{EXPLAINED_FUNCTION, probe_linux};
use crate::contract::{
    Action, Args, Change, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, SideEffects, Spec,
};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, backup_file, file_text, single_line};
use crate::modules::host::system::operation::{Prediction, SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Map, Result};

const STATES: &[&str] = &["mounted", "unmounted", "present", "absent", "absent_from_fstab", "remounted", "ephemeral"];
const FSTAB: usize = 0;
const DIRECTORY: usize = 1;

pub(in crate::modules::host::system) struct Mount;

pub(in crate::modules::host::system) struct Observed {
    /// [`FSTAB`], and [`DIRECTORY`] if there is a `real_path`.
    files: SystemFiles,
    snapshot: SystemSnapshot,
    entry: MountEntry,
    /// The mount point without links, unless the task only concerns fstab.
    real_path: Option<String>,
}

impl Module for Mount {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.posix.mount"],
        summary: "Keeps an entry in fstab, and mounts or unmounts it.",
        params: &[&[
            Param::new("path", ParamKind::Text, "The mount point.").aliases(&["name"]).required(),
            Param::new("state", ParamKind::Choice(STATES), "What is so in fstab, in the kernel, or in both.")
                .required(),
            Param::new("src", ParamKind::Text, "The device, the share or the directory to mount."),
            Param::new("fstype", ParamKind::Text, "The type of the file system."),
            Param::new("opts", ParamKind::Text, "The mount options, with commas between them."),
            Param::new("opts_no_log", ParamKind::Bool, "Hides `opts` in all output.").default("false"),
            Param::new("dump", ParamKind::Text, "The fifth field of the entry.").default("0"),
            Param::new("passno", ParamKind::Text, "The sixth field: the order in which `fsck` checks.").default("0"),
            Param::new("boot", ParamKind::Bool, "If off, adds `noauto` to the options.").default("true"),
            Param::new("fstab", ParamKind::Text, "A file to use in place of /etc/fstab."),
            Param::new("backup", ParamKind::Bool, "Keeps a copy of fstab before a change.").default("false"),
        ]],
        rules: &[
            Rule::RequiredIf("state", "mounted", &["src"]),
            Rule::RequiredIf("state", "mounted", &["fstype"]),
            Rule::RequiredIf("state", "present", &["src"]),
            Rule::RequiredIf("state", "present", &["fstype"]),
            Rule::RequiredIf("state", "ephemeral", &["src"]),
            Rule::RequiredIf("state", "ephemeral", &["fstype"]),
        ],
        returns: &[
            ("name", "The mount point. `src`, `fstype`, `opts`, `dump`, `passno`, `boot` and `fstab` are there too."),
            ("backup_file", "The copy, or empty text."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        if let Some(options) = args.non_empty_text("opts").filter(|_| args.flag("opts_no_log")) {
            for form in [options.into(), escape(options), escape_for_fstab(options)] {
                context.secrets().add(&form);
            }
        }
        let entry = requested_entry(args, host).await?;
        let is_live = match args.required_text("state") {
            "present" | "absent_from_fstab" => false,
            // A swap area has a word in place of a path.
            "absent" => entry.path.starts_with('/'),
            _ => true,
        };
        let directory = is_live.then(|| StatRequest::literal(entry.path.as_ref()));
        let requests = [StatRequest::new(fstab_path(args))].into_iter().chain(directory);
        let files = SystemFiles::read(args, context, host, requests).await?;
        let real_path = is_live.then(|| files.file(DIRECTORY).real_path.to_string_lossy().into_owned());
        let probe = real_path.as_ref().map_or_else(|| Script::new(":"), |path| mount_point::probe(path, &entry.source));
        Ok(Observed { snapshot: probe_linux(host, context, probe).await?, files, entry, real_path })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let Observed { files, snapshot, entry, real_path } = observed;
        let (state, fstab) = (args.required_text("state"), files.file(FSTAB));
        let before = file_text(fstab)?.unwrap_or_default();
        let after = match state {
            "mounted" | "present" => entry.added_to(&before, number(args, "dump"), number(args, "passno")),
            "absent" | "absent_from_fstab" => entry.removed_from(&before),
            _ => before.clone(),
        };
        let is_edited = after != before;
        let mut planner = files.planner(args);
        if let Some(path) = real_path {
            let point = MountPoint { snapshot, path, configured: MountEntry::find(&before, &entry.path) };
            let fstab = fstab.path.to_string_lossy();
            let is_there = if entry.is_bind() { point.has_source_of(entry) } else { point.is_mounted() };
            match state {
                "ephemeral" if point.has_source_of(entry) => planner.run(point.remount(entry, false)),
                "ephemeral" if point.is_mounted() => {
                    let message = "Ephemeral mount point is already mounted with a different source";
                    return Err(Error::new(message).at(args.location("src")).hint("unmount it first"));
                }
                "mounted" if is_there && is_edited => planner.run(point.remount(entry, true)),
                "mounted" | "ephemeral" if !is_there => {
                    if files.file(DIRECTORY).node.is_none() {
                        planner.create_directory(files.file(DIRECTORY))?;
                    }
                    planner.run(point.mount(entry, (state == "mounted" && !is_edited).then_some(&*fstab)));
                }
                "remounted" => {
                    planner.run(point.refresh(args.non_empty_text("opts").filter(|opts| *opts != "defaults"), &fstab));
                }
                "unmounted" if point.is_mounted() => planner.run(point.unmount()),
                "absent" if is_edited && point.is_mounted() => planner.run(point.unmount()),
                _ => {}
            }
        }
        if is_edited {
            planner.create_parents(fstab)?;
            planner.write(fstab, &after)?;
            if let Some(removal) = plan_directory_removal(observed).filter(|_| state == "absent") {
                planner.run(removal);
            }
        }
        Ok(planner.finish(result_fields(args, entry, &fstab.path.to_string_lossy())))
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        input.result.extend(backup_file(input.applied).map(|path| ("backup_file".into(), path.clone())));
        Ok(())
    }
}

fn fstab_path(args: &Args) -> &str {
    args.non_empty_text("fstab").unwrap_or("/etc/fstab")
}

fn number<'a>(args: &'a Args, option: &str) -> &'a str {
    args.non_empty_text(option).unwrap_or("0")
}

/// Whether `boot: false` adds an option.
fn adds_noauto(args: &Args) -> bool {
    !args.flag("boot")
        && args.text("state") != Some("ephemeral")
        && !args.required_text("opts").split(',').any(|option| option == "noauto")
}

async fn requested_entry(args: &Args, host: &HostReader) -> Result<MountEntry> {
    let needs_source = matches!(args.required_text("state"), "mounted" | "present" | "ephemeral");
    for option in ["path", "src", "fstype", "opts", "dump", "passno"] {
        let is_needed = option == "path" || (needs_source && matches!(option, "src" | "fstype"));
        if single_line(args, option, args.required_text(option))?.is_empty() && is_needed {
            return Err(Error::new(format!("`{option}` is empty")).at(args.location(option)));
        }
    }
    let options = args.non_empty_text("opts").unwrap_or("defaults");
    Ok(MountEntry {
        source: host.expand(args.required_text("src")).await?,
        path: host.expand(args.required_text("path")).await?,
        fstype: args.required_text("fstype").into(),
        options: if adds_noauto(args) { format!("{options},noauto") } else { options.into() },
    })
}

/// This is a command and not a change to files, because a mount hides the directory and what is in it.
fn plan_directory_removal(Observed { files, snapshot, real_path, .. }: &Observed) -> Option<Change<HostOperation>> {
    let path = real_path.as_deref()?;
    let node = files.file(DIRECTORY).node.as_ref().filter(|_| files.file(DIRECTORY).is_directory())?;
    let undo = match snapshot.entry("mount", path) {
        Some(_) => shell_program(&[r#"mkdir -m 755 -- "$1""#], [path]),
        None => shell_program(
            &[r#"mkdir -- "$1" && chown -- "$2" "$1" && chmod "$3" "$1""#],
            [path, &format!("{}:{}", node.owner.name, node.group.name), &format!("{:o}", node.mode)],
        ),
    };
    let probe = shell_program(&[r#"[ ! -d "$1" ] || echo directory"#], [path]);
    Some(snapshot.resource(path.into(), probe).plan_change(SystemChange {
        commands: vec![shell_program(&[EXPLAINED_FUNCTION, r#"explained "Error rmdir $1: " rmdir -- "$1""#], [path])],
        undo: vec![undo],
        diff: Some(("directory\n".into(), String::new())),
        prediction: Prediction::new(Action::Delete, "directory").with_side_effects(SideEffects::Target),
        ..SystemChange::default()
    }))
}

fn result_fields(args: &Args, entry: &MountEntry, fstab: &str) -> Map {
    let is_hidden = args.flag("opts_no_log") && args.get("opts").is_some();
    let mut result = map! {
        "name" => &entry.path,
        "opts" => if is_hidden { "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER" } else { &entry.options },
        "dump" => number(args, "dump"),
        "passno" => number(args, "passno"),
        "boot" => if adds_noauto(args) { "no" } else { "yes" },
        "fstab" => fstab,
        "backup_file" => "",
    };
    for (option, value) in [("src", &entry.source), ("fstype", &entry.fstype)] {
        result.extend(args.get(option).map(|_| (option.into(), value.into())));
    }
    result
}
