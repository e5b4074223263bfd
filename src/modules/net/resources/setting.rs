//! One line of a section, and how it is set and taken back.

use super::{Line, State, syntax};
use crate::value::{Error, Map, Result, Value};

#[derive(Clone, Copy)]
pub struct Setting {
    /// Forms that replace each other. One that starts with `~` is only written: Ansible does not gather that line, so
    /// `replaced` and `deleted` must leave it alone.
    forms: &'static [&'static str],
    reset: Reset,
    /// The line that a section has by default, which needs no reset.
    usual: Option<&'static str>,
    /// Each line is an item of the list at this path.
    list: Option<&'static str>,
    /// Writes the lines, where one line does not simply replace another.
    editor: Option<Editor>,
}

pub type Editor = fn(&Edit) -> Result<Vec<Line>>;

#[derive(Clone, Copy)]
enum Reset {
    /// `no` and the whole line.
    Negate,
    /// `no` and the form's keywords.
    Bare,
    To(&'static str),
    Never,
}

/// One section's way from what it has to what is wanted.
pub struct Edit<'a> {
    pub state: State,
    pub want: &'a Map,
    pub have: &'a Map,
    /// `have` with `want` laid over it when merging, and else `want`.
    pub goal: &'a Map,
    /// The section's lines on the device.
    pub shown: &'a [&'a str],
}

pub const fn line(forms: &'static [&'static str]) -> Setting {
    Setting { forms, reset: Reset::Negate, usual: None, list: None, editor: None }
}

impl Setting {
    pub const fn bare(self) -> Self {
        Self { reset: Reset::Bare, ..self }
    }

    pub const fn reset_by(self, line: &'static str) -> Self {
        Self { reset: Reset::To(line), ..self }
    }

    /// It stays as it is unless it is given.
    pub const fn kept(self) -> Self {
        Self { reset: Reset::Never, ..self }
    }

    pub const fn usually(self, line: &'static str) -> Self {
        Self { usual: Some(line), ..self }
    }

    pub const fn items_of(self, path: &'static str) -> Self {
        Self { list: Some(path), ..self }
    }

    pub const fn edited_by(self, editor: Editor) -> Self {
        Self { editor: Some(editor), ..self }
    }

    pub fn read(&self, line: &str) -> Option<Map> {
        let data = self.forms.iter().find_map(|form| syntax::read(form, line))?;
        Some(match self.list {
            Some(path) => syntax::nested(path, vec![data]),
            None => data,
        })
    }

    pub fn edit(&self, edit: &Edit) -> Result<Vec<Line>> {
        if let Some(editor) = self.editor {
            return editor(edit);
        }
        let old = self.write(edit.have);
        // What the task gives picks the form, since the device's own data may fit another.
        let picked = self.write(edit.want).and_then(|(form, _)| syntax::write(form, edit.goal));
        let line = match (picked, old) {
            (Some(new), old) => {
                let holds = old.is_some_and(|(_, old)| old == new) || edit.shown.contains(&new.as_str());
                Some(new).filter(|_| !holds)
            }
            (None, Some((form, old))) if self.usual != Some(&old) && self.write(edit.goal).is_none() => {
                self.reset(form, &old)
            }
            (None, _) => None,
        };
        Ok(line.into_iter().map(Line::inner).collect())
    }

    /// The reset of a line that is at its default, which does nothing. Ansible sends it when it clears a section.
    pub fn idle_reset(&self, have: &Map) -> Option<Line> {
        let (_, old) = self.write(have).filter(|(_, old)| self.usual == Some(old))?;
        matches!(self.reset, Reset::Negate).then(|| Line::inner(negated(&old)))
    }

    fn write(&self, data: &Map) -> Option<(&'static str, String)> {
        let mut forms = self.forms.iter().map(|form| form.trim_start_matches('~'));
        forms.find_map(|form| Some((form, syntax::write(form, data)?)))
    }

    fn reset(&self, form: &str, old: &str) -> Option<String> {
        match self.reset {
            Reset::Negate => Some(negated(old)),
            Reset::Bare => Some(negated(syntax::keywords(form))),
            Reset::To(line) => Some(line.to_owned()).filter(|line| line != old),
            Reset::Never => None,
        }
    }
}

/// Fails for an option that no line would carry, since it lacks another or clashes with one.
pub fn check(settings: &[Setting], want: &Map) -> Result<()> {
    let plain = settings.iter().filter(|setting| setting.editor.is_none());
    let picked = plain.clone().filter_map(|setting| setting.write(want));
    let carried: Vec<_> = picked.flat_map(|(form, _)| syntax::given(form, want)).collect();
    let given = plain.flat_map(|setting| setting.forms).flat_map(|form| syntax::given(form, want));
    let is_lost = |path: &&str| !carried.contains(path) && syntax::get(want, path).is_some_and(Value::is_truthy);
    let Some(path) = { given }.find(is_lost) else { return Ok(()) };
    Err(Error::new(format!("`{path}` lacks an option that goes with it, or clashes with one")).at(want.location()))
}

pub fn negated(line: &str) -> String {
    line.strip_prefix("no ").map_or_else(|| format!("no {line}"), str::to_owned)
}
