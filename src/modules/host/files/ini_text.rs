//! Edits the text of an INI file, and leaves all other lines as they are.

use std::ops::Range;

use itertools::Itertools;

use super::edit::ensure_final_newline;

/// An option's name and its values.
pub(super) struct IniOption {
    pub option: String,
    pub values: Vec<String>,
}

/// The edit that an `ini_file` task asks for.
pub(super) struct IniEdit {
    /// `None` means the lines before the first section.
    pub section: Option<String>,
    /// The options that a section must have in order to be selected (`section_has_values`).
    pub conditions: Vec<IniOption>,
    pub setting: Option<IniOption>,
    pub is_present: bool,
    pub is_exclusive: bool,
    pub allows_no_value: bool,
    pub ignores_spaces: bool,
    /// Whether a commented-out line of the option may be replaced (`modify_inactive_option`).
    pub modifies_inactive: bool,
    pub separator: &'static str,
}

/// A line that sets an option.
struct Assignment<'a> {
    /// False if the line is commented out.
    is_active: bool,
    /// `None` if the line has only the option's name.
    value: Option<&'a str>,
}

fn parse_assignment<'a>(line: &'a str, option: &str) -> Option<Assignment<'a>> {
    let line = line.trim_end_matches(['\r', '\n']).trim_start();
    let inactive = line.strip_prefix(['#', ';']).filter(|_| !line.starts_with(option));
    let rest = inactive.unwrap_or(line).trim_start().strip_prefix(option)?.trim_start();
    let value = if rest.is_empty() { None } else { Some(rest.strip_prefix('=')?.trim_start()) };
    Some(Assignment { is_active: inactive.is_none(), value })
}

impl IniEdit {
    /// Returns the new text, if it differs, and the message for the task's result.
    pub(super) fn apply(&self, old: &str) -> (Option<String>, &'static str) {
        let mut text = old.trim_start_matches('\u{feff}').to_owned();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let mut lines = text.split_inclusive('\n').map(str::to_owned).collect_vec();
        let message = match (self.find_section(&lines), &self.setting) {
            (None, _) if self.is_present => self.add_section(&mut lines),
            (Some(body), Some(setting)) if self.is_present => self.set_option(setting, &mut lines, body),
            (Some(body), Some(setting)) => {
                lines[body].iter_mut().filter(|line| self.should_remove(setting, line)).for_each(String::clear);
                "option changed"
            }
            (Some(body), None) if !self.is_present => {
                lines.drain(body.start.saturating_sub(1)..body.end);
                "section removed"
            }
            _ => "OK",
        };
        let new = lines.concat();
        if new == text { (None, "OK") } else { (Some(new), message) }
    }

    /// The range of the selected section's lines, without its header.
    fn find_section(&self, lines: &[String]) -> Option<Range<usize>> {
        let starts = lines.iter().positions(|line| line.starts_with('[')).chain([lines.len()]).collect_vec();
        let is_named = |header: &str, name: &str| {
            let rest = header[1..].trim_start().strip_prefix(name.trim());
            rest.is_some_and(|rest| rest.trim_start().starts_with(']'))
        };
        let mut bodies = match &self.section {
            None => std::iter::once(0..starts[0]).collect_vec(),
            Some(name) => {
                let named = starts.iter().tuple_windows().filter(|(index, _)| is_named(&lines[**index], name));
                named.map(|(index, end)| index + 1..*end).collect_vec()
            }
        }
        .into_iter();
        bodies.find(|body| {
            self.conditions.iter().all(|IniOption { option, values }| {
                let mut found = lines[body.clone()].iter().filter_map(|line| parse_assignment(line, option));
                found
                    .any(|line| values.is_empty() || values.iter().any(|value| value == line.value.unwrap_or_default()))
            })
        })
    }

    fn format_line(&self, option: &str, value: Option<&str>) -> String {
        let mut line = std::iter::once(option).chain(value).join(self.separator);
        ensure_final_newline(&mut line);
        line
    }

    fn format_lines(&self, IniOption { option, values }: &IniOption) -> Vec<String> {
        if values.is_empty() {
            vec![self.format_line(option, None)]
        } else {
            values.iter().unique().map(|value| self.format_line(option, Some(value))).collect()
        }
    }

    fn add_section(&self, lines: &mut Vec<String>) -> &'static str {
        lines.extend(self.section.iter().map(|name| format!("[{name}]\n")));
        let is_edited_option =
            |condition: &&IniOption| self.setting.as_ref().is_some_and(|setting| setting.option == condition.option);
        let conditions = self
            .conditions
            .iter()
            .filter(|condition| !is_edited_option(condition) && (self.allows_no_value || !condition.values.is_empty()));
        lines.extend(conditions.chain(&self.setting).flat_map(|setting| self.format_lines(setting)));
        if self.setting.is_some() { "section and option added" } else { "only section added" }
    }

    fn should_remove(&self, IniOption { option, values }: &IniOption, line: &str) -> bool {
        parse_assignment(line, option).is_some_and(|found| {
            found.is_active
                && (self.is_exclusive || values.iter().any(|value| value == found.value.unwrap_or_default()))
        })
    }

    fn set_option(&self, setting: &IniOption, lines: &mut Vec<String>, body: Range<usize>) -> &'static str {
        let option = setting.option.as_str();
        let mut missing = setting.values.iter().unique().map(|value| Some(value.as_str())).collect_vec();
        if missing.is_empty() {
            missing.push(None);
        }
        let mut other_lines = Vec::new();
        for index in body.clone() {
            let Some(found) =
                parse_assignment(&lines[index], option).filter(|line| line.is_active || self.modifies_inactive)
            else {
                continue;
            };
            let is_match = |value: &Option<&str>| value.is_none_or(|value| value == found.value.unwrap_or_default());
            let Some(value) = missing.iter().position(is_match).map(|position| missing.remove(position)) else {
                other_lines.push(index);
                continue;
            };
            let value = value.filter(|_| found.value.is_some() || !self.allows_no_value);
            if !(self.ignores_spaces && found.is_active && found.value == value) {
                lines[index] = self.format_line(option, value);
            }
        }
        let mut missing = missing.into_iter().map(|value| self.format_line(option, value));
        if self.is_exclusive && !self.allows_no_value {
            for index in other_lines.into_iter() {
                lines[index] = missing.next().unwrap_or_default();
            }
        }
        let is_significant =
            |index: &usize| !lines[*index].trim().is_empty() && !lines[*index].trim_start().starts_with(['#', ';']);
        let end = body.clone().rfind(is_significant).map_or(body.start, |index| index + 1);
        let message = if missing.len() > 0 { "option added" } else { "option changed" };
        lines.splice(end..end, missing);
        message
    }
}
