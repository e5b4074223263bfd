//! The contract between the engine and the modules: what a module implements, what it is given, and the driver and the
//! gate that every change passes through. Nothing here names a module family.

mod app_status;
mod approval;
mod args;
mod change;
mod connection;
mod context;
mod diff;
mod driver;
mod entry;
mod gate;
mod loop_item;
mod module;
mod outcome;
mod run_context;
mod session;
mod shutdown;
mod spec;
mod target;
#[cfg(test)]
pub(crate) mod testing;
mod turn;
mod undo;

pub use app_status::{AppStatus, Health};
pub use approval::Approval;
pub use args::Args;
pub use change::{Applied, Change, Effect, Subject};
pub use connection::{Become, Connection, ConnectionKeywords, ConnectionVariables, Passwords, Transport};
pub use context::{AsyncKeywords, Context};
pub use diff::Diff;
pub use driver::run_module;
pub use entry::ModuleEntry;
pub use gate::{ChangeGate, EntryId, JournalWriter, PendingWrite, PlanCheck};
pub use loop_item::{LoopItem, ReadAhead};
pub use module::{Module, Plan, Query, SettleInput};
pub use outcome::{Directive, Outcome, ResultDisplay, TargetAccess};
pub use run_context::{ModuleExecutor, Pool, RunContext, RunMode, Terminal};
pub use session::ChangeSession;
pub use shutdown::Shutdown;
pub use spec::{FileUse, FreeForm, Param, ParamKind, Rule, Spec, strip_collection};
pub use target::Target;
pub use turn::{LoopClaim, LoopTurn, LoopTurns};
pub use undo::{Reversible, TargetRef, UndoKind, UndoOutcome, UndoPlan, UndoRecord, UndoRequest};
