//! A file's SELinux label.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The user, the role, the type and the level. A part that is empty is not known, or is to stay as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SecurityLabel(Option<Box<[String; 4]>>);

impl SecurityLabel {
    /// The options of the file modules that set the parts.
    pub(crate) const OPTIONS: [&str; 4] = ["seuser", "serole", "setype", "selevel"];

    pub(crate) fn new(parts: [&str; 4]) -> Self {
        Self(parts.iter().any(|part| !part.is_empty()).then(|| parts.map(str::to_owned).into()))
    }

    /// Reads a label as `stat` prints it. The level may hold colons, and a policy without levels leaves it out.
    pub(super) fn parse(text: &str) -> Self {
        let mut parts = text.splitn(4, ':').filter(|_| text.contains(':'));
        Self::new(std::array::from_fn(|_| parts.next().unwrap_or_default()))
    }

    pub(crate) fn parts(&self) -> [&str; 4] {
        self.0.as_deref().map_or([""; 4], |parts| parts.each_ref().map(String::as_str))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The parts that are set, each with its option.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        Self::OPTIONS.into_iter().zip(self.parts()).filter(|(_, part)| !part.is_empty())
    }

    /// The parts that `current` does not have. As in Ansible, a level means nothing under a policy without levels.
    pub(crate) fn missing_from(&self, current: &Self) -> Self {
        let [user, role, kind, level] = self.parts();
        let has_no_levels = matches!(current.parts(), [user, role, kind, ""] if ![user, role, kind].contains(&""));
        let wanted = Self::new([user, role, kind, if has_no_levels { "" } else { level }]);
        wanted.combine(current, |wanted, current| if wanted == current { "" } else { wanted })
    }

    /// What `current` has for the parts that are set.
    pub(super) fn replaced_in(&self, current: &Self) -> Self {
        self.combine(current, |wanted, current| if wanted.is_empty() { "" } else { current })
    }

    /// The label that results from setting these parts on `current`.
    pub(super) fn applied_to(&self, current: &Self) -> Self {
        self.combine(current, |wanted, current| if wanted.is_empty() { current } else { wanted })
    }

    fn combine(&self, other: &Self, choose: impl for<'a> Fn(&'a str, &'a str) -> &'a str) -> Self {
        let (own, other) = (self.parts(), other.parts());
        Self::new(std::array::from_fn(|index| choose(own[index], other[index])))
    }
}

impl fmt::Display for SecurityLabel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.parts().iter().join(":").trim_end_matches(':'))
    }
}
