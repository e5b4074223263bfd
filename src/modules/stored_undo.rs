//! The type of each target's undo state, for the tests of the journal's fixtures.

use super::{host, k8s, net};
use crate::contract::Reversible;

pub(crate) type Cluster = <k8s::Cluster as Reversible>::UndoState;
pub(crate) type Container = <k8s::PodTarget as Reversible>::UndoState;
pub(crate) type Device = <net::DeviceTarget as Reversible>::UndoState;
pub(crate) type DeviceFile = <net::FileTarget as Reversible>::UndoState;
pub(crate) type Helm = <k8s::helm::ReleaseTarget as Reversible>::UndoState;
pub(crate) type Host = <host::HostTarget as Reversible>::UndoState;
