//! `--tree`: saves each host's result in a file that is named after the host.

use std::path::PathBuf;

use parking_lot::Mutex;

use super::Console;
use super::default_callback::CENSORED;
use super::secret_data::displayed_fields;
use crate::controller::host_file_name;
use crate::controller::replace_file;
use crate::engine::{Event, Reporter, TaskResult, TaskStatus};
use crate::map;
use crate::value::{Error, Result, json};

pub(crate) struct TreeReporter {
    console: Console,
    directory: PathBuf,
    first_failure: Mutex<Option<Error>>,
}

impl Reporter for TreeReporter {
    fn report(&self, event: Event) {
        if let Event::TaskDone(result) = event
            && result.status != TaskStatus::Skipped
            && let Err(error) = self.save(&result)
        {
            self.first_failure.lock().get_or_insert(error);
        }
    }
}

impl TreeReporter {
    /// Creates the directory at once, so that a wrong one stops the run before its task.
    pub(crate) fn new(console: Console, directory: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&directory)
            .map_err(|cause| Error::new(format!("cannot create `{}` for `--tree`: {cause}", directory.display())))?;
        Ok(Self { console, directory, first_failure: Mutex::default() })
    }

    /// Fails if a result could not be saved.
    pub(crate) fn finish(&self) -> Result<()> {
        self.first_failure.lock().take().map_or(Ok(()), Err)
    }

    fn save(&self, result: &TaskResult) -> Result<()> {
        let mut fields = if result.no_log {
            map! { "censored" => CENSORED, "changed" => result.outcome.result.is_true("changed") }
        } else {
            displayed_fields(result)
        };
        fields.remove("failed");
        let text = json::dump(&fields.into(), &json::JsonStyle { sort_keys: true, ..json::JsonStyle::default() });
        let path = self.directory.join(host_file_name(result.host));
        replace_file(&path, self.console.secrets.hide(&text).as_bytes(), |_| Ok(()))
            .map_err(|cause| Error::new(format!("cannot write `{}` for `--tree`: {cause}", path.display())))
    }
}
