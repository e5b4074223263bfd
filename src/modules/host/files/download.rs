//! Putting what was downloaded at `dest`. It waits in a temporary file of the controller, so memory stays bounded.

use std::path::Path;

use ::tempfile::TempPath;
use futures::future::BoxFuture;
use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::copy::comparing;
use super::draft::{Draft, Times};
use super::options::{self, Wanted};
use super::source::Source;
use super::survey;
use crate::contract::{Args, Context, Param, Plan, Pool};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{PathState, StatRequest, StatResults};
use crate::value::{Map, Result};

/// A task's `dest`, and what is to be put there.
pub struct Download {
    survey: StatResults,
    source: Option<Source>,
    _file: Option<TempPath>,
}

impl Download {
    pub const OPTIONS: &[Param] = options::ATTRIBUTES;

    /// With nothing to put there yet.
    pub async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Self> {
        let look = StatRequest::new(options::path(args, "dest")?);
        Ok(Self { survey: survey(args, context, host, &[look]).await?, source: None, _file: None })
    }

    /// Where `dest` leads.
    pub fn spot(&self) -> &PathState {
        self.survey.entries[0].resolved()
    }

    /// `name` is for when `dest` is a folder.
    pub async fn with_file(self, file: TempPath, name: &str, task: (&Args, &Context, &Reader)) -> Result<Self> {
        let source = Source::in_project(task.1.controller(), &file, false)?;
        let mut file = Some(file);
        if task.1.check_mode {
            task.1.run.pool::<Rehearsed>().0.lock().extend(file.take());
        }
        Ok(Self { _file: file, ..self.with(source, name, task).await? })
    }

    /// With another file of the host.
    pub async fn with_original(self, path: &Path, name: &str, task: (&Args, &Context, &Reader)) -> Result<Self> {
        let original = task.2.files().stat(&[StatRequest::literal(path).with_sha1()], None, None).await?;
        self.with(Source::on_host(original.entries[0].resolved())?, name, task).await
    }

    async fn with(self, source: Source, name: &str, (args, context, host): (&Args, &Context, &Reader)) -> Result<Self> {
        let dest = StatRequest::new(options::path(args, "dest")?);
        let is_folder = self.spot().is_directory() || args.required_text("dest").ends_with('/');
        let look = comparing(if is_folder { dest.join(name) } else { dest }, &source);
        Ok(Self { survey: survey(args, context, host, &[look]).await?, source: Some(source), _file: None })
    }

    /// Without content, only the attributes are set. `field` is the one of the result that names the file.
    pub fn plan(&self, args: &Args, field: &str, mut result: Map) -> Result<Plan<Operation>> {
        let (entry, wanted, mut draft) = (&self.survey.entries[0], Wanted::of(args)?, Draft::new(&self.survey));
        result.insert(field, entry.unresolved().path.as_path());
        let Some(source) = &self.source else {
            draft.attributes([entry.resolved()], &wanted, &Times::default())?;
            return Ok(draft.describing(entry.resolved(), result));
        };
        let old_sha1 = entry.resolved().node.as_ref().and_then(|node| node.sha1.as_ref());
        let spot = if old_sha1 == Some(&source.content.sha1) { entry.resolved() } else { entry.unresolved() };
        draft.file(spot, source, &wanted, &options::care(args)?)?;
        result.insert("checksum_src", &source.content.sha1);
        result.insert("checksum_dest", old_sha1);
        result.insert("md5sum", source.content.bytes().map(|bytes| hex::encode(Md5::digest(bytes))));
        Ok(draft.describing(spot, result))
    }
}

/// The downloads of a check, which later tasks may look into.
#[derive(Default)]
struct Rehearsed(Mutex<Vec<TempPath>>);

impl Pool for Rehearsed {
    fn reset<'a>(&'a self, _: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.0.lock().clear() })
    }
}
