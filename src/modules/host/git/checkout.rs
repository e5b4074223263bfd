//! Resolves the `version` option, and plans the git commands that check it out and that undo the checkout.

use super::program::GitRunner;
use super::state::CloneState;
use crate::contract::Args;
use crate::value::{Error, Result};

/// The commit and the branch that the `version` option asks for.
pub(super) struct ResolvedVersion<'a> {
    version: &'a str,
    /// `None` if the commit is known only after a fetch.
    pub commit: Option<String>,
    /// `None` for a detached `HEAD`.
    pub branch: Option<String>,
    /// The full name of the remote's reference, such as `refs/heads/main`, if `version` names one.
    reference: Option<String>,
}

impl<'a> ResolvedVersion<'a> {
    pub(super) fn resolve(args: &'a Args, state: &CloneState) -> Result<Self> {
        let version = args.required_text("version");
        let from_remote = |reference: String, branch: Option<&str>| {
            let commit = Some(state.remote_refs.get(&reference)?.clone());
            Some(Self { version, commit, branch: branch.map(Into::into), reference: Some(reference) })
        };
        let branch = |name: &str| from_remote(format!("refs/heads/{name}"), Some(name));
        let named = if version == "HEAD" {
            [&state.branch, &state.default_branch].into_iter().flatten().find_map(|name| branch(name))
        } else {
            let tracked = version.strip_prefix(&format!("{}/", args.required_text("remote")));
            (branch(version).or_else(|| from_remote(format!("refs/tags/{version}"), None)))
                .or_else(|| from_remote(format!("refs/heads/{}", tracked?), None))
        };
        if let Some(resolved) =
            named.or_else(|| from_remote(version.into(), None)).or_else(|| from_remote(format!("refs/{version}"), None))
        {
            return Ok(resolved);
        }
        let is_hash = version.len() >= 4 && version.bytes().all(|digit| digit.is_ascii_hexdigit());
        let may_be_fetched = is_hash || args.flag("refspec") || version.contains(['~', '^']);
        if !may_be_fetched && (state.local_version_commit.is_none() || version == "HEAD") {
            let message = format!("Failed to checkout {version}: the repository has no such branch, tag or commit");
            return Err(Error::new(message).at(args.location("version")));
        }
        let full_hash = (is_hash && version.len() == 40).then(|| version.to_lowercase());
        let commit = state.local_version_commit.clone().filter(|_| is_hash || !may_be_fetched).or(full_hash);
        let branch = state.branch.clone().filter(|branch| branch == version);
        Ok(Self { version, commit, branch, reference: None })
    }

    pub(super) fn revision(&self) -> &str {
        self.commit.as_deref().unwrap_or(self.version)
    }

    /// The tag that `version` names, if the clone does not have it where the remote does.
    pub(super) fn missing_tag(&self, state: &CloneState) -> Option<&str> {
        let is_missing = state.exists && state.local_version_commit != self.commit;
        self.reference.as_deref()?.strip_prefix("refs/tags/").filter(|_| is_missing)
    }

