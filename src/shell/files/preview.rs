//! One probe for many items of a loop.
//!
//! The items first only say what they will look at. Then they run in order as ever, and their looks are answered from
//! one probe for as long as nothing else has run on that host.

use indexmap::IndexSet;
use tokio::sync::Mutex;

use super::{Look, Survey, probe};
use crate::shell::Shell;
use crate::value::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Preview(Mutex<State>);

#[derive(Default)]
struct State {
    is_complete: bool,
    batches: Vec<Batch>,
}

/// The looks that can share a probe.
struct Batch {
    shell: Shell,
    /// A user and a group.
    accounts: [Option<String>; 2],
    looks: IndexSet<Look>,
    /// With the host's count of disturbances just before.
    seen: Option<(u64, Survey)>,
}

impl Preview {
    /// From now on looks are answered, and no longer noted.
    pub async fn complete(&self) {
        self.0.lock().await.is_complete = true;
    }

    /// `None` if the caller has to look for itself. While looks are only noted, it is an error.
    pub(super) async fn answer(
        &self,
        shell: &Shell,
        looks: &[Look],
        names: [Option<&str>; 2],
    ) -> Result<Option<Survey>> {
        let State { is_complete, batches } = &mut *self.0.lock().await;
        let accounts = names.map(|name| name.map(str::to_owned));
        let at = batches.iter().position(|batch| batch.shell == *shell && batch.accounts == accounts);
        if !*is_complete {
            match at {
                Some(at) => batches[at].looks.extend(looks.iter().cloned()),
                None => {
                    batches.push(Batch {
                        shell: shell.clone(),
                        accounts,
                        looks: looks.iter().cloned().collect(),
                        seen: None,
                    });
                }
            }
            return Err(Error::new("the look is only noted"));
        }
        let Some(at) = at else { return Ok(None) };
        let answer = batches[at].answer(looks, names).await;
        if !matches!(answer, Ok(Answer::Found(_) | Answer::NotNoted)) {
            batches.swap_remove(at);
        }
        Ok(if let Answer::Found(survey) = answer? { Some(*survey) } else { None })
    }
}

enum Answer {
    Found(Box<Survey>),
    NotNoted,
    Useless,
}

impl Batch {
    async fn answer(&mut self, looks: &[Look], [user, group]: [Option<&str>; 2]) -> Result<Answer> {
        let places: Option<Vec<_>> = looks.iter().map(|look| self.looks.get_index_of(look)).collect();
        let Some(places) = places else { return Ok(Answer::NotNoted) };
        if self.seen.is_none() {
            // A login that fails is this item's failure. Trying it a second time could lock the account.
            self.shell.environment().await?;
            let (disturbances, all) = (self.shell.disturbances(), Vec::from_iter(self.looks.iter().cloned()));
            match probe::survey(&self.shell, &all, user, group).await {
                Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
                // Any other fault may be a later item's.
                survey => self.seen = survey.ok().map(|survey| (disturbances, survey)),
            }
        }
        Ok(match &self.seen {
            Some((then, survey)) if *then == self.shell.disturbances() => Answer::Found(survey.part(&places).into()),
            _ => Answer::Useless,
        })
    }
}
