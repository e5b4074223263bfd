//! Git repositories as sources.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::program::{output, scratch, unwritable};
use crate::cluster::helm::split_url_credentials;
use crate::contract::{Context, Pool};
use crate::value::{Error, Result};

const SHORTEST_TOKEN: usize = 20;

pub(in crate::modules::k8s) struct Checkout {
    pub folder: PathBuf,
    pub commit: String,
    /// Without a login.
    url: String,
    _scratch: TempDir,
}

/// By URL and revision. A run fetches each once, so that all its clusters get the same commit.
#[derive(Default)]
struct Checkouts(Mutex<HashMap<(String, String), Arc<Fetched>>>);
type Fetched = OnceCell<Arc<Checkout>>;

impl Pool for Checkouts {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.lock().clear();
        Box::pin(async {})
    }
}

pub(in crate::modules::k8s) async fn checkout(url: &str, revision: &str, context: &Context) -> Result<Arc<Checkout>> {
    let cell = context.run.pool::<Checkouts>().0.lock().entry((url.into(), revision.into())).or_default().clone();
    let (mut shown, login) = split_url_credentials(url);
    // A token may stand where the user's name would.
    if let Some((scheme, rest)) = shown.clone().split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))
        && let Some((user, place)) = rest.split_once('@').filter(|(user, _)| !user.contains('/'))
    {
        if user.len() >= SHORTEST_TOKEN {
            context.controller().secrets.add(user);
        }
        shown = format!("{scheme}://{place}");
    }
    login.iter().for_each(|login| context.controller().secrets.add(&login.password));
    let fetched = cell.get_or_try_init(|| fetch(url, &shown, revision, context)).await;
    fetched.cloned().map_err(|error| error.context(format!("cannot fetch `{revision}` of {shown}")))
}

async fn fetch(url: &str, shown: &str, revision: &str, context: &Context) -> Result<Arc<Checkout>> {
    let scratch = scratch()?;
    let folder = scratch.path().canonicalize().map_err(unwritable)?;
    let git = async |words: &[&str]| output("git", words, &folder, context).await;
    let local = context.scope.find_file("files", url).map(|path| path.display().to_string());
    git(&["init", "--quiet"]).await?;
    git(&["remote", "add", "--", "origin", local.as_deref().unwrap_or(url)]).await?;
    let shallow = git(&["fetch", "--quiet", "--depth=1", "--", "origin", revision]).await;
    // A server gives out only whole commit ids, and not every server does.
    let is_commit = revision.len() >= 4 && revision.chars().all(|it| it.is_ascii_hexdigit());
    let name = match shallow {
        Err(_) if is_commit => git(&["fetch", "--quiet", "--tags", "origin"]).await.map(|_| revision)?,
        fetched => fetched.map(|_| "FETCH_HEAD")?,
    };
    git(&["checkout", "--quiet", "--detach", name]).await?;
    if folder.join(".gitmodules").exists() {
        git(&["submodule", "update", "--quiet", "--init", "--recursive"]).await?;
    }
    // What is pushed to a cluster must not be a file of the runner's.
    let links = walkdir::WalkDir::new(&folder).into_iter().flatten().filter(walkdir::DirEntry::path_is_symlink);
    if let Some(link) = links.into_iter().find(|it| it.path().canonicalize().is_ok_and(|to| !to.starts_with(&folder))) {
        let name = link.path().strip_prefix(&folder).unwrap_or(link.path()).display();
        return Err(Error::new(format!("its link `{name}` leads out of the repository")));
    }
    let commit = git(&["rev-parse", "HEAD"]).await?.trim().into();
    Ok(Arc::new(Checkout { folder, commit, url: shown.into(), _scratch: scratch }))
}

impl Checkout {
    pub fn find(&self, path: &str) -> Result<PathBuf> {
        let found = self.folder.join(path.trim_start_matches('/')).canonicalize().ok();
        let fault = || Error::new(format!("there is no `{path}` in {} at {}", self.url, self.commit));
        found.filter(|found| found.starts_with(&self.folder)).ok_or_else(fault)
    }
}

/// The last commit of the checkout that the path is in, if it is in one.
pub(super) async fn local_revision(path: &Path, context: &Context) -> String {
    let Some(top) = path.ancestors().find(|folder| folder.join(".git").exists()) else { return "local".into() };
    output("git", &["rev-parse", "HEAD"], top, context).await.map_or("local".into(), |commit| commit.trim().into())
}