    /// The branch, or else `HEAD`, that the checkout would take away from an unpushed commit, and that commit.
    pub(super) fn abandoned<'s>(&'s self, state: &'s CloneState) -> Option<(&'s str, &'s str)> {
        let branch = self.branch.as_deref().map(|name| (name, format!("refs/heads/{name}")));
        branch.into_iter().chain([("HEAD", "HEAD".into())]).find_map(|(name, reference)| {
            let commit = state.unpushed.get(&reference)?;
            let stays = self.commit.as_ref() == Some(commit) || state.remote_refs.values().any(|known| known == commit);
            (!stays).then_some((name, commit.as_str()))
        })
    }

    /// The arguments of each git command that brings the clone to this version.
    pub(super) fn checkout_commands(&self, args: &Args, git: &GitRunner, state: &CloneState) -> Vec<Vec<String>> {
        let remote = args.required_text("remote");
        let refspec = args.text("refspec").filter(|refspec| !refspec.is_empty());
        // `depth` needs a reference or a refspec, because a commit that is given by its hash may be anywhere in
        // history.
        let depth = args.int("depth").filter(|depth| *depth > 0 && (self.reference.is_some() || refspec.is_some()));
        let depth = depth.map(|depth| format!("--depth={depth}"));
        let is_single_branch = self.reference.is_some() && (depth.is_some() || args.flag("single_branch"));
        let reference = self.reference.as_deref().unwrap_or_default();
        let (head, tag) = (reference.strip_prefix("refs/heads/"), reference.strip_prefix("refs/tags/"));
        let mut steps = Vec::new();
        if !state.exists {
            let mut clone = to_strings(&["clone", "--quiet", "--no-checkout", "--origin", remote]);
            clone.extend(depth.clone());
            clone.extend(is_single_branch.then(|| "--single-branch".into()));
            clone.extend(head.or(tag).map(|name| format!("--branch={name}")));
            clone.extend(args.text("reference").map(|path| format!("--reference={path}")));
            steps.push([clone, to_strings(&["--", &state.repo, &git.directory])].concat());
        } else if state.has_different_url() {
            steps.push(to_strings(&[
                "remote",
                if state.url.is_some() { "set-url" } else { "add" },
                remote,
                &state.repo,
            ]));
        }
        let mut refspecs: Vec<String> = refspec.map(Into::into).into_iter().collect();
        if state.exists && !is_single_branch {
            refspecs.extend([format!("+refs/heads/*:refs/remotes/{remote}/*"), "+refs/tags/*:refs/tags/*".into()]);
        } else if state.exists {
            refspecs.extend(head.map(|name| format!("+{reference}:refs/remotes/{remote}/{name}")));
            refspecs.extend(tag.map(|_| format!("+{reference}:{reference}")));
        }
        refspecs.extend(self.reference.clone().filter(|_| head.or(tag).is_none()));
        if !refspecs.is_empty() {
            steps.push(
                [to_strings(&["fetch", "--quiet"]), Vec::from_iter(depth), to_strings(&[remote]), refspecs].concat(),
            );
        }
        // Without `--force`, git refuses to overwrite a file that it does not track, which no undo could bring back.
        let flag = if args.flag("force") || !state.exists { "--force" } else { "--no-overwrite-ignore" };
        steps.push(checkout_command(self.revision(), self.branch.as_deref(), &[flag]));
        if let Some(branch) = self.branch.as_ref().filter(|_| head.is_some()) {
            steps.push(to_strings(&["config", &format!("branch.{branch}.remote"), remote]));
            steps.push(to_strings(&["config", &format!("branch.{branch}.merge"), reference]));
        }
        steps.extend(submodule_commands(args));
        steps
    }
}

/// The git commands that return to the earlier commit. They do not use `--force`, so they fail rather than discard
/// later edits.
///
/// There is no undo for a checkout that discards edits or a submodule's commit, because those cannot be restored.
pub(super) fn undo_commands(args: &Args, state: &CloneState, resolved: &ResolvedVersion) -> Option<Vec<Vec<String>>> {
    let commit = state.commit.as_ref().filter(|_| !state.has_local_edits && state.unpushed_in_submodule().is_none())?;
    let url = state.url.as_ref().filter(|_| state.has_different_url());
    let restore_url = url.map(|url| to_strings(&["remote", "set-url", args.required_text("remote"), url]));
    let restore_head = match &state.branch {
        // The checkout only switched away from this branch, so the undo switches back without resetting it.
        Some(branch) if resolved.branch != state.branch => to_strings(&["checkout", "--quiet", branch, "--"]),
        branch => checkout_command(commit, branch.as_deref(), &[]),
    };
    let other_branch = resolved.abandoned(state).filter(|(name, _)| *name != "HEAD" && resolved.branch != state.branch);
    let restore_branch = other_branch.map(|(name, commit)| to_strings(&["branch", "--force", name, commit]));
    Some(restore_url.into_iter().chain([restore_head]).chain(restore_branch).chain(submodule_commands(args)).collect())
}

fn checkout_command(revision: &str, branch: Option<&str>, flags: &[&str]) -> Vec<String> {
    let head = branch.map_or(vec!["--detach"], |branch| vec!["-B", branch]);
    to_strings(&[&["checkout", "--quiet"], flags, &head, &[revision, "--"]].concat())
}

fn submodule_commands(args: &Args) -> Vec<Vec<String>> {
    let mut update = to_strings(&["submodule", "--quiet", "update", "--init", "--recursive"]);
    update.extend(args.flag("force").then(|| "--force".into()));
    if args.flag("recursive") {
        vec![to_strings(&["submodule", "--quiet", "sync", "--recursive"]), update]
    } else {
        Vec::new()
    }
}

fn to_strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
