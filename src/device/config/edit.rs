//! Single edits to a configuration, and the statements that make them.

use super::diff::with_exits;
use super::statement::Statement;
use super::tree::ConfigNode;
use crate::device::Platform;

/// The normalized lines from the top level down to one line.
pub(super) type LinePath = Vec<String>;

#[derive(Clone)]
pub(super) struct Edit<'a> {
    pub parents: Vec<&'a ConfigNode>,
    pub node: &'a ConfigNode,
    pub action: EditAction<'a>,
}

#[derive(Clone)]
pub(super) enum EditAction<'a> {
    /// Enters the line in a section that has the `shown` lines.
    Add { shown: &'a [ConfigNode] },
    /// Removes the line by this command.
    Remove(String),
    /// Edits the entries of an access list by these statements, which start at the top level.
    EditEntries(Vec<Statement>),
}

impl Edit<'_> {
    pub(super) fn section(&self) -> LinePath {
        path_of(&self.parents)
    }

    pub(super) fn path(&self) -> LinePath {
        let mut path = self.section();
        path.push(self.node.parsed.line());
        path
    }

    pub(super) fn is_addition(&self) -> bool {
        matches!(self.action, EditAction::Add { .. })
    }

    /// The command that is typed for the line.
    pub(super) fn command(&self) -> &str {
        match &self.action {
            EditAction::Remove(command) => command,
            EditAction::Add { .. } | EditAction::EditEntries(_) => &self.node.raw_text,
        }
    }
}

pub(super) fn path_of(nodes: &[&ConfigNode]) -> LinePath {
    nodes.iter().map(|node| node.parsed.line()).collect()
}

/// The statements that make the edits in order.
pub(super) fn to_statements(platform: &'static Platform, edits: &[Edit]) -> Vec<Statement> {
    with_exits(platform, platform.grammar.join_span_statements(&with_parents(platform, edits).0))
}

/// The statement of each edit after the parents that lead to it, and for each edit the index of its own statement.
pub(super) fn with_parents(platform: &'static Platform, edits: &[Edit]) -> (Vec<Statement>, Vec<usize>) {
    let entering = |node: &ConfigNode, depth| Statement {
        depth,
        command: platform.command(platform.grammar.command_for(node)),
        banner: node.banner.clone(),
    };
    let (mut statements, mut open) = (Vec::new(), Vec::<&ConfigNode>::new());
    let mut indexes = Vec::with_capacity(edits.len());
    for edit in edits {
        let shared = open.iter().zip(&edit.parents).take_while(|(a, b)| a.parsed == b.parsed).count();
        statements.extend(edit.parents.iter().enumerate().skip(shared).map(|(depth, node)| entering(node, depth)));
        open.clone_from(&edit.parents);
        indexes.push(statements.len());
        let depth = open.len();
        match &edit.action {
            EditAction::Add { .. } => {
                statements.push(entering(edit.node, depth));
                open.push(edit.node);
            }
            EditAction::Remove(command) => {
                statements.push(Statement { depth, command: platform.command(command.clone()), banner: None });
            }
            EditAction::EditEntries(edits) => statements.extend_from_slice(edits),
        }
    }
    (statements, indexes)
}
