//! `only` and `skip`, which choose applications by their own names and by those of their sets and parents.

use glob::Pattern;
use itertools::Itertools;

use crate::contract::Args;
use crate::value::{Error, Result};

#[derive(Clone)]
pub(in crate::modules::k8s) struct Selection {
    only: Vec<Pattern>,
    skip: Vec<Pattern>,
    /// All names that the task has come across.
    names: Vec<String>,
}

fn matches_any(patterns: &[Pattern], lineage: &[impl AsRef<str>]) -> bool {
    patterns.iter().any(|pattern| lineage.iter().any(|name| pattern.matches(name.as_ref())))
}

impl Selection {
    pub(in crate::modules::k8s) fn from_args(args: &Args) -> Result<Self> {
        let patterns = |option| {
            let invalid = |text: &str| Error::new(format!("`{text}` is not a pattern")).at(args.location(option));
            args.texts(option).iter().map(|text| Pattern::new(text).map_err(|_| invalid(text))).collect::<Result<_>>()
        };
        // A computed list that came out empty must not push everything.
        if args.get("only").is_some() && args.list("only").is_empty() {
            return Err(Error::new("`only` is empty")
                .hint("omit it to push all applications")
                .at(args.location("only")));
        }
        Ok(Self { only: patterns("only")?, skip: patterns("skip")?, names: Vec::new() })
    }

    pub(in crate::modules::k8s) fn note(&mut self, name: &str) {
        self.names.push(name.into());
    }

    /// Whether it is left out only because `only` does not match it, so that its members may still be included.
    pub(in crate::modules::k8s) fn may_hold_matches(&self, lineage: &[impl AsRef<str>]) -> bool {
        !matches_any(&self.skip, lineage) && !self.includes(lineage)
    }

    pub(in crate::modules::k8s) fn includes(&self, lineage: &[impl AsRef<str>]) -> bool {
        !matches_any(&self.skip, lineage) && (self.only.is_empty() || matches_any(&self.only, lineage))
    }

    pub(in crate::modules::k8s) fn skips(&self, name: &str) -> bool {
        matches_any(&self.skip, &[name])
    }

    /// Whether `only` has the application's own name, which stands for a manual sync of it.
    pub(in crate::modules::k8s) fn names(&self, name: &str) -> bool {
        self.only.iter().any(|pattern| pattern.as_str() == name)
    }

    /// Whether `only` may yet match something in an app of apps that it does not include.
    pub(in crate::modules::k8s) fn is_searching(&self) -> bool {
        self.only.iter().any(|pattern| !self.names.iter().any(|name| name == pattern.as_str()))
    }

    fn unmatched<'a>(&'a self, patterns: &'a [Pattern]) -> impl Iterator<Item = &'a str> {
        patterns.iter().filter(|pattern| !self.names.iter().any(|name| pattern.matches(name))).map(Pattern::as_str)
    }

    pub(in crate::modules::k8s) fn unmatched_skips(&self) -> Vec<&str> {
        self.unmatched(&self.skip).collect_vec()
    }

    /// `kinds` says, for the error, what a name can match.
    pub(in crate::modules::k8s) fn require_matches(&self, kinds: &str) -> Result<()> {
        self.unmatched(&self.only).next().map_or(Ok(()), |name| {
            Err(Error::new(format!("`{name}` in `only` matches no {kinds}")).suggest(name, &self.names))
        })
    }
}
