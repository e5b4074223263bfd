//! Reads the checksums that only a saved plan needs: those of files that a change removes, replaces or gives other
//! attributes without reading them.

use std::collections::HashMap;
use std::path::PathBuf;

use itertools::Itertools;

use crate::contract::Change;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{HostFiles, StatRequest};
use crate::value::Result;

/// The most files that one round trip reads.
const BATCH_SIZE: usize = 1000;

/// The SHA-1 of files, by their real paths.
#[derive(Default)]
pub(super) struct PriorChecksums(HashMap<PathBuf, String>);

impl PriorChecksums {
    /// Reads the checksums that the changes lack.
    pub(super) async fn read(changes: &[Change<HostOperation>], host: &HostReader) -> Result<Self> {
        let edits = changes.iter().filter_map(|change| match &change.operation {
            HostOperation::File(edit) => Some(edit),
            _ => None,
        });
        let unread = edits.flat_map(|edit| &edit.before).filter(|prior| prior.lacks_checksum());
        let requests =
            unread.map(|prior| StatRequest::literal(&prior.path).no_follow().ignore_denied().with_sha1()).collect_vec();
        let files = HostFiles { prefetch: None, ..host.files() };
        let mut checksums = HashMap::new();
        for batch in requests.chunks(BATCH_SIZE) {
            let entries = files.stat(batch, None, None).await?.entries;
            let states = entries.iter().map(|entry| entry.unresolved());
            checksums
                .extend(states.filter_map(|state| Some((state.real_path.clone(), state.node.as_ref()?.sha1.clone()?))));
        }
        Ok(Self(checksums))
    }

    pub(super) fn add_to(&self, changes: &mut [Change<HostOperation>]) {
        for change in changes {
            let HostOperation::File(edit) = &mut change.operation else { continue };
            for prior in &mut edit.before {
                if let Some(sha1) = self.0.get(prior.path.as_path()) {
                    prior.set_checksum(sha1);
                }
            }
        }
    }
}
