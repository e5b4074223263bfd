//! Runs the modules and plugins that are not native through the user's own Ansible.
//!
//! One worker process starts on first use. It forks for each connection, so requests run concurrently and share no
//! state.

mod collection_paths;
mod connection;
mod interpreter;
mod wire;
mod worker;

pub(crate) use collection_paths::{collection_root, collection_roots, python_path};
pub(crate) use connection::{WorkerChannel, WorkerConnection, WorkerMessage};
pub(crate) use interpreter::{INSTALL_ANSIBLE_HINT, ansible_interpreter, ansible_program, controller_interpreter};
pub(crate) use worker::PythonWorker;
