//! What a saved plan binds about a [`FileEdit`]: the paths as they were, and the steps.
//!
//! Both must be equal in check mode and in the real run. Accounts therefore go by name, since a new one has no id yet,
//! and content goes by its checksum, since a download's path is temporary. The times of a file are left out.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{
    FileAction, FileAttributes, FileEdit, FileKind, FileNode, HostPath, PathState, StatResults, UnpackedMember,
    UserOrGroup,
};

/// One path as it was before an edit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct PriorPath {
    pub path: HostPath,
    /// `None` if nothing was there.
    node: Option<PriorNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct PriorNode {
    kind: FileKind,
    mode: u32,
    /// `None` stands for the user who runs the task, whose name on the controller differs from runner to runner.
    owner: Option<String>,
    /// `None` stands for that user's group.
    group: Option<String>,
    /// Only a regular file has content.
    content: Option<PriorContent>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct PriorContent {
    size: u64,
    /// `None` if the file has not been read, or cannot be.
    sha1: Option<String>,
}

impl PriorPath {
    pub(crate) fn of(state: &PathState, stats: &StatResults) -> Self {
        let name = |account: &UserOrGroup, own: &UserOrGroup| (!account.is_same(own)).then(|| account.name.clone());
        let describe = |node: &FileNode| PriorNode {
            kind: node.kind.clone(),
            mode: node.mode,
            owner: name(&node.owner, &stats.current_user),
            group: name(&node.group, &stats.current_group),
            content: (node.kind == FileKind::File).then(|| PriorContent { size: node.size, sha1: node.sha1.clone() }),
        };
        Self { path: state.real_path.as_path().into(), node: state.node.as_ref().map(describe) }
    }

    pub(crate) fn kind_and_mode(&self) -> Option<(&FileKind, u32)> {
        self.node.as_ref().map(|node| (&node.kind, node.mode))
    }

    pub(crate) fn absent(path: HostPath) -> Self {
        Self { path, node: None }
    }

    pub(crate) fn without_content(self) -> Self {
        Self { node: self.node.map(|node| PriorNode { content: None, ..node }), ..self }
    }

    pub(crate) fn exists(&self) -> bool {
        self.node.is_some()
    }

    /// Whether this is a file whose content is bound, but whose checksum has not been read.
    pub(crate) fn lacks_checksum(&self) -> bool {
        self.node.as_ref().and_then(|node| node.content.as_ref()).is_some_and(|content| content.sha1.is_none())
    }

    pub(crate) fn set_checksum(&mut self, sha1: &str) {
        if let Some(content) = self.node.as_mut().and_then(|node| node.content.as_mut()) {
            content.sha1 = Some(sha1.into());
        }
    }
}

impl FileAction {
    pub(crate) fn description(&self) -> Json {
        match self {
            Self::Write { content, attributes, write_options, previous_ownership: _ } => {
                json!({"write": content.sha1, "attributes": attributes.description(), "options": write_options})
            }
            Self::Link { target, attributes } => json!({"link": target, "attributes": attributes.description()}),
            Self::HardLink(original) => json!({"hard_link": original}),
            Self::Unpack { archive, sha1, members } => {
                let describe =
                    |member: &UnpackedMember| json!([member.real_path, member.kind, member.mode, member.sha1]);
                let members: Json = members.iter().map(describe).collect();
                json!({"unpack": sha1, "options": archive.options, "members": members})
            }
            Self::MakeDirectory(attributes) => json!({"directory": attributes.description()}),
            Self::SetAttributes(attributes) => json!({"attributes": attributes.description()}),
            Self::Remove | Self::RemoveDirectory | Self::RemoveTree => json!("remove"),
        }
    }
}

impl FileAttributes {
    fn description(&self) -> Json {
        let Self { mode, owner, group, accessed, modified, label } = self;
        let [owner, group] = [owner, group].map(|account| account.as_ref().map(|account| &account.name));
        let mut description =
            json!({"mode": mode, "owner": owner, "group": group, "accessed": accessed, "modified": modified});
        if !label.is_empty() {
            description["label"] = json!(label);
        }
        description
    }
}

impl FileEdit {
    /// Whether the edit unpacks an archive that check mode could not read, because it does not exist yet.
    pub(crate) fn unpacks_unknown_archive(&self) -> bool {
        self.steps.iter().any(|step| matches!(&step.action, FileAction::Unpack { sha1, .. } if sha1.is_empty()))
    }
}
