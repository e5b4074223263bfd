//! Filters that treat lists as sets.
//!
//! Ansible returns the results in the order of a Python set. For text, that order differs from run to run, so runbook
//! keeps the order of the input instead. For integers, Python's order is stable and ends up in rendered files, so
//! [`PythonIntSet`] reproduces it.

use std::collections::HashSet;

use itertools::Itertools;

use super::lists::flattened;
use super::{Filter, PluginCall, input};
use crate::value::{Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.union"], &["b"], |value, call| combine_two(value, call, Union)),
    Filter::new(&["ansible.builtin.intersect"], &["b"], |value, call| combine_two(value, call, Intersection)),
    Filter::new(&["ansible.builtin.difference"], &["b"], |value, call| combine_two(value, call, Difference)),
    Filter::new(&["ansible.builtin.symmetric_difference"], &["b"], |value, call| {
        combine_two(value, call, SymmetricDifference)
    }),
    Filter::new(&["community.general.lists_union"], VARIADIC_PARAMETERS, |value, call| {
        combine_many(value, call, Union)
    }),
    Filter::new(&["community.general.lists_intersect"], VARIADIC_PARAMETERS, |value, call| {
        combine_many(value, call, Intersection)
    }),
    Filter::new(&["community.general.lists_difference"], VARIADIC_PARAMETERS, |value, call| {
        combine_many(value, call, Difference)
    }),
    Filter::new(&["community.general.lists_symmetric_difference"], VARIADIC_PARAMETERS, |value, call| {
        combine_many(value, call, SymmetricDifference)
    }),
];

const VARIADIC_PARAMETERS: &[&str] = &["*", "flatten"];

#[derive(Clone, Copy)]
enum SetOperation {
    Union,
    Intersection,
    Difference,
    SymmetricDifference,
}

use SetOperation::{Difference, Intersection, SymmetricDifference, Union};

fn combine_in_input_order(a: &[Value], b: &[Value], operation: SetOperation) -> Vec<Value> {
    let (in_a, in_b): (HashSet<_>, HashSet<_>) = (a.iter().collect(), b.iter().collect());
    let belongs = |item: &&Value| match operation {
        Union => true,
        Intersection => in_a.contains(item) && in_b.contains(item),
        Difference => !in_b.contains(item),
        SymmetricDifference => in_a.contains(item) != in_b.contains(item),
    };
    a.iter().chain(b).filter(belongs).unique().cloned().collect()
}

fn combine_two(value: &Value, call: &PluginCall, operation: SetOperation) -> Result<Value> {
    let a = input::items(value)?;
    let b = input::items(call.required("b")?)?;
    Ok(match PythonIntSet::from_values(&a).zip(PythonIntSet::from_values(&b)) {
        Some((a, b)) => a.combine(b, operation).members().collect(),
        None => combine_in_input_order(&a, &b, operation).into(),
    })
}

fn combine_many(value: &Value, call: &PluginCall, operation: SetOperation) -> Result<Value> {
    let lists = std::iter::once(value).chain(&call.varargs).cloned().collect_vec();
    let lists = flattened(&lists, call.flag("flatten", false).into(), false);
    let mut lists = lists.iter().map(input::list);
    let first = lists.next().transpose()?.unwrap_or_default().to_vec();
    lists.fold_ok(first, |result, next| combine_in_input_order(&result, next, operation)).map(Value::from)
}

#[derive(Clone, Copy, PartialEq)]
enum SetSlot {
    Free,
    Deleted,
    Occupied(i64),
}

/// A hash table that puts each integer in the same slot as CPython's `set` does.
#[derive(Clone)]
struct PythonIntSet {
    slots: Vec<SetSlot>,
    len: usize,
    /// How many slots are occupied or deleted.
    filled: usize,
}

impl PythonIntSet {
    fn from_values(items: &[Value]) -> Option<Self> {
        items.iter().map(Value::as_int).collect::<Option<Vec<_>>>().map(Self::from_numbers)
    }

