//! What a clone and its remote hold, from one round trip that fetches nothing.

use std::collections::HashMap;

use super::program::Git;
use crate::contract::Args;
use crate::modules::host::target::Reader;
use crate::shell::Script;
use crate::value::Result;

/// Prints lines of a value, a tab and a name, as `ls-remote` does.
const LOOK: &str = r#"tell() { printf '%s\t%s\n' "$2" "$1"; }
if [ -d "$git_repo" ]; then git_repo=file://$(cd -- "$git_repo" && pwd); fi
tell repo "$git_repo"
git_ask=$git_program
if [ "$git_folder" ] && [ -e "$git_folder/.git" ]; then
  tell exists yes
  git_edits=$(here status --porcelain --untracked-files=no --ignore-submodules=all) || exit
  tell commit "$(here rev-parse -q --verify HEAD)"
  [ "$git_update" ] || exit 0
  git_ask=here
  tell edited "${git_edits:+yes}"
  tell branch "$(here symbolic-ref -q HEAD)"
  tell url "$(here config "remote.$git_remote.url")"
  git_known=$(here rev-parse -q --verify "$git_version^{commit}")
  tell known "$git_known"
  if [ "$git_recursive" ] && [ -e "$git_folder/.gitmodules" ]; then
    tell stale "$(here submodule status --recursive | grep '^[-+U]' | head -n 1)"
  fi
  [ "$git_known" != "$git_version" ] || exit 0
fi
"$git_ask" ls-remote --symref -- "$git_repo" HEAD 'refs/heads/*' "$git_version" "$git_version^{}""#;

#[derive(Default)]
pub struct State {
    /// The address that the task gives. A folder of the host is a `file` URL, so that `depth` works.
    pub repo: String,
    pub exists: bool,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub url: Option<String>,
    pub is_edited: bool,
    has_stale_submodules: bool,
    /// What `version` means in the clone.
    pub known: Option<String>,
    /// The branch that the remote's `HEAD` is on.
    pub default_branch: Option<String>,
    /// The remote's commits by the full names of their references.
    pub offered: HashMap<String, String>,
}

impl State {
    pub async fn observe(args: &Args, git: &Git, host: &Reader) -> Result<Self> {
        Ok(Self::parse(&host.probe(&Self::script(args, git)).await?.into_stdout()?))
    }

    pub fn script(args: &Args, git: &Git) -> Script {
        let flag = |name| if args.flag(name) { "yes" } else { "" };
        let look = Script::new(LOOK)
            .with_var("git_repo", args.required_text("repo"))
            .with_var("git_remote", args.required_text("remote"))
            .with_var("git_version", args.required_text("version"))
            .with_var("git_update", flag("update"))
            .with_var("git_recursive", flag("recursive"));
        git.script().then(look)
    }

    pub fn parse(printed: &[u8]) -> Self {
        let mut state = Self::default();
        for (value, name) in String::from_utf8_lossy(printed).lines().filter_map(|line| line.rsplit_once('\t')) {
            let filled = Some(value.to_owned()).filter(|value| !value.is_empty());
            match name {
                "repo" => state.repo = value.into(),
                "exists" => state.exists = true,
                "commit" => state.commit = filled,
                "branch" => state.branch = value.strip_prefix("refs/heads/").map(Into::into),
                "url" => state.url = filled,
                "edited" => state.is_edited = filled.is_some(),
                "stale" => state.has_stale_submodules = filled.is_some(),
                "known" => state.known = filled,
                "HEAD" if let Some(branch) = value.strip_prefix("ref: refs/heads/") => {
                    state.default_branch = Some(branch.into());
                }
                _ if value.starts_with("ref: ") => {}
                // What an annotated tag points to comes after the tag itself.
                _ => drop(state.offered.insert(name.trim_end_matches("^{}").into(), value.into())),
            }
        }
        state
    }

    pub fn has_other_url(&self) -> bool {
        let plain = |url: &str| url.trim_start_matches("file://").trim_end_matches('/').to_owned();
        self.exists && self.url.as_deref().map(plain) != Some(plain(&self.repo))
    }

    /// Whether there is something to do even at the right commit.
    pub fn needs_repair(&self) -> bool {
        self.is_edited || self.has_stale_submodules || self.has_other_url()
    }

    /// For a diff.
    pub fn shown(&self) -> String {
        let mut text = self.commit.as_ref().map(|commit| shown(commit, self.branch.as_deref())).unwrap_or_default();
        text += &self.url_shown(self.url.as_deref().unwrap_or_default());
        text += if self.is_edited { "with local edits\n" } else { "" };
        text + if self.has_stale_submodules { "with submodules that are not at their commits\n" } else { "" }
    }

    /// The line for an address, without its login, if the address changes.
    pub fn url_shown(&self, url: &str) -> String {
        let url = crate::http::url::split_credentials(url).0;
        if self.has_other_url() { format!("remote {url}\n") } else { String::new() }
    }
}

pub fn shown(commit: &str, branch: Option<&str>) -> String {
    format!("commit {commit}\n") + &branch.map(|branch| format!("branch {branch}\n")).unwrap_or_default()
}
