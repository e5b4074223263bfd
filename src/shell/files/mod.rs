//! Looking at a host's files and changing them, with only the tools that GNU and BusyBox both have.

mod archive;
mod edit;
mod look;
mod node;
mod pending;
mod preview;
mod probe;
mod reversal;
mod stored;
mod transfer;
mod write;

pub use archive::{Archive, Member, Origin, Trial, Unpacked};
pub use edit::{Action, Attributes, Care, Content, Data, Edit, Step, Time};
pub use look::{Entry, Look, Spot, Survey};
pub use node::{Account, Kind, Moment, Node};
pub use pending::Pending;
pub use preview::Preview;
pub use reversal::{Left, Standing};
pub use stored::HostPath;

use super::{Script, Shell};
use crate::value::{Map, Result};

/// The files of one host, as one task sees them. Nothing here writes.
pub struct Files<'a> {
    pub host: &'a str,
    pub shell: &'a Shell,
    /// In check mode, the changes that were not made.
    pub pending: Option<&'a Pending>,
    pub preview: Option<&'a Preview>,
}

impl Files<'_> {
    /// Looks at the paths, and looks up a user and a group, in one round trip.
    pub async fn survey(&self, looks: &[Look], user: Option<&str>, group: Option<&str>) -> Result<Survey> {
        let previewed = match self.preview {
            Some(preview) => preview.answer(self.shell, looks, [user, group]).await?,
            None => None,
        };
        let mut survey = match previewed {
            Some(survey) => survey,
            None => probe::survey(self.shell, looks, user, group).await?,
        };
        (survey.host, survey.is_rehearsal) = (self.host.to_owned(), self.pending.is_some());
        if let Some(pending) = self.pending {
            for (look, entry) in looks.iter().zip(&mut survey.entries) {
                pending.lay_over(self.shell, look, entry).await?;
            }
        }
        Ok(survey)
    }

    /// Looks at a path as it really is, and gives what a script that changes nothing prints, in one round trip.
    pub async fn survey_and_run(&self, look: Look, script: Script) -> Result<(Survey, String)> {
        probe::survey_and_run(self.shell, &[look], None, None, Some(script)).await
    }

    /// Check mode's [`Edit::apply`].
    pub async fn assume(&self, edit: &Edit) -> Result<Map> {
        let Some(pending) = self.pending else { return Ok(Map::new()) };
        for step in &edit.steps {
            pending.record(self, step).await?;
        }
        let Some(path) = &edit.describe else { return Ok(Map::new()) };
        let survey = self.survey(&[Look::exactly(path).not_following()], None, None).await?;
        Ok(survey.entries[0].start().node.as_ref().map(Node::fields).unwrap_or_default())
    }
}
