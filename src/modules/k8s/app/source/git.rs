//! Git repositories as sources.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::program::{create_scratch_directory, run_program, temporary_file_error};
use crate::cluster::helm::split_url_credentials;
use crate::contract::{Context, Pool};
use crate::value::{Error, Result};

/// A user name in a URL that has at least this many characters is treated as a secret token.
const MIN_TOKEN_LENGTH: usize = 20;

/// One revision of a Git repository, checked out in a temporary directory.
pub(in crate::modules::k8s) struct Checkout {
    pub directory: PathBuf,
    pub commit: String,
    /// The repository's URL without credentials.
    url: String,
    _scratch: TempDir,
}

/// A run's checkouts, by URL and revision. Each is fetched only once, so that all clusters get the same commit.
#[derive(Default)]
struct CheckoutPool(Mutex<HashMap<(String, String), Arc<CheckoutCell>>>);
type CheckoutCell = OnceCell<Arc<Checkout>>;

impl Pool for CheckoutPool {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.lock().clear();
        Box::pin(async {})
    }
}

pub(in crate::modules::k8s) async fn checkout(url: &str, revision: &str, context: &Context) -> Result<Arc<Checkout>> {
    let cell = context.run.pool::<CheckoutPool>().0.lock().entry((url.into(), revision.into())).or_default().clone();
    let display_url = hide_url_credentials(url, context);
    let fetched = cell.get_or_try_init(|| fetch(url, &display_url, revision, context)).await;
    fetched.cloned().map_err(|error| error.context(format!("cannot fetch `{revision}` of {display_url}")))
}

/// Returns the URL without its credentials, which become secrets.
pub(in crate::modules::k8s) fn hide_url_credentials(url: &str, context: &Context) -> String {
    let (mut display_url, credentials) = split_url_credentials(url);
    // A URL may have a token in place of the user name.
    if let Some((scheme, rest)) = display_url.clone().split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))
        && let Some((user, host_and_path)) = rest.split_once('@').filter(|(user, _)| !user.contains('/'))
    {
        if user.len() >= MIN_TOKEN_LENGTH {
            context.controller().secrets.add(user);
        }
        display_url = format!("{scheme}://{host_and_path}");
    }
    if let Some(credentials) = &credentials {
        context.controller().secrets.add(&credentials.password);
    }
    display_url
}

/// A repository in a temporary directory, which has one remote.
pub(in crate::modules::k8s) struct WorkTree<'a> {
    /// A real path.
    pub directory: PathBuf,
    pub scratch: TempDir,
    context: &'a Context,
}

impl<'a> WorkTree<'a> {
    pub(in crate::modules::k8s) async fn new(url: &str, context: &'a Context) -> Result<Self> {
        let scratch = create_scratch_directory()?;
        let tree = Self { directory: scratch.path().canonicalize().map_err(temporary_file_error)?, scratch, context };
        tree.git(&["init", "--quiet"]).await?;
        tree.git(&["remote", "add", "--", "origin", url]).await?;
        Ok(tree)
    }

    pub(in crate::modules::k8s) async fn git(&self, words: &[&str]) -> Result<String> {
        run_program("git", words, &self.directory, self.context).await
    }

    /// Fetches a branch, a tag or a commit, checks it out, and returns the commit.
    pub(in crate::modules::k8s) async fn check_out(&self, revision: &str) -> Result<String> {
        let shallow = self.git(&["fetch", "--quiet", "--depth=1", "--", "origin", revision]).await;
        // Fetching a commit directly needs its full id, and not every server allows it. If that fails, everything is
        // fetched.
        let is_commit = revision.len() >= 4 && revision.chars().all(|character| character.is_ascii_hexdigit());
        let name = match shallow {
            Err(_) if is_commit => self.git(&["fetch", "--quiet", "--tags", "origin"]).await.map(|_| revision)?,
            fetched => fetched.map(|_| "FETCH_HEAD")?,
        };
        self.git(&["checkout", "--quiet", "--detach", name]).await?;
        Ok(self.git(&["rev-parse", "HEAD"]).await?.trim().into())
    }

    pub(in crate::modules::k8s) async fn check_out_submodules(&self) -> Result<()> {
        if self.directory.join(".gitmodules").exists() {
            self.git(&["submodule", "update", "--quiet", "--init", "--recursive"]).await?;
        }
        Ok(())
    }
}

async fn fetch(url: &str, display_url: &str, revision: &str, context: &Context) -> Result<Arc<Checkout>> {
    let local = context.scope.find_file("files", url).map(|path| path.display().to_string());
    let tree = WorkTree::new(local.as_deref().unwrap_or(url), context).await?;
    let commit = tree.check_out(revision).await?;
    tree.check_out_submodules().await?;
    let WorkTree { directory, scratch, .. } = tree;
    // A symlink out of the repository could send one of the controller's own files to the cluster.
    let links = walkdir::WalkDir::new(&directory).into_iter().flatten().filter(walkdir::DirEntry::path_is_symlink);
    if let Some(link) =
        links.into_iter().find(|link| link.path().canonicalize().is_ok_and(|target| !target.starts_with(&directory)))
    {
        let name = link.path().strip_prefix(&directory).unwrap_or(link.path()).display();
        return Err(Error::new(format!("its link `{name}` leads out of the repository")));
    }
    Ok(Arc::new(Checkout { directory, commit, url: display_url.into(), _scratch: scratch }))
}

impl Checkout {
    pub(crate) fn find(&self, path: &str) -> Result<PathBuf> {
        let found = self.directory.join(path.trim_start_matches('/')).canonicalize().ok();
        let not_found = || Error::new(format!("there is no `{path}` in {} at {}", self.url, self.commit));
        found.filter(|found| found.starts_with(&self.directory)).ok_or_else(not_found)
    }
}

/// The `HEAD` commit of the Git working tree that contains `path`, or `local` if there is none.
pub(in crate::modules::k8s) async fn local_revision(path: &Path, context: &Context) -> String {
    let Some(root) = path.ancestors().find(|directory| directory.join(".git").exists()) else { return "local".into() };
    run_program("git", &["rev-parse", "HEAD"], root, context)
        .await
        .map_or("local".into(), |commit| commit.trim().into())
}
