//! Puts a download at `dest`. The download is kept in a temporary file on the controller, to bound the use of memory.

use std::path::Path;

use ::tempfile::TempPath;
use futures::future::BoxFuture;
use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::copy::read_if_different;
use super::options::{self, DesiredAttributes};
use super::planner::{DesiredTimes, FilePlanner};
use super::source::FileSource;
use super::stat_paths;
use crate::contract::{Args, Context, Param, Plan, Pool};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{PathState, StatRequest, StatResults};
use crate::value::{Map, Result};

/// The state of a task's `dest`, and the content to put there, if any.
pub(crate) struct Download {
    stats: StatResults,
    source: Option<FileSource>,
    /// Keeps the temporary file alive until the task ends.
    _file: Option<TempPath>,
}

impl Download {
    pub(crate) const PARAMS: &[Param] = options::ATTRIBUTE_PARAMS;

    /// Observes `dest`. The download has no content yet.
    pub(crate) async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Self> {
        let request = StatRequest::new(options::required_path(args, "dest")?);
        // A saved plan binds the file's content even if only its attributes change.
        let request = if context.binding.is_some() { request.with_sha1() } else { request };
        Ok(Self { stats: stat_paths(args, context, host, &[request]).await?, source: None, _file: None })
    }

    /// The state of `dest`, after following links.
    pub(crate) fn dest_state(&self) -> &PathState {
        self.stats.entries[0].resolved()
    }

    /// Takes the content from a temporary file on the controller. If `dest` is a directory, the new file gets `name`.
    pub(crate) async fn with_temp_file(
        self,
        file: TempPath,
        name: &str,
        task: (&Args, &Context, &HostReader),
    ) -> Result<Self> {
        let (_, context, _) = task;
        let source = FileSource::from_controller(context.controller(), &file, false)?;
        let mut file = Some(file);
        if context.check_mode {
            context.run.pool::<SimulatedDownloads>().0.lock().extend(file.take());
        }
        Ok(Self { _file: file, ..self.with_source(source, name, task).await? })
    }

    /// Takes the content from another file on the host.
    pub(crate) async fn with_host_file(
        self,
        path: &Path,
        name: &str,
        task: (&Args, &Context, &HostReader),
    ) -> Result<Self> {
        let (_, _, host) = task;
        let original = host.files().stat(&[StatRequest::literal(path).with_sha1()], None, None).await?;
        self.with_source(FileSource::from_host(original.entries[0].resolved())?, name, task).await
    }

    async fn with_source(
        self,
        source: FileSource,
        name: &str,
        (args, context, host): (&Args, &Context, &HostReader),
    ) -> Result<Self> {
        let dest = StatRequest::new(options::required_path(args, "dest")?);
        let is_directory = self.dest_state().is_directory() || args.required_text("dest").ends_with('/');
        let request = read_if_different(if is_directory { dest.join(name) } else { dest }, &source);
        Ok(Self { stats: stat_paths(args, context, host, &[request]).await?, source: Some(source), _file: None })
    }

    /// Plans the write. Without content, only the attributes are set. `field` is the result field for the file's path.
    pub(crate) fn plan(&self, args: &Args, field: &str, mut result: Map) -> Result<Plan<HostOperation>> {
        let entry = &self.stats.entries[0];
        let desired = DesiredAttributes::from_args(args)?;
        let mut planner = FilePlanner::new(&self.stats);
        result.insert(field, entry.unresolved().path.as_path());
        let Some(source) = &self.source else {
            planner.ensure_attributes([entry.resolved()], &desired, &DesiredTimes::default())?;
            return Ok(planner.finish_describing(entry.resolved(), result));
        };
        let old_sha1 = entry.resolved().node.as_ref().and_then(|node| node.sha1.as_ref());
        let path_state = if old_sha1 == Some(&source.content.sha1) { entry.resolved() } else { entry.unresolved() };
        planner.ensure_file(path_state, source, &desired, &options::write_options(args)?)?;
        result.insert("checksum_src", &source.content.sha1);
        result.insert("checksum_dest", old_sha1);
        result.insert("md5sum", source.content.bytes().map(|bytes| hex::encode(Md5::digest(bytes))));
        Ok(planner.finish_describing(path_state, result))
    }
}

/// Keeps the downloads of check mode until the run ends, because later tasks may read the simulated files.
#[derive(Default)]
struct SimulatedDownloads(Mutex<Vec<TempPath>>);

impl Pool for SimulatedDownloads {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.0.lock().clear() })
    }
}