    fn from_numbers(numbers: impl IntoIterator<Item = i64>) -> Self {
        let mut set = Self::larger_than(0);
        numbers.into_iter().for_each(|number| set.add(number));
        set
    }

    fn larger_than(size: usize) -> Self {
        Self { slots: vec![SetSlot::Free; (size + 1).next_power_of_two().max(8)], len: 0, filled: 0 }
    }

    fn members(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| if let SetSlot::Occupied(number) = slot { Some(*number) } else { None })
    }

    /// The index of the slot that holds the number, or else of the slot in which it would be inserted.
    fn find(&self, number: i64) -> usize {
        const LINEAR_PROBES: usize = 9;
        let hash = number % ((1 << 61) - 1);
        let mask = self.slots.len() - 1;
        let mut unused_bits = if hash == -1 { -2 } else { hash } as usize;
        let mut start = unused_bits & mask;
        let mut vacated = None;
        loop {
            for index in start..=if start + LINEAR_PROBES <= mask { start + LINEAR_PROBES } else { start } {
                match self.slots[index] {
                    SetSlot::Free => return vacated.unwrap_or(index),
                    SetSlot::Deleted => vacated = Some(index),
                    SetSlot::Occupied(held) if held == number => return index,
                    SetSlot::Occupied(_) => {}
                }
            }
            unused_bits >>= 5;
            start = (start * 5 + 1).wrapping_add(unused_bits) & mask;
        }
    }

    fn contains(&self, number: i64) -> bool {
        self.slots[self.find(number)] == SetSlot::Occupied(number)
    }

    fn insert_without_growing(&mut self, number: i64) {
        let index = self.find(number);
        let before = std::mem::replace(&mut self.slots[index], SetSlot::Occupied(number));
        self.len += usize::from(before != SetSlot::Occupied(number));
        self.filled += usize::from(before == SetSlot::Free);
    }

    fn add(&mut self, number: i64) {
        self.insert_without_growing(number);
        if self.must_grow_for(0) {
            self.grow();
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        let index = self.find(number);
        let is_present = self.contains(number);
        if is_present {
            self.slots[index] = SetSlot::Deleted;
            self.len -= 1;
        }
        is_present
    }

    fn must_grow_for(&self, more: usize) -> bool {
        (self.filled + more) * 5 >= (self.slots.len() - 1) * 3
    }

    fn grow(&mut self) {
        self.resize(self.len * if self.len > 50_000 { 2 } else { 4 });
    }

    fn resize(&mut self, size: usize) {
        std::mem::replace(self, Self::larger_than(size))
            .members()
            .for_each(|number| self.insert_without_growing(number));
    }

    fn merged(mut self, other: &Self) -> Self {
        if other.len > 0 && self.must_grow_for(other.len) {
            self.resize((self.len + other.len) * 2);
        }
        if self.filled == 0 && self.slots.len() == other.slots.len() {
            return other.clone();
        }
        other.members().for_each(|number| self.insert_without_growing(number));
        self
    }

    fn combine(self, other: Self, operation: SetOperation) -> Self {
        let copy = |set: &Self| Self::larger_than(0).merged(set);
        match operation {
            Union => copy(&self).merged(&other),
            Intersection if other.len > self.len => other.combine(self, Intersection),
            Intersection => Self::from_numbers(other.members().filter(|number| self.contains(*number))),
            Difference if self.len / 4 > other.len => {
                let mut rest = copy(&self);
                other.members().for_each(|number| _ = rest.remove(number));
                rest
            }
            Difference => Self::from_numbers(self.members().filter(|number| !other.contains(*number))),
            SymmetricDifference => {
                let mut result = copy(&other);
                for number in self.members() {
                    if !result.remove(number) {
                        result.add(number);
                    }
                }
                result
            }
        }
    }
}
