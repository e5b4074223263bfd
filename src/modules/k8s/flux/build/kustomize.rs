//! Runs Kustomize with Flux's settings, on a private copy of only the files that a Kustomization needs.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::{OnceCell, Semaphore};

use super::kustomization_file::KustomizationFile;
use super::origin::locate;
use super::paths::check_files;
use super::spec::Field;
use crate::contract::{Context, Pool};
use crate::controller::run_blocking;
use crate::modules::k8s::app::source::kustomization_files::{KustomizationFiles, find_kustomization, in_copy};
use crate::modules::k8s::app::source::kustomize::run_kustomize;
use crate::modules::k8s::app::source::program::{create_scratch_directory, temporary_file_error};
use crate::modules::k8s::flux::decryption::decryptor;
use crate::modules::k8s::flux::environment::FluxEnvironment;
use crate::modules::k8s::flux::object::FluxObject;
use crate::modules::k8s::flux::source::Artifact;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::value::{Error, Location, Result, SourceText};

/// All that a build depends on. It holds the files' checksum, because a task may change a local checkout.
#[derive(PartialEq, Eq, Hash)]
struct BuildKey {
    directory: PathBuf,
    kustomization: String,
    keeps_origins: bool,
    checksum: Vec<u8>,
}

/// A run's builds, before their objects are decrypted and their variables are substituted.
struct BuildPool {
    builds: Mutex<HashMap<BuildKey, Arc<OnceCell<Vec<Document>>>>>,
    /// A build keeps a processor busy, so more builds at once would only take more memory.
    processors: Semaphore,
}

impl Default for BuildPool {
    fn default() -> Self {
        let processors = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { builds: Mutex::default(), processors: Semaphore::new(processors + 1) }
    }
}

impl Pool for BuildPool {
    fn reset<'a>(&'a self, _host: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.builds.lock().clear();
        Box::pin(async {})
    }
}

/// Builds and decrypts the objects.
pub(super) async fn build(
    environment: &FluxEnvironment<'_>,
    kustomization: &FluxObject,
    artifact: &Artifact,
) -> Result<Vec<Document>> {
    let context = environment.context;
    let decryptor = decryptor(environment, kustomization).await?;
    let file = KustomizationFile::new(&Field::spec_of(kustomization), artifact, &decryptor)?;
    if file.is_empty() {
        return Ok(Vec::new());
    }
    let mut files = KustomizationFiles::new(&decryptor);
    files.add_named(&file.content, &file.directory, false);
    check_files(artifact, &files)?;
    if files.has_charts {
        return Err(Error::new("a kustomization has `helmCharts`, which Flux does not build").hint("use a HelmRelease"));
    }
    let key = BuildKey {
        directory: file.directory.clone(),
        kustomization: file.content.to_string(),
        keeps_origins: file.keeps_origins,
        checksum: files.checksum()?,
    };
    let pool = context.run.pool::<BuildPool>();
    let cell = pool.builds.lock().entry(key).or_default().clone();
    let built = cell.get_or_try_init(|| async {
        let _permit = pool.processors.acquire().await;
        build_copy(&file, files, context).await
    });
    decryptor.decrypt_documents(built.await?.clone())
}

async fn build_copy(
    file: &KustomizationFile,
    files: KustomizationFiles<'_>,
    context: &Context,
) -> Result<Vec<Document>> {
    let paths: Vec<_> = files.paths().map(|(_, real)| real.clone()).collect();
    let copy = run_blocking(|| write_copy(file, files))?;
    let flags = ["--load-restrictor=LoadRestrictionsNone"];
    let built = run_kustomize(&in_copy(copy.path(), &file.directory), &flags, Some(&copy), context).await;
    let built = built.map_err(|error| explain_failure(error, file, &paths, context))?;
    run_blocking(|| {
        let mut documents = parse_documents(&SourceText::new(format!("{} (built)", file.directory.display()), built))?;
        documents
            .retain(|document| (document.group(), document.kind()) != ("kustomize.config.k8s.io", "Kustomization"));
        locate(&mut documents, file, context);
        Ok(documents)
    })
}

fn write_copy(file: &KustomizationFile, files: KustomizationFiles) -> Result<TempDir> {
    let copy = create_scratch_directory()?;
    files.copy_to(copy.path())?;
    let directory = in_copy(copy.path(), &file.directory);
    let name = find_kustomization(&file.directory).unwrap_or_else(|| file.directory.join("kustomization.yaml"));
    std::fs::create_dir_all(&directory)
        .and_then(|()| find_kustomization(&directory).map_or(Ok(()), std::fs::remove_file))
        .and_then(|()| std::fs::write(in_copy(copy.path(), &name), file.content.to_string()))
        .map_err(temporary_file_error)?;
    Ok(copy)
}

/// Kustomize reports a bad resource as a directory that it cannot build, so the file that it names is read again here.
fn explain_failure(error: Error, file: &KustomizationFile, paths: &[PathBuf], context: &Context) -> Error {
    let is_named = |path: &&PathBuf| path.is_file() && error.message.contains(&format!("'{}'", path.display()));
    let source = paths.iter().find(is_named).map(|path| context.controller().read_source(path));
    let explained = match source.map(|source| source.and_then(|source| Ok((parse_documents(&source)?, source)))) {
        Some(Err(cause)) => cause,
        Some(Ok((documents, source))) if documents.is_empty() => {
            let hidden = Arc::new(SourceText { path: source.path.clone(), text: String::new(), is_confidential: true });
            Error::new(format!("`{}` is not a Kubernetes manifest", source.path.display()))
                .at(&Location::new(&hidden, 1, 1))
        }
        _ => return error.context(format!("cannot build `{}`", file.directory.display())),
    };
    if file.is_generated {
        explained.hint("with no `kustomization.yaml`, Flux takes each YAML file that `.sourceignore` does not list")
    } else {
        explained
    }
}
