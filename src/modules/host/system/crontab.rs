//! Edits the text of a crontab. As in Ansible, a comment above each job holds the job's name.

use itertools::Itertools;

const NAME_PREFIX: &str = "#Ansible: ";

/// The lines of a crontab.
pub(super) struct Crontab(Vec<String>);

impl Crontab {
    pub(super) fn new(text: &str) -> Self {
        Self(text.lines().map(str::to_owned).collect())
    }

    /// The crontab's text. It ends with a line break, because cron ignores a last line that has none.
    pub(super) fn text(&self) -> String {
        let text = self.0.join("\n");
        if text.trim().is_empty() { String::new() } else { format!("{}\n", text.trim_end_matches('\n')) }
    }

    pub(super) fn job_names(&self) -> Vec<&str> {
        self.0.iter().filter_map(|line| line.strip_prefix(NAME_PREFIX)).collect()
    }

    pub(super) fn variable_names(&self) -> Vec<&str> {
        self.0.iter().filter_map(|line| variable_name(line)).collect()
    }

    /// Adds or replaces the job of this name. If the same line is already there without a name, it gets this name.
    pub(super) fn set_job(&mut self, name: &str, job: &str) {
        let label = format!("{NAME_PREFIX}{name}");
        let labels = self.0.iter().positions(|line| *line == label).collect_vec();
        for index in labels.iter().rev().map(|index| index + 1) {
            let end = index + usize::from(self.is_job(index));
            self.0.splice(index..end, [job.to_owned()]);
        }
        if labels.is_empty() {
            let is_nameless =
                |index: &usize| index.checked_sub(1).is_none_or(|above| !self.0[above].starts_with(NAME_PREFIX));
            let nameless = self.0.iter().positions(|line| line == job).find(is_nameless);
            match nameless {
                Some(index) => self.0.insert(index, label),
                None => self.0.extend([label, job.to_owned()]),
            }
        }
    }

    pub(super) fn remove_job(&mut self, name: &str) {
        while let Some(index) = self.0.iter().position(|line| line.strip_prefix(NAME_PREFIX) == Some(name)) {
            let end = index + usize::from(self.is_job(index + 1));
            self.0.drain(index..=end);
        }
    }

    fn is_job(&self, index: usize) -> bool {
        self.0.get(index).is_some_and(|line| !line.starts_with(NAME_PREFIX))
    }

    pub(super) fn variable_index(&self, variable: &str) -> Option<usize> {
        self.0.iter().position(|line| variable_name(line) == Some(variable))
    }

    /// Sets a variable. If the variable is new, it is inserted at the line `index`.
    pub(super) fn set_variable(&mut self, name: &str, value: &str, index: usize) {
        let setting = format!("{name}=\"{value}\"");
        if self.variable_index(name).is_none() {
            self.0.insert(index, setting.clone());
        }
        self.0.iter_mut().filter(|line| variable_name(line) == Some(name)).for_each(|line| line.clone_from(&setting));
    }

    pub(super) fn remove_variable(&mut self, name: &str) {
        self.0.retain(|line| variable_name(line) != Some(name));
    }
}

fn variable_name(line: &str) -> Option<&str> {
    line.split_once('=').map(|(name, _)| name).filter(|name| !name.is_empty() && !name.contains([' ', '\t', '#']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unrelated_lines_are_kept() {
        let mut table = Crontab::new("# mine\n@daily a\n#Ansible: lost\n#Ansible: b\n@daily b X=1");
        table.set_job("a", "@daily a");
        table.remove_job("lost");
        assert_eq!(table.text(), "# mine\n#Ansible: a\n@daily a\n#Ansible: b\n@daily b X=1\n");
        assert!(table.variable_names().is_empty());
    }
}
