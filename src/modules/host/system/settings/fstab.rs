//! The entries of fstab.

use itertools::Itertools;

use super::lines::{append_lines, edit_lines, words};

/// The characters that would end a field or start an escape, and their escapes, which the kernel's tables use too.
const ESCAPES: [(&str, &str); 4] = [("\\", r"\134"), (" ", r"\040"), ("\t", r"\011"), ("\n", r"\012")];
/// Ansible also escapes an ampersand.
const AMPERSAND: &str = r"\046";

/// What is mounted where, and how. Its texts have no escapes.
#[derive(Clone, Default)]
pub(super) struct MountEntry {
    pub source: String,
    pub path: String,
    pub fstype: String,
    pub options: String,
}

impl MountEntry {
    /// The first entry for a mount point.
    pub(super) fn find(fstab: &str, path: &str) -> Option<Self> {
        let wanted = Self { path: path.into(), ..Self::default() };
        let fields = fstab.lines().find_map(|line| wanted.fields_in(line))?;
        let [source, path, fstype, options] = fields.into_iter().map(unescape).next_array()?;
        Some(Self { source, path, fstype, options })
    }

    pub(super) fn is_bind(&self) -> bool {
        self.options.split(',').any(|option| matches!(option, "bind" | "rbind"))
    }

    /// The file with this entry. It is the same text if the entry is there.
    pub(super) fn added_to(&self, fstab: &str, dump: &str, passno: &str) -> String {
        let wanted = [&*self.source, &self.path, &self.fstype, &self.options, dump, passno].map(escape_for_fstab);
        let line = format!("{}\n", wanted.join(" "));
        let found = fstab.lines().filter_map(|line| self.fields_in(line)).collect_vec();
        if !found.is_empty() && found.iter().all(|fields| *fields == wanted) {
            return fstab.into();
        }
        let mut edited = edit_lines(fstab, |old| self.fields_in(old).map(|_| line.clone()));
        append_lines(&mut edited, if found.is_empty() { &line } else { "" });
        edited
    }

    pub(super) fn removed_from(&self, fstab: &str) -> String {
        edit_lines(fstab, |line| self.fields_in(line).map(|_| String::new()))
    }

    /// The fields of a line that is for this mount point. Swap areas all have `none`, so their source tells them apart.
    fn fields_in<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        let fields = words(line);
        let [source, path, fstype, _, ref numbers @ ..] = fields[..] else { return None };
        let is_other_swap =
            (path, fstype) == ("none", "swap") && !self.source.is_empty() && unescape(source) != self.source;
        (numbers.len() <= 2 && unescape(path) == self.path && !is_other_swap).then_some(fields)
    }
}

pub(super) fn escape(text: &str) -> String {
    ESCAPES.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

pub(super) fn escape_for_fstab(text: &str) -> String {
    let escaped = escape(text).replace('&', AMPERSAND);
    escaped.strip_prefix('#').map_or_else(|| escaped.clone(), |rest| format!(r"\043{rest}"))
}

pub(super) fn unescape(text: &str) -> String {
    let text = text.replace(AMPERSAND, "&").replace(r"\043", "#");
    ESCAPES.iter().rev().fold(text, |text, (plain, escaped)| text.replace(escaped, plain))
}
