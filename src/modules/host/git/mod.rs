//! The `git` module.

mod checkout;
mod program;
mod state;
#[cfg(test)]
mod tests;
mod undo;

use std::path::Path;

use checkout::ResolvedVersion;
pub(super) use program::GitCommands;
use program::GitRunner;
use state::CloneState;
pub(super) use undo::CloneUndo;

use super::target::{HostOperation, HostReader, HostTarget};
use crate::contract::{
    Args, Change, Context, Diff, Effect, Module, Param, ParamKind, Plan, SettleInput, Spec, Subject,
};
use crate::map;
use crate::shell::files::{FileUndo, PathState, StatRequest};
use crate::value::{Error, Result, Value};

const USE_GIT_HINT: &str = "run git itself in a `command` task";

const PARAMS: &[Param] = &[
    Param::new("repo", ParamKind::Text, "The repository's address.").aliases(&["name"]).required(),
    Param::new("dest", ParamKind::Text, "The directory of the working tree. Only `clone: false` needs none."),
    Param::new("version", ParamKind::Text, "A branch, a tag or a commit. `HEAD` follows the current branch.")
        .default("HEAD"),
    Param::new("remote", ParamKind::Text, "The name of the remote.").default("origin"),
    Param::new("refspec", ParamKind::Text, "More to fetch, for a commit that no branch or tag leads to."),
    Param::new("force", ParamKind::Bool, "Discard edits to tracked files, and commits that were not pushed.")
        .default("false"),
    Param::new("clone", ParamKind::Bool, "Clone it if it is not there.").default("true"),
    Param::new("update", ParamKind::Bool, "Bring a clone that is there to `version`.").default("true"),
    Param::new("depth", ParamKind::Int, "Fetch only this many commits."),
    Param::new("single_branch", ParamKind::Bool, "Fetch only what leads to `version`.").default("false"),
    Param::new("recursive", ParamKind::Bool, "Check out its submodules too.").default("true"),
    Param::new("reference", ParamKind::Text, "A repository on the host to borrow objects from."),
    Param::new("executable", ParamKind::Text, "The path of git on the host."),
    Param::new("umask", ParamKind::Any, "The umask for the files that git makes."),
    Param::new("key_file", ParamKind::Text, "A private key on the host, for ssh."),
    Param::new("ssh_opts", ParamKind::Text, "More arguments for ssh."),
    Param::new("accept_hostkey", ParamKind::Bool, "Let ssh accept any host key.").default("false"),
    Param::new("accept_newhostkey", ParamKind::Bool, "Let ssh accept the key of a host that is new to it.")
        .default("false"),
    Param::new("bare", ParamKind::Bool, USE_GIT_HINT).default("false").unsupported(),
    Param::new("track_submodules", ParamKind::Bool, USE_GIT_HINT).default("false").unsupported(),
    Param::new("verify_commit", ParamKind::Bool, USE_GIT_HINT).default("false").unsupported(),
    Param::new("gpg_allowlist", ParamKind::List(&ParamKind::Text), USE_GIT_HINT)
        .aliases(&["gpg_whitelist"])
        .unsupported(),
    Param::new("archive", ParamKind::Text, USE_GIT_HINT).unsupported(),
    Param::new("archive_prefix", ParamKind::Text, USE_GIT_HINT).unsupported(),
    Param::new("separate_git_dir", ParamKind::Text, USE_GIT_HINT).unsupported(),
];

pub(super) struct Git;

pub(super) struct Observed {
    subject: Subject,
    git: GitRunner,
    state: CloneState,
    /// What is at `dest`, if a new clone is to be made there.
    destination: Option<PathState>,
}

