//! Settings from `ansible.cfg` and the `ANSIBLE_*` variables.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use configparser::ini::Ini;

use crate::controller::config::{self, Setting, SettingKind};
use crate::controller::{Config, Controller};
use crate::value::{Error, Location, Result, SourceText};

/// Keys that tune parts of Ansible which runbook does not have, so that there is nothing to honour.
const MACHINERY: &str = "action_warnings command_warnings control_path control_path_dir cow_selection \
    deprecation_warnings devel_warning internal_poll_interval jinja2_native local_tmp \
    localhost_warning module_compression no_target_syslog nocows pipelining poll_interval remote_tmp \
    retry_files_enabled retry_files_save_path scp_if_ssh sftp_batch_mode ssh_type system_warnings transfer_method";

/// The settings, and what is worth a warning about them.
pub(super) fn read(controller: &Controller) -> Result<(Config, Vec<Error>)> {
    let (mut config, mut remarks) = (Config::default(), Vec::new());
    if let Some(path) = find(controller, &mut remarks) {
        let source = controller.read_source(&path)?;
        for entry in entries(&source)? {
            let key = format!("{}.{}", entry.section, entry.key);
            match config::ALL.iter().find(|setting| setting.ini.contains(&key.as_str())) {
                Some(setting) => {
                    let folder = path.parent().unwrap_or(&controller.working_directory);
                    set(&mut config, setting, &entry.value, folder, controller)
                        .map_err(|it| it.context(&key).at(&entry.place))?;
                }
                None if entry.key == "stdout_callback"
                    && matches!(&*entry.value, "default" | "ansible.builtin.default") => {}
                None if entry.section.starts_with("galaxy")
                    || MACHINERY.split_whitespace().any(|it| it == entry.key) => {}
                None => remarks
                    .push(Error::new(format!("runbook does not apply the setting `{}`", entry.key)).at(&entry.place)),
            }
        }
        config.file = Some(path);
    }
    for setting in config::ALL {
        if let Some((name, text)) = setting.env.iter().find_map(|name| Some((name, controller.env(name)?))) {
            set(&mut config, setting, text, &controller.working_directory, controller)
                .map_err(|it| it.context(name))?;
        }
    }
    Ok((config, remarks))
}

fn find(controller: &Controller, remarks: &mut Vec<Error>) -> Option<PathBuf> {
    let named = controller.env("ANSIBLE_CONFIG").map(|path| controller.absolute(path));
    if let Some(named) =
        named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path }).filter(|it| it.is_file())
    {
        return Some(named);
    }
    let mut here = Some(controller.working_directory.join("ansible.cfg")).filter(|path| path.is_file());
    let anyone_may_write = controller.working_directory.metadata().is_ok_and(|it| it.permissions().mode() & 0o002 != 0);
    if here.take_if(|_| anyone_may_write).is_some() {
        remarks.push(Error::new(
            "`ansible.cfg` is not read, since anyone may write to its folder: name it in ANSIBLE_CONFIG",
        ));
    }
    here.into_iter()
        .chain([controller.absolute("~/.ansible.cfg"), "/etc/ansible/ansible.cfg".into()])
        .find(|it| it.is_file())
}

fn set(config: &mut Config, setting: &Setting, text: &str, folder: &Path, controller: &Controller) -> Result<()> {
    let locate = |path: &str| {
        let expanded = shellexpand::env_with_context_no_errors(path, |name| controller.env(name));
        controller.absolute(if expanded.starts_with('~') {
            expanded.as_ref().into()
        } else {
            folder.join(expanded.as_ref())
        })
    };
    let value = setting.parse(text, &locate).ok_or_else(|| match setting.kind {
        SettingKind::Choice(choices) => {
            Error::new(format!("`{text}` is not one of {}", choices.join(", "))).suggest(text, choices)
        }
        SettingKind::Number => Error::new(format!("`{text}` is not a whole number")),
        _ => Error::new(format!("`{text}` is not true or false")),
    })?;
    if !value.is_null() {
        config.set(setting, value);
    }
    Ok(())
}

struct Entry {
    section: String,
    key: String,
    value: String,
    place: Location,
}

fn entries(source: &Arc<SourceText>) -> Result<Vec<Entry>> {
    let mut ini = Ini::new();
    ini.set_multiline(true);
    ini.set_inline_comment_symbols(Some(&[]));
    let malformed = |cause| Error::new(format!("cannot read `{}`: {cause}", source.path.display()));
    let sections = ini.read(source.text.replace('\r', "\n")).map_err(malformed)?;
    let mut entries = Vec::new();
    for (section, key, value) in sections
        .into_iter()
        .flat_map(|(section, keys)| keys.into_iter().map(move |(key, value)| (section.clone(), key, value)))
    {
        let starts_with_key =
            |line: &str| line.split(['=', ':']).next().is_some_and(|name| name.trim().eq_ignore_ascii_case(&key));
        let place = Location::new(source, source.text.lines().position(starts_with_key).unwrap_or(0) + 1, 1);
        let value = value.ok_or_else(|| Error::new(format!("`{key}` has no value")).at(&place))?;
        // Only a semicolon after a space starts a comment on a value's line.
        let value = value.split(" ;").next().unwrap_or_default().split("\t;").next().unwrap_or_default().trim();
        let unquoted =
            ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(value);
        entries.push(Entry { section, key, value: unquoted.to_owned(), place });
    }
    entries.sort_by_key(|entry| entry.place.line);
    Ok(entries)
}
