//! Handlers after a rollback: a run records what each change notifies, and the rollback runs those handlers again.

mod position;
mod reads;
mod record;
mod replay;
mod rounds;

pub(super) use self::record::NotificationLog;
