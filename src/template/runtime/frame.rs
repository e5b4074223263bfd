//! The variables of one host for the length of one rendering.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{globals, render};
use crate::template::compile::Form;
use crate::template::fault::{Fault, Outcome};
use crate::template::python::{Dict, Live, Step, follow};
use crate::template::{Hosts, Scope, Variable};
use crate::value::vault::Encrypted;
use crate::value::{Error, Text};

/// Renders each template in its variables at most once. Values refer to it weakly, so it must outlive them.
pub struct Frame {
    pub scope: Scope,
    /// The frame that owns this one, if this one was reached through `hostvars`.
    root: Option<Weak<Self>>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By the address of the template, which is kept so that it stays its own. `None` while it is being rendered.
    results: HashMap<usize, (Text, Option<Live>)>,
    decrypted: Vec<Text>,
    hosts: HashMap<Text, Arc<Frame>>,
}

impl Frame {
    pub fn new(scope: &Scope) -> Arc<Self> {
        Arc::new(Self { scope: scope.clone(), root: None, memory: Mutex::default() })
    }

    pub fn is_root(&self) -> bool {
        self.root.is_none()
    }

    fn root(self: &Arc<Self>) -> Arc<Self> {
        self.root.as_ref().and_then(Weak::upgrade).unwrap_or_else(|| self.clone())
    }

    /// The frame of another host. There is one for each, so that a cycle through `hostvars` is seen as one.
    pub fn host(self: &Arc<Self>, hosts: &dyn Hosts, name: &Text) -> Option<Arc<Self>> {
        let root = self.root();
        if let Some(known) = root.memory.lock().hosts.get(name) {
            return Some(known.clone());
        }
        let scope = self.scope.with_variables(hosts.variables(name)?);
        let frame = Arc::new(Self { scope, root: Some(Arc::downgrade(&root)), memory: Mutex::default() });
        root.memory.lock().hosts.insert(name.clone(), frame.clone());
        Some(frame)
    }

    pub fn names(&self) -> Vec<Text> {
        itertools::Itertools::unique(self.scope.variables().names().into_iter()).collect()
    }

    pub fn variable(self: &Arc<Self>, name: &str) -> Option<Live> {
        Some(match self.scope.variables().get(name)? {
            Variable::Value(value) => Live::written(&value, self),
            Variable::Unreadable(error) => Live::Fault(error.into()),
            Variable::Hosts(hosts) => Dict::hosts(hosts, self),
        })
    }

    /// A variable, or else a global.
    pub fn resolve(self: &Arc<Self>, name: &str) -> Option<Live> {
        self.variable(name).or_else(|| globals::find(name, self))
    }

    /// Takes `steps` from what `name` was resolved to.
    pub fn follow(&self, name: &str, resolved: Option<Live>, steps: &[Step]) -> Live {
        match resolved {
            Some(start) => follow(Some(name), start, steps),
            None => Live::Fault(Fault::no_variable(name, steps, &self.scope)),
        }
    }

    /// The value of a template in a variable. Each user gets a copy of its own to change.
    pub fn template(self: &Arc<Self>, text: &Text) -> Outcome {
        let address = text.as_ptr().addr();
        let known = self.memory.lock().results.get(&address).map(|(_, result)| result.clone());
        let result = match known {
            Some(Some(result)) => result,
            Some(None) => {
                let error = Error::new("a variable is defined in terms of itself").at(text.location());
                return Err(error.hint("a variable never sees another of the same name that it overrides").into());
            }
            None => {
                self.memory.lock().results.insert(address, (text.clone(), None));
                let result = Live::from(render(self, text, &Form::Inline.into()).map(|rendered| rendered.value));
                self.memory.lock().results.insert(address, (text.clone(), Some(result.clone())));
                result
            }
        };
        result.detached()
    }

    pub fn decrypt(self: &Arc<Self>, encrypted: &Encrypted) -> Outcome {
        let value = self.scope.controller().decrypt(encrypted)?;
        self.root().memory.lock().decrypted.extend(value.as_text().cloned());
        Ok(value.into())
    }

    /// Whether this very text came out of a vault.
    pub fn has_decrypted(self: &Arc<Self>, text: &Text) -> bool {
        self.root().memory.lock().decrypted.iter().any(|known| std::ptr::eq(known.as_str(), text.as_str()))
    }
}
