//! The type in which each kind of target stores an undo, for the tests of the journal's fixtures.

use super::{host, k8s, net};
use crate::contract::Reversible;

pub(crate) type Cluster = <k8s::Cluster as Reversible>::UndoState;
pub(crate) type Device = <net::DeviceTarget as Reversible>::UndoState;
pub(crate) type Helm = <k8s::helm::ReleaseTarget as Reversible>::UndoState;
pub(crate) type Host = <host::HostTarget as Reversible>::UndoState;
