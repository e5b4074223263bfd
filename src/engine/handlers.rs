//! Notifying handlers, and running those that were notified.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::batch::Batch;
use super::walk::Position;
use crate::controller::config;
use crate::inventory::HostId;
use crate::playbook::Task;
use crate::template::Scope;
use crate::value::{Error, Result, Text, Value};

/// A handler by its list and its place in that list.
type Slot = (usize, usize);

pub(super) struct Handlers {
    lists: Vec<Vec<Arc<Task>>>,
    notified: HashMap<Slot, HashSet<HostId>>,
    /// In a plan, the notifications that come only if that task turns out to change something.
    possible: HashMap<(Slot, HostId), String>,
    /// The handlers that each notification reaches, until more are added.
    reached: HashMap<Text, Vec<Slot>>,
}

impl Handlers {
    pub fn new(lists: Vec<Vec<Arc<Task>>>) -> Self {
        Self { lists, notified: HashMap::new(), possible: HashMap::new(), reached: HashMap::new() }
    }

    /// Adds an included role's handlers. One that is included again takes the place of its latest self.
    pub fn add(&mut self, lists: Vec<Vec<Arc<Task>>>) {
        let is_same = |old: &Vec<Arc<Task>>, new: &Vec<Arc<Task>>| {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| Arc::ptr_eq(&old.fields, &new.fields))
        };
        for list in lists {
            match self.lists.iter_mut().rfind(|old| is_same(old, &list)) {
                Some(old) => *old = list,
                None => self.lists.push(list),
            }
            self.reached.clear();
        }
    }

    /// The first handler from that slot on that one of `hosts` has notified, with those hosts.
    fn take_next(&mut self, from: Slot, hosts: &[HostId]) -> Option<(Slot, Arc<Task>, Vec<HostId>)> {
        let is_due = |(slot, notified): &(&Slot, &HashSet<HostId>)| {
            **slot >= from && hosts.iter().any(|it| notified.contains(it))
        };
        let slot = self.notified.iter().filter(is_due).map(|(slot, _)| *slot).min()?;
        let notified = self.notified.get_mut(&slot)?;
        Some((
            slot,
            self.lists[slot.0][slot.1].clone(),
            hosts.iter().copied().filter(|host| notified.remove(host)).collect(),
        ))
    }
}

impl Batch {
    /// `perhaps` is the name of a notifier of which a plan cannot tell whether it changes anything.
    pub fn notify(&self, topics: &[Text], host: HostId, notifier: &Task, perhaps: Option<&str>) -> Result<()> {
        for topic in topics {
            let mut handlers = self.handlers.lock();
            if !handlers.reached.contains_key(topic) {
                let slots = self.handlers_for(topic, &handlers.lists).map_err(|error| error.at(notifier.location()))?;
                handlers.reached.insert(topic.clone(), slots);
            }
            for slot in handlers.reached[topic].clone() {
                let is_new = handlers.notified.entry(slot).or_default().insert(host);
                match perhaps {
                    Some(name) if is_new => _ = handlers.possible.insert((slot, host), name.into()),
                    Some(_) => {}
                    None => _ = handlers.possible.remove(&(slot, host)),
                }
            }
        }
        Ok(())
    }

    /// The handler of that name, and those that listen to it. Of two with one name, that of the later list counts.
    fn handlers_for(&self, topic: &Text, lists: &[Vec<Arc<Task>>]) -> Result<Vec<Slot>> {
        let (mut named, mut listening, mut known) = (None, Vec::new(), Vec::new());
        let mut listeners_seen = HashSet::new();
        for (list_at, list) in lists.iter().enumerate().rev() {
            for (at, handler) in list.iter().enumerate() {
                let names = Names::of(handler, &self.variables(handler, None)?.into_scope());
                if names.is_called(topic) {
                    named = named.or(Some((list_at, at)));
                }
                if names.listens_to(topic) && names.own.first().is_none_or(|name| listeners_seen.insert(name.clone())) {
                    listening.push((list_at, at));
                }
                known.push(names);
            }
        }
        listening.extend(named);
        if listening.is_empty() {
            let error = unanswered(topic, &known);
            if self.run.controller.config.flag(config::ERROR_ON_MISSING_HANDLER) {
                return Err(error);
            }
            self.run.controller.warn(&error.message, error.location.as_ref());
        }
        Ok(listening)
    }

    /// Runs the notified handlers in the order in which they are written. One that notifies an earlier one leaves it to the next flush.
    pub async fn flush_handlers(self: &Arc<Self>, hosts: &[HostId], at: Position) -> Result<()> {
        let mut from = (0, 0);
        loop {
            let going = self.going(hosts);
            let Some((slot, handler, due)) = self.handlers.lock().take_next(from, &going) else { return Ok(()) };
            let step = [crate::playbook::PlayStep::Task(handler)];
            let mark_possible = || {
                for host in due.iter().filter(|_| self.run.options.mode.is_plan()) {
                    let awaits = self.handlers.lock().possible.remove(&(slot, *host));
                    self.run.hosts.write().get_mut(*host).doubts.handler_awaits = awaits;
                }
            };
            mark_possible();
            self.steps(&step, &due, Position { in_handler: true, ..at }).await?;
            mark_possible();
            from = (slot.0, slot.1 + 1);
        }
    }
}

/// What a handler answers to.
pub(super) struct Names {
    /// Its name, alone and then with its role in front.
    own: Vec<String>,
    topics: Vec<String>,
    /// Whether all its templates could be rendered.
    pub are_known: bool,
}

impl Names {
    pub fn of(handler: &Task, scope: &Scope) -> Self {
        let [name, topics] =
            ["name", "listen"].map(|keyword| scope.render(handler.fields.get(keyword).unwrap_or(&Value::Null)).ok());
        let are_known = name.is_some() && topics.is_some();
        let mut own = Vec::from_iter(name.filter(Value::is_truthy).map(|name| name.to_string()));
        if let Some((name, role)) = own.first().cloned().zip(handler.inherited.role()) {
            own.extend([role.name.as_str(), role.short_name()].map(|role| format!("{role} : {name}")));
        }
        Self { own, topics: topics.unwrap_or_default().as_items().iter().map(Value::to_string).collect(), are_known }
    }

    pub fn is_called(&self, topic: &str) -> bool {
        self.own.iter().any(|name| name == topic)
    }

    pub fn listens_to(&self, topic: &str) -> bool {
        self.topics.iter().any(|own| own == topic)
    }
}

pub(super) fn unanswered(topic: &Text, handlers: &[Names]) -> Error {
    let known = handlers.iter().flat_map(|names| names.own.iter().chain(&names.topics));
    Error::new(format!("no handler is named `{topic}` or listens to it")).at(topic.location()).suggest(topic, known)
}
