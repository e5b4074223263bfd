//! One run of a package manager, and what its dry run says that it will do.

use itertools::Itertools;

use crate::contract::Change;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::Step;
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::Operation;

/// Stands for the version of a package that check mode cannot find yet.
pub const SOME_VERSION: &str = "(some version)";

/// What happens to one package. An empty version means that it is not installed.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub name: String,
    pub from: String,
    pub to: String,
}

impl Move {
    pub fn new(name: &str, from: &str, to: &str) -> Self {
        Self { name: name.into(), from: from.into(), to: to.into() }
    }
}

pub struct Transaction {
    pub command: Program,
    /// The packages that the task names.
    pub named: Vec<String>,
    pub moves: Vec<Move>,
}

impl Transaction {
    /// Leaves out what check mode takes as done. `kind` is that of the parts that hold versions.
    pub fn without_assumed(mut self, kind: &str, seen: &Reading) -> Self {
        let is_done = |it: &Move| seen.is_assumed(kind, &it.name) && seen.about(kind, &it.name).unwrap_or("") == it.to;
        self.moves.retain(|it| !is_done(it));
        self
    }

    /// The named packages that are new, if it does nothing but add.
    pub fn added(&self) -> Vec<&str> {
        let is_named = |name: &&str| self.named.is_empty() || self.named.iter().any(|named| is_match(named, name));
        let names = self.moves.iter().map(|it| it.name.as_str()).filter(is_named);
        let is_new = |name: &str| self.moves.iter().any(|it| it.name == name && it.from.is_empty());
        let names = names.collect_vec();
        let only_adds = names.iter().all(|name| is_new(name)) && self.moves.iter().all(|it| !it.to.is_empty());
        if only_adds && !self.named.is_empty() { names } else { Vec::new() }
    }

    /// Each package with its version, if it does nothing but remove.
    pub fn removed(&self, separator: char) -> Vec<String> {
        let versioned = |it: &Move| it.to.is_empty().then(|| format!("{}{separator}{}", it.name, it.from));
        self.moves.iter().map(versioned).collect::<Option<_>>().unwrap_or_default()
    }

    /// `probe` is given the names of the packages that move.
    pub fn change(
        &self,
        kind: &str,
        seen: &Reading,
        undo: Option<Program>,
        dependents: Option<Program>,
        mut probe: Program,
    ) -> Change<Operation> {
        let moves = self.moves.iter().sorted_by_key(|it| &it.name).collect_vec();
        let shown = |version: fn(&Move) -> &String| {
            let installed = moves.iter().filter(|it| !version(it).is_empty());
            installed.map(|it| format!("{} {}\n", it.name, version(it))).collect()
        };
        let step = Step {
            commands: vec![self.command.clone()],
            undo: undo.into_iter().collect(),
            dependents,
            diff: Some((shown(|it| &it.from), shown(|it| &it.to))),
            assumed: moves.iter().map(|it| (format!("{kind}/{}", it.name), it.to.clone())).collect(),
        };
        probe.words.extend(moves.iter().map(|it| it.name.clone()));
        seen.managed(format!("packages {}", self.named.join(", ")).trim_end().into(), probe).change(step)
    }
}

/// Text that is no glob matches only itself.
pub fn is_match(pattern: &str, text: &str) -> bool {
    pattern == text || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}
