//! What `version` means, and the calls of git that lead there and back.

use super::program::Git;
use super::state::State;
use crate::contract::Args;
use crate::value::{Error, Result};

pub struct Goal<'a> {
    version: &'a str,
    /// None if only a fetch can tell.
    pub commit: Option<String>,
    /// None for a detached head.
    pub branch: Option<String>,
    /// The remote's full name for it.
    reference: Option<String>,
}

impl<'a> Goal<'a> {
    pub fn of(args: &'a Args, state: &State) -> Result<Self> {
        let version = args.required_text("version");
        let offered = |reference: String, branch: Option<&str>| {
            let commit = Some(state.offered.get(&reference)?.clone());
            Some(Self { version, commit, branch: branch.map(Into::into), reference: Some(reference) })
        };
        let branch = |name: &str| offered(format!("refs/heads/{name}"), Some(name));
        let named = if version == "HEAD" {
            [&state.branch, &state.default_branch].into_iter().flatten().find_map(|name| branch(name))
        } else {
            let tracked = version.strip_prefix(&format!("{}/", args.required_text("remote")));
            (branch(version).or_else(|| offered(format!("refs/tags/{version}"), None)))
                .or_else(|| offered(format!("refs/heads/{}", tracked?), None))
        };
        if let Some(goal) = named.or_else(|| offered(version.into(), None)) {
            return Ok(goal);
        }
        let is_hash = version.len() >= 4 && version.bytes().all(|digit| digit.is_ascii_hexdigit());
        let may_come = is_hash || args.flag("refspec") || version.contains(['~', '^']);
        if !may_come && (state.known.is_none() || version == "HEAD") {
            let message = format!("Failed to checkout {version}: the repository has no such branch, tag or commit");
            return Err(Error::new(message).at(args.location("version")));
        }
        let whole = (is_hash && version.len() == 40).then(|| version.to_lowercase());
        let commit = state.known.clone().filter(|_| is_hash || !may_come).or(whole);
        let branch = state.branch.clone().filter(|branch| branch == version);
        Ok(Self { version, commit, branch, reference: None })
    }

    pub fn revision(&self) -> &str {
        self.commit.as_deref().unwrap_or(self.version)
    }

    pub fn steps(&self, args: &Args, git: &Git, state: &State) -> Vec<Vec<String>> {
        let (remote, refspec) = (args.required_text("remote"), args.text("refspec").filter(|it| !it.is_empty()));
        // A bare commit may lie anywhere in the history.
        let depth = args.int("depth").filter(|depth| *depth > 0 && (self.reference.is_some() || refspec.is_some()));
        let depth = depth.map(|depth| format!("--depth={depth}"));
        let is_narrow = self.reference.is_some() && (depth.is_some() || args.flag("single_branch"));
        let reference = self.reference.as_deref().unwrap_or_default();
        let (head, tag) = (reference.strip_prefix("refs/heads/"), reference.strip_prefix("refs/tags/"));
        let mut steps = Vec::new();
        if !state.exists {
            let mut clone = words(&["clone", "--quiet", "--no-checkout", "--origin", remote]);
            clone.extend(depth.clone());
            clone.extend(is_narrow.then(|| "--single-branch".into()));
            clone.extend(head.or(tag).map(|name| format!("--branch={name}")));
            clone.extend(args.text("reference").map(|path| format!("--reference={path}")));
            steps.push([clone, words(&["--", &state.repo, &git.folder])].concat());
        } else if state.has_other_url() {
            steps.push(words(&["remote", if state.url.is_some() { "set-url" } else { "add" }, remote, &state.repo]));
        }
        let mut wanted: Vec<String> = refspec.map(Into::into).into_iter().collect();
        if state.exists && !is_narrow {
            wanted.extend([format!("+refs/heads/*:refs/remotes/{remote}/*"), "+refs/tags/*:refs/tags/*".into()]);
        } else if state.exists {
            wanted.extend(head.map(|name| format!("+{reference}:refs/remotes/{remote}/{name}")));
            wanted.extend(tag.map(|_| format!("+{reference}:{reference}")));
        }
        wanted.extend(self.reference.clone().filter(|_| head.or(tag).is_none()));
        if !wanted.is_empty() {
            steps.push([words(&["fetch", "--quiet"]), Vec::from_iter(depth), words(&[remote]), wanted].concat());
        }
        steps.push(switch(self.revision(), self.branch.as_deref(), &["--force"]));
        if let Some(branch) = self.branch.as_ref().filter(|_| head.is_some()) {
            steps.push(words(&["config", &format!("branch.{branch}.remote"), remote]));
            steps.push(words(&["config", &format!("branch.{branch}.merge"), reference]));
        }
        steps.extend(submodules(args));
        steps
    }
}

/// Back to the earlier commit, with no force, so that later edits stop it. Discarded edits cannot come back, and a new
/// clone may come to hold the user's own files, so neither has a way back.
pub fn way_back(args: &Args, state: &State, goal: &Goal) -> Option<Vec<Vec<String>>> {
    let commit = state.commit.as_ref().filter(|_| !state.is_edited)?;
    let url = state.url.as_ref().filter(|_| state.has_other_url());
    let address = url.map(|url| words(&["remote", "set-url", args.required_text("remote"), url]));
    let back = match &state.branch {
        // A branch that was only left is not moved.
        Some(branch) if goal.branch != state.branch => words(&["checkout", "--quiet", branch, "--"]),
        branch => switch(commit, branch.as_deref(), &[]),
    };
    Some(address.into_iter().chain([back]).chain(submodules(args)).collect())
}

fn switch(revision: &str, branch: Option<&str>, flags: &[&str]) -> Vec<String> {
    let head = branch.map_or(vec!["--detach"], |branch| vec!["-B", branch]);
    words(&[&["checkout", "--quiet"], flags, &head, &[revision, "--"]].concat())
}

fn submodules(args: &Args) -> Vec<Vec<String>> {
    let mut update = words(&["submodule", "--quiet", "update", "--init", "--recursive"]);
    update.extend(args.flag("force").then(|| "--force".into()));
    if args.flag("recursive") {
        vec![words(&["submodule", "--quiet", "sync", "--recursive"]), update]
    } else {
        Vec::new()
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
