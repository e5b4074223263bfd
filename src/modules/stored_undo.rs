//! The type in which each kind of target stores an undo, for the tests of the journal's fixtures.

use super::way_back::Reversible;
use super::{helm, host, k8s, net};

pub(crate) type Cluster = <k8s::Cluster as Reversible>::Trace;
pub(crate) type Device = <net::Network as Reversible>::Trace;
pub(crate) type Helm = <helm::Releases as Reversible>::Trace;
pub(crate) type Host = <host::Host as Reversible>::Trace;
