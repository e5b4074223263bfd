//! The state of a clone and of its remote, read in one round trip that fetches nothing.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::program::GitRunner;
use crate::contract::Args;
use crate::http::url::split_credentials;
use crate::modules::host::target::HostReader;
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::Result;

/// Prints the clone's state and then the remote's references. Each line has a value, a tab and a name, which is the
/// format of `git ls-remote`.
const STATE_SCRIPT: &str = r#"tell() { printf '%s\t%s\n' "$2" "$1"; }
# Tells the commit of the reference `$1` if it was made in this clone, and neither a remote nor what the other arguments
# name leads to it. The reflog shows which commits were fetched, as those are that a remote has since dropped.
tell_unpushed() {
  git_ref=$1 git_came='((clone|branch|checkout|reset): |(pull|merge)[^:]*: Fast-forward)'
  shift
  git_tip=$(here rev-list -n 1 "$git_ref" --not --remotes "$@" -- 2>/dev/null)
  [ "$git_tip" ] || return 0
  here log -g --format='%H %gs' "$git_ref" -- | grep -qE "^$git_tip $git_came" &&
    ! here log -g --format='%H %gs' HEAD "$git_ref" -- | grep "^$git_tip " | grep -qvE "^$git_tip $git_came" ||
    tell "unpushed $git_ref" "$git_tip"
}
if [ -d "$git_repo" ]; then git_repo=file://$(cd -- "$git_repo" && pwd); fi
tell repo "$git_repo"
git_ask=$git_program
if [ "$git_folder" ] && [ -e "$git_folder/.git" ]; then
  tell exists yes
  git_edits=$(here status --porcelain --untracked-files=no --ignore-submodules=all) || exit
  tell commit "$(here rev-parse -q --verify HEAD)"
  [ "$git_update" ] || exit 0
  git_ask=here
  tell edited "${git_edits:+$(here diff --no-ext-diff --binary HEAD -- 2>/dev/null | here hash-object --stdin)}"
  tell branch "$(here symbolic-ref -q HEAD)"
  tell url "$(here config "remote.$git_remote.url")"
  git_known=$(here rev-parse -q --verify "$git_version^{commit}")
  tell known "$git_known"
  if [ "$git_recursive" ] && [ -e "$git_folder/.gitmodules" ]; then
    tell stale "$(here submodule status --recursive | grep '^[-+U]' | head -n 1)"
    here submodule --quiet foreach --recursive pwd | while IFS= read -r git_folder; do
      tell_unpushed HEAD --branches --tags | sed 's/HEAD$/submodule/'
    done
  fi
  tell_unpushed HEAD --branches --tags
  for git_branch in $(here for-each-ref --format='%(refname)' refs/heads); do tell_unpushed "$git_branch"; done
  [ "$git_known" != "$git_version" ] || exit 0
fi
"$git_ask" ls-remote --symref -- "$git_repo" HEAD 'refs/heads/*' "$git_version" "$git_version^{}""#;

#[derive(Default)]
pub(super) struct CloneState {
    /// The URL that the task gives. A directory on the host becomes a `file://` URL, so that `depth` works.
    pub repo: String,
    pub exists: bool,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// The URL that the clone has for the remote.
    pub url: Option<String>,
    pub has_local_edits: bool,
    /// The hash of the diff of those edits.
    edits_hash: Option<String>,
    has_stale_submodules: bool,
    /// The commit that `version` resolves to in the clone, without a fetch.
    pub local_version_commit: Option<String>,
    /// The local branches, by their full names, a detached `HEAD` and a `submodule` that are at a commit which was
    /// never pushed.
    pub unpushed: HashMap<String, String>,
    /// The branch that the remote's `HEAD` is on.
    pub default_branch: Option<String>,
    /// The remote's commits by the full names of their references.
    pub remote_refs: HashMap<String, String>,
}

impl CloneState {
    pub(super) async fn observe(args: &Args, git: &GitRunner, host: &HostReader) -> Result<Self> {
        let mut git = git.clone();
        // Git itself would still find a clone whose removal check mode has only simulated.
        if host.is_check_mode() && !git.directory.is_empty() {
            let request = StatRequest::literal(&Path::new(&git.directory).join(".git")).ignore_denied();
            if host.files().stat(&[request], None, None).await?.entries[0].resolved().node.is_none() {
                git.directory.clear();
            }
        }
        Ok(Self::parse(&host.probe(&Self::script(args, &git)).await?.into_stdout()?))
    }

