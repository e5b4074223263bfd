//! The one way to change a cluster.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::transport::Mode;
use super::write::is_made_by;
use super::{Action, Client, Container, Goal, Json, Output, Patience, Reader, Warn, Write};
use crate::value::Result;

const ESTABLISHING_TIME_LIMIT: Duration = Duration::from_secs(30);

/// Leave to send a write that is not a dry run. Only this file can make one.
#[derive(Clone, Copy)]
pub(super) struct Permit(());

pub struct Writer(Reader);

pub struct Written {
    /// The object as it is now stored, or the server's answer to a deletion.
    pub answer: Json,
    /// For a write that could have made the object and did not: what was there, or null if that is unknown.
    pub met: Option<Json>,
}

impl Writer {
    pub fn new(client: &Arc<Client>, warn: Warn) -> Self {
        Self(Reader::live(client, warn))
    }

    /// Runs a program in a container, for as long as it takes.
    pub async fn execute(&self, container: &Container, words: &[String], input: &[u8]) -> Result<Output> {
        container.execute(&self.0.client.transport, words, input).await
    }

    /// The kind that a CustomResourceDefinition defines can be used as soon as this returns.
    pub async fn write(&self, write: &Write) -> Result<Written> {
        let (Self(reader), address) = (self, &write.address);
        let client = &reader.client;
        let reply =
            write.send(&client.transport, Mode::Commit(Permit(()))).await.map_err(|error| write.failure(error))?;
        let mut answer = write.answer(&reply, &*reader.warn)?;
        client.unmade.lock().forget(address);
        // The write has been made, so nothing that fails from here on may say that it was not.
        match write.action {
            Action::Scale { .. } => answer = reader.get(address).await.ok().flatten().unwrap_or(answer),
            Action::Delete(_) if address.resource.is_definition() => client.discovery.learn(&address.name, None).await,
            _ if address.resource.is_definition() => {
                let patience = Patience::new(ESTABLISHING_TIME_LIMIT, Duration::from_secs(1));
                let mut definition = [(address.clone(), answer.clone())];
                match reader.wait_for_all(&mut definition, &Goal::Ready, &patience).await {
                    Ok(()) => client.discovery.learn(&address.name, Some(&answer)).await,
                    Err(error) => (reader.warn)(error.to_string()),
                }
            }
            _ => {}
        }
        let is_update = match &write.action {
            // An attempt whose answer was lost may have made it.
            Action::Apply { manager, .. } if reply.repeated && is_made_by(manager, &answer) => false,
            Action::Apply { .. } => reply.status != StatusCode::CREATED,
            _ => false,
        };
        Ok(Written { answer, met: reply.met.or(is_update.then_some(Json::Null)) })
    }
}
