//! Runs the modules and plugins that are not native through the user's own Ansible.
//!
//! One worker process starts on first use. It forks for each connection, so requests run concurrently and share no
//! state.

mod connection;
mod interpreter;
mod wire;
mod worker;

pub use connection::{WorkerChannel, WorkerConnection, WorkerMessage};
pub use interpreter::{INSTALL_ANSIBLE_HINT, ansible_interpreter, controller_interpreter};
pub use worker::PythonWorker;