    pub(super) fn script(args: &Args, git: &GitRunner) -> Script {
        let flag = |name| if args.flag(name) { "yes" } else { "" };
        let probe = Script::new(STATE_SCRIPT)
            .with_var("git_repo", args.required_text("repo"))
            .with_var("git_remote", args.required_text("remote"))
            .with_var("git_version", args.required_text("version"))
            .with_var("git_update", flag("update"))
            .with_var("git_recursive", flag("recursive"));
        git.script().then(probe)
    }

    pub(super) fn parse(stdout: &[u8]) -> Self {
        let mut state = Self::default();
        for (value, name) in String::from_utf8_lossy(stdout).lines().filter_map(|line| line.rsplit_once('\t')) {
            let non_empty = Some(value.to_owned()).filter(|value| !value.is_empty());
            match name {
                "repo" => state.repo = value.into(),
                "exists" => state.exists = true,
                "commit" => state.commit = non_empty,
                "branch" => state.branch = value.strip_prefix("refs/heads/").map(Into::into),
                "url" => state.url = non_empty,
                "edited" => (state.has_local_edits, state.edits_hash) = (non_empty.is_some(), non_empty),
                "stale" => state.has_stale_submodules = non_empty.is_some(),
                "known" => state.local_version_commit = non_empty,
                "HEAD" if let Some(branch) = value.strip_prefix("ref: refs/heads/") => {
                    state.default_branch = Some(branch.into());
                }
                _ if let Some(name) = name.strip_prefix("unpushed ") => {
                    state.unpushed.insert(name.into(), value.into());
                }
                _ if value.starts_with("ref: ") => {}
                // The commit that an annotated tag points to is listed after the tag, and so replaces the tag's hash.
                _ => drop(state.remote_refs.insert(name.trim_end_matches("^{}").into(), value.into())),
            }
        }
        state
    }

    pub(super) fn has_different_url(&self) -> bool {
        let normalize = |url: &str| url.trim_start_matches("file://").trim_end_matches('/').to_owned();
        self.exists && self.url.as_deref().map(normalize) != Some(normalize(&self.repo))
    }

    /// A commit that was made in a submodule, and that the submodule's update would leave behind.
    pub(super) fn unpushed_in_submodule(&self) -> Option<&str> {
        self.unpushed.get("submodule").map(String::as_str).filter(|_| self.has_stale_submodules)
    }

    /// Whether the task has work to do even if the right commit is checked out.
    pub(super) fn needs_repair(&self) -> bool {
        self.has_local_edits || self.has_stale_submodules || self.has_different_url()
    }

    /// What a saved plan binds about the clone. It is null if there is none.
    pub(super) fn description(&self) -> Json {
        let describe = || {
            json!({
                "commit": self.commit,
                "branch": self.branch,
                "url": self.url.as_deref().map(|url| split_credentials(url).0),
                "edits": self.edits_hash,
                "has_stale_submodules": self.has_stale_submodules,
            })
        };
        self.exists.then(describe).unwrap_or_default()
    }

    /// The clone's current state as the text of a diff.
    pub(super) fn diff_text(&self) -> String {
        let mut text =
            self.commit.as_ref().map(|commit| head_diff_text(commit, self.branch.as_deref())).unwrap_or_default();
        text += &self.url_diff_line(self.url.as_deref().unwrap_or_default());
        text += if self.has_local_edits { "with local edits\n" } else { "" };
        text + if self.has_stale_submodules { "with submodules that are not at their commits\n" } else { "" }
    }

    /// The diff line for a URL, without its credentials. It is empty if the remote's URL does not change.
    pub(super) fn url_diff_line(&self, url: &str) -> String {
        let url = split_credentials(url).0;
        if self.has_different_url() { format!("remote {url}\n") } else { String::new() }
    }
}

pub(super) fn head_diff_text(commit: &str, branch: Option<&str>) -> String {
    format!("commit {commit}\n") + &branch.map(|branch| format!("branch {branch}\n")).unwrap_or_default()
}
