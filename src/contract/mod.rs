//! The contract between the engine and the modules: what a module implements, what it is given, and the driver and the
//! gate that every change passes through. Nothing here names a module family.

mod app_status;
mod approval;
mod args;
mod binding;
mod change;
mod connection;
mod context;
mod diff;
mod digest_key;
mod driver;
mod entry;
mod gate;
mod jobs;
mod journal;
mod loop_item;
mod module;
mod notification;
mod outcome;
mod pace;
mod plan_binder;
mod play_calls;
mod result_warnings;
mod run_context;
mod session;
mod shutdown;
mod spec;
mod target;
mod task_modules;
#[cfg(test)]
pub(crate) mod testing;
mod turn;
mod undo;
mod write_locks;

pub(crate) use app_status::{AppDetails, AppKind, AppStatus, Health, ObjectStatus, SyncState};
pub(crate) use approval::Approval;
pub(crate) use args::Args;
pub(crate) use binding::{
    Bindings, BoundChange, BoundTask, Certainty, ChangeDescription, Digest, TaskBinding, TaskInputs,
};
pub(crate) use change::{Action, Applied, Change, ChangeSummary, Effect, SideEffects, Subject};
pub(crate) use connection::{
    Become, Connection, ConnectionKeywords, ConnectionNames, ConnectionVariables, Passwords, Transport,
};
pub(crate) use context::{AsyncKeywords, Context};
pub(crate) use diff::Diff;
pub(crate) use digest_key::{DigestKey, KeyParameters};
pub(crate) use driver::run_module;
pub(crate) use entry::ModuleEntry;
pub(crate) use gate::{ChangeGate, PendingWrite, PlanCheck};
pub(crate) use journal::{ContentReader, EntryId, JournalWriter, NewEntry, RunLock, StoredContent};
pub(crate) use loop_item::{LoopItem, ReadAhead};
pub(crate) use module::{Module, Plan, Query, SettleInput};
pub(crate) use notification::{
    Notification, NotificationSource, RecordedHost, RecordedInclude, RecordedIncludeCall, SourcePosition, StoredMap,
};
pub(crate) use outcome::{Directive, Outcome, ResultDisplay, TargetAccess};
pub(crate) use pace::{TaskPace, paced_forks};
pub(crate) use plan_binder::{DescribedWrite, PlanBinder};
pub(crate) use play_calls::{ModuleCall, PlayCalls};
pub(crate) use result_warnings::with_result_warnings;
pub(crate) use run_context::{ModuleExecutor, Pool, RunContext, RunMode, Terminal};
pub(crate) use session::ChangeSession;
pub(crate) use shutdown::Shutdown;
pub(crate) use spec::{FileUse, FreeForm, Param, ParamKind, Rule, Spec};
pub(crate) use target::{Journaling, Target};
pub(crate) use task_modules::TaskModules;
pub(crate) use turn::{LoopClaim, LoopTurn, LoopTurns};
pub(crate) use undo::{Reversible, TargetRef, UndoKind, UndoOutcome, UndoPlan, UndoRecord, UndoRequest};
pub(crate) use write_locks::WriteKey;
