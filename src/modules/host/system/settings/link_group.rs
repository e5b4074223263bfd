//! A group of alternatives, as `update-alternatives --display` shows it on Debian and on Red Hat's systems.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Default)]
pub(super) struct LinkGroup {
    pub name: String,
    pub is_manual: bool,
    /// The generic path. Red Hat's program does not show it.
    pub link: Option<String>,
    pub selected: Option<String>,
    /// By path.
    pub alternatives: BTreeMap<String, Alternative>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Alternative {
    pub priority: i64,
    /// By name.
    pub subcommands: BTreeMap<String, Subcommand>,
    /// Whether Red Hat's program keeps more about it than it shows, so that it cannot be installed again as it was.
    pub is_incomplete: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Subcommand {
    pub link: String,
    pub path: String,
}

impl LinkGroup {
    pub(super) fn parse(name: &str, text: &str) -> Self {
        let mut group = Self { name: name.into(), ..Self::default() };
        let mut lines = text.lines().map(str::trim);
        group.is_manual =
            lines.next().is_some_and(|line| line.ends_with("manual mode") || line.ends_with("is manual."));
        let (mut links, mut last_path) = (BTreeMap::<&str, &str>::new(), "");
        for line in lines {
            if let Some(path) = line.strip_prefix("link currently points to ") {
                group.selected = Some(path.into());
            } else if let Some(link) = line.strip_prefix(&format!("link {name} is ")) {
                group.link = Some(link.into());
            } else if let Some(rest) = line.strip_prefix("slave ").or_else(|| line.strip_prefix("follower ")) {
                match group.alternatives.get_mut(last_path).zip(rest.split_once(": ")) {
                    Some((alternative, (name, path))) => match links.get(name) {
                        Some(link) => {
                            let subcommand = Subcommand { link: String::from(*link), path: path.into() };
                            alternative.subcommands.insert(name.into(), subcommand);
                        }
                        None => alternative.is_incomplete = true,
                    },
                    None => links.extend(rest.split_once(" is ")),
                }
            } else if let Some((path, details)) = line.rsplit_once(" - ")
                && let Some((family, Ok(priority))) =
                    details.rsplit_once("priority ").map(|(family, number)| (family, number.parse()))
            {
                last_path = path;
                let alternative = Alternative { priority, is_incomplete: !family.is_empty(), ..Alternative::default() };
                group.alternatives.insert(path.into(), alternative);
            }
        }
        group
    }

    /// Selects what the program would, after alternatives or the mode have changed.
    pub(super) fn reselect(&mut self) {
        let selected = self.selected.as_ref().and_then(|path| self.alternatives.get(path));
        self.is_manual &= selected.is_some();
        let best = self.alternatives.iter().rev().max_by_key(|(_, alternative)| alternative.priority);
        if !self.is_manual && selected.map(|it| it.priority) != best.map(|(_, it)| it.priority) {
            self.selected = best.map(|(path, _)| path.clone());
        }
    }
}

/// Debian's form, which [`LinkGroup::parse`] reads again.
impl fmt::Display for LinkGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.alternatives.is_empty() {
            return Ok(());
        }
        writeln!(f, "{} - {} mode", self.name, if self.is_manual { "manual" } else { "auto" })?;
        self.selected.iter().try_for_each(|path| writeln!(f, "  link currently points to {path}"))?;
        self.link.iter().try_for_each(|link| writeln!(f, "  link {} is {link}", self.name))?;
        let subcommands: BTreeMap<_, _> = self.alternatives.values().flat_map(|it| &it.subcommands).collect();
        subcommands.iter().try_for_each(|(name, it)| writeln!(f, "  slave {name} is {}", it.link))?;
        for (path, alternative) in &self.alternatives {
            writeln!(f, "{path} - priority {}", alternative.priority)?;
            alternative.subcommands.iter().try_for_each(|(name, it)| writeln!(f, "  slave {name}: {}", it.path))?;
        }
        Ok(())
    }
}
