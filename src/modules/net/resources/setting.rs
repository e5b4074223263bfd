//! One setting of a configuration section: how its line is parsed, written and reset.

use super::{ResourceCommand, ResourceState, syntax};
use crate::value::{Error, Map, Result, Value};

/// The declaration of one setting, such as an interface's description.
#[derive(Clone, Copy)]
pub(super) struct SectionSetting {
    /// The alternative forms of the line, in the notation of [`syntax`]. A form that starts with `~` is written but
    /// never parsed: Ansible does not gather that line, so `replaced` and `deleted` must leave it alone.
    forms: &'static [&'static str],
    reset: Reset,
    /// The line that a section has by default, which needs no reset.
    default_line: Option<&'static str>,
    /// If set, each line is one item of the list at this path.
    list_path: Option<&'static str>,
    /// A function that writes the commands, for a setting whose new line does not simply replace the old one.
    editor: Option<SettingEditor>,
}

pub(super) type SettingEditor = fn(&SectionEdit) -> Result<Vec<ResourceCommand>>;

/// The command that returns a setting to its default.
#[derive(Clone, Copy)]
enum Reset {
    /// `no` followed by the whole line.
    Negate,
    /// `no` followed by the form's leading keywords, without the value.
    NegateKeywords,
    /// This exact command.
    To(&'static str),
    /// The setting is never reset.
    Never,
}

/// What one section has now, and what the task wants it to have.
pub(super) struct SectionEdit<'a> {
    pub state: ResourceState,
    pub want: &'a Map,
    pub have: &'a Map,
    /// The data that the section should end with: `want` merged over `have` for `merged`, and otherwise `want`.
    pub goal: &'a Map,
    /// The section's lines on the device.
    pub device_lines: &'a [&'a str],
}

/// A setting with these forms, which is reset by negating its line.
pub(super) const fn line(forms: &'static [&'static str]) -> SectionSetting {
    SectionSetting { forms, reset: Reset::Negate, default_line: None, list_path: None, editor: None }
}

impl SectionSetting {
    pub(super) const fn reset_by_keywords(self) -> Self {
        Self { reset: Reset::NegateKeywords, ..self }
    }

    pub(super) const fn reset_by(self, line: &'static str) -> Self {
        Self { reset: Reset::To(line), ..self }
    }

    /// Leaves the setting as it is unless the task gives it.
    pub(super) const fn never_reset(self) -> Self {
        Self { reset: Reset::Never, ..self }
    }

    pub(super) const fn with_default(self, line: &'static str) -> Self {
        Self { default_line: Some(line), ..self }
    }

    pub(super) const fn items_of(self, path: &'static str) -> Self {
        Self { list_path: Some(path), ..self }
    }

    pub(super) const fn edited_by(self, editor: SettingEditor) -> Self {
        Self { editor: Some(editor), ..self }
    }

    pub(super) fn read(&self, line: &str) -> Option<Map> {
        let data = self.forms.iter().find_map(|form| syntax::read(form, line))?;
        Some(match self.list_path {
            Some(path) => syntax::nested(path, vec![data]),
            None => data,
        })
    }

    /// The commands that give this setting its wanted value.
    pub(super) fn edit(&self, edit: &SectionEdit) -> Result<Vec<ResourceCommand>> {
        if let Some(editor) = self.editor {
            return editor(edit);
        }
        let old = self.write(edit.have);
        // The task's data selects the form, because the device's data may fit a different one.
        let picked = self.write(edit.want).and_then(|(form, _)| syntax::write(form, edit.goal));
        let line = match (picked, old) {
            (Some(new), old) => {
                let is_current = old.is_some_and(|(_, old)| old == new) || edit.device_lines.contains(&new.as_str());
                Some(new).filter(|_| !is_current)
            }
            (None, Some((form, old))) if self.default_line != Some(&old) && self.write(edit.goal).is_none() => {
                self.reset(form, &old)
            }
            (None, _) => None,
        };
        Ok(line.into_iter().map(ResourceCommand::nested).collect())
    }

    /// The reset of a line that already has its default. It has no effect, but Ansible sends it when it clears a
    /// section.
    pub(super) fn redundant_reset(&self, have: &Map) -> Option<ResourceCommand> {
        let (_, old) = self.write(have).filter(|(_, old)| self.default_line == Some(old))?;
        matches!(self.reset, Reset::Negate).then(|| ResourceCommand::nested(negated(&old)))
    }

    /// The first form that the data fills, and the resulting line.
    fn write(&self, data: &Map) -> Option<(&'static str, String)> {
        let mut forms = self.forms.iter().map(|form| form.trim_start_matches('~'));
        forms.find_map(|form| Some((form, syntax::write(form, data)?)))
    }

    fn reset(&self, form: &str, old: &str) -> Option<String> {
        match self.reset {
            Reset::Negate => Some(negated(old)),
            Reset::NegateKeywords => Some(negated(syntax::leading_keywords(form))),
            Reset::To(line) => Some(line.to_owned()).filter(|line| line != old),
            Reset::Never => None,
        }
    }
}

/// Fails if a given option would appear in no line, because it needs another option or conflicts with one.
pub(super) fn check_all_options_written(settings: &[SectionSetting], want: &Map) -> Result<()> {
    let plain = settings.iter().filter(|setting| setting.editor.is_none());
    let picked = plain.clone().filter_map(|setting| setting.write(want));
    let written: Vec<_> = picked.flat_map(|(form, _)| syntax::filled_paths(form, want)).collect();
    let given = plain.flat_map(|setting| setting.forms).flat_map(|form| syntax::filled_paths(form, want));
    let is_lost = |path: &&str| !written.contains(path) && syntax::get(want, path).is_some_and(Value::is_truthy);
    let Some(path) = { given }.find(is_lost) else { return Ok(()) };
    Err(Error::new(format!("`{path}` lacks an option that goes with it, or clashes with one")).at(want.location()))
}

pub(super) fn negated(line: &str) -> String {
    line.strip_prefix("no ").map_or_else(|| format!("no {line}"), str::to_owned)
}