impl Module for Git {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.git"],
        summary: "Brings a clone of a git repository on a host to a branch, a tag or a commit.",
        params: &[PARAMS],
        returns: &[
            ("before", "The commit that was checked out, if any."),
            ("after", "The commit that is checked out now."),
            ("remote_url_changed", "Whether the remote's address was changed."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        for name in ["repo", "version", "remote", "refspec"] {
            if args.required_text(name).starts_with('-') {
                return Err(Error::new(format!("`{name}` cannot start with a dash")).at(args.location(name)));
            }
        }
        if args.required_text("dest").is_empty() && args.flag("clone") {
            return Err(Error::new("`git` needs the option `dest`, unless `clone` is off"));
        }
        let credentials = args.required_text("repo").split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        if let Some((credentials, _)) = credentials.filter(|_| args.required_text("repo").starts_with("http")) {
            context.controller().secrets.add(credentials.split_once(':').map_or(credentials, |(_, password)| password));
        }
        let git = GitRunner::from_args(args, host).await?;
        let state = CloneState::observe(args, &git, host).await?;
        let mut destination = None;
        if !state.exists && args.flag("clone") {
            let request = StatRequest::literal(Path::new(&git.directory));
            destination = Some(host.files().stat(&[request], None, None).await?.entries[0].resolved().clone());
        }
        Ok(Observed { subject: host.subject(&git.directory), git, state, destination })
    }

    fn plan(args: &Args, Observed { subject, git, state, destination }: &Observed) -> Result<Plan<HostOperation>> {
        let mut result = map! { "before" => state.commit.as_ref(), "after" => state.commit.as_ref() };
        if state.exists && !args.flag("update") {
            return Ok(Plan { result, changes: Vec::new() });
        }
        if state.has_local_edits {
            let message = format!("Local modifications exist in the destination: {}", git.directory);
            if !args.flag("force") {
                return Err(Error::new(message + " (force=no).").field("before", state.commit.as_ref()));
            }
            result.insert("msg", message);
        }
        let version = ResolvedVersion::resolve(args, state)?;
        let abandoned = version.abandoned(state).or_else(|| Some(("a submodule", state.unpushed_in_submodule()?)));
        if let Some((name, commit)) = abandoned.filter(|_| !args.flag("force")) {
            let message = format!(
                "Local commits exist in the destination: {} (force=no): {name} is at {commit}, which was not pushed",
                git.directory
            );
            return Err(Error::new(message)
                .hint("push it or move it to another branch; `force: true` would discard it")
                .field("before", state.commit.as_ref()));
        }
        result.insert("after", version.revision());
        if !state.exists && !args.flag("clone") {
            result.insert("changed", true);
            return Ok(Plan { result, changes: Vec::new() });
        }
        if state.exists {
            result.insert("remote_url_changed", state.has_different_url());
        }
        if version.commit == state.commit
            && version.branch == state.branch
            && !state.needs_repair()
            && version.commit.is_some()
            && version.missing_tag(state).is_none()
        {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let effect = version.commit.as_ref().map_or(Effect::Opaque, |commit| {
            let mut before = state.diff_text();
            before.extend(abandoned.map(|(name, commit)| format!("with the unpushed commit {commit} on {name}\n")));
            let mut after =
                state::head_diff_text(commit, version.branch.as_deref()) + &state.url_diff_line(&state.repo);
            after.extend(version.missing_tag(state).map(|tag| format!("tag {tag}\n")));
            Effect::Known(Diff { before, after, commands: Vec::new() })
        });
        let operation =
            |steps| HostOperation::Git(GitCommands { git: git.clone(), steps, before: state.description() });
        let undo = match destination {
            Some(directory) => Some(HostOperation::Restore(FileUndo::of_filled_directory(directory))),
            None => checkout::undo_commands(args, state, &version).map(operation),
        };
        let change = Change {
            subject: subject.clone(),
            effect,
            operation: operation(version.checkout_commands(args, git, state)),
            undo,
        };
        Ok(Plan { result, changes: vec![change] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { observed, applied, result, .. } = input;
        let Some(change) = applied.first() else { return Ok(()) };
        if let Value::Text(commit) = &change.stored {
            result.insert("after", commit);
        }
        // As in Ansible, switching to another name for the same commit does not count as a change.
        result.insert("changed", result.get("before") != result.get("after") || observed.state.needs_repair());
        Ok(())
    }
}
