//! Filters that treat lists as sets.
//!
//! Ansible gives Python's set order. For text that differs from run to run, so here text keeps the order of the
//! input. For whole numbers it is always the same, and files hold it, so [`NumberSet`] gives that order.

use std::collections::HashSet;

use itertools::Itertools;

use super::lists::flattened;
use super::{Call, Filter, input};
use crate::value::{Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.union"], &["b"], |value, call| of_two(value, call, Union)),
    Filter::new(&["ansible.builtin.intersect"], &["b"], |value, call| of_two(value, call, Intersection)),
    Filter::new(&["ansible.builtin.difference"], &["b"], |value, call| of_two(value, call, Difference)),
    Filter::new(&["ansible.builtin.symmetric_difference"], &["b"], |value, call| of_two(value, call, Symmetric)),
    Filter::new(&["community.general.lists_union"], MANY, |value, call| of_many(value, call, Union)),
    Filter::new(&["community.general.lists_intersect"], MANY, |value, call| of_many(value, call, Intersection)),
    Filter::new(&["community.general.lists_difference"], MANY, |value, call| of_many(value, call, Difference)),
    Filter::new(&["community.general.lists_symmetric_difference"], MANY, |value, call| of_many(value, call, Symmetric)),
];

const MANY: &[&str] = &["*", "flatten"];

#[derive(Clone, Copy)]
enum Operation {
    Union,
    Intersection,
    Difference,
    Symmetric,
}

use Operation::{Difference, Intersection, Symmetric, Union};

fn in_input_order(a: &[Value], b: &[Value], operation: Operation) -> Vec<Value> {
    let (in_a, in_b): (HashSet<_>, HashSet<_>) = (a.iter().collect(), b.iter().collect());
    let belongs = |item: &&Value| match operation {
        Union => true,
        Intersection => in_a.contains(item) && in_b.contains(item),
        Difference => !in_b.contains(item),
        Symmetric => in_a.contains(item) != in_b.contains(item),
    };
    a.iter().chain(b).filter(belongs).unique().cloned().collect()
}

fn of_two(value: &Value, call: &Call, operation: Operation) -> Result<Value> {
    let (a, b) = (input::items(value)?, input::items(call.required("b")?)?);
    Ok(match NumberSet::of(&a).zip(NumberSet::of(&b)) {
        Some((a, b)) => a.combine(b, operation).members().collect(),
        None => in_input_order(&a, &b, operation).into(),
    })
}

fn of_many(value: &Value, call: &Call, operation: Operation) -> Result<Value> {
    let lists = std::iter::once(value).chain(&call.rest).cloned().collect_vec();
    let lists = flattened(&lists, call.flag("flatten", false).into(), false);
    let mut lists = lists.iter().map(input::list);
    let first = lists.next().transpose()?.unwrap_or_default().to_vec();
    lists.fold_ok(first, |result, next| in_input_order(&result, next, operation)).map(Value::from)
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    Vacated,
    Holds(i64),
}

/// A hash table that puts each number where CPython's set does.
#[derive(Clone)]
struct NumberSet {
    slots: Vec<Slot>,
    members: usize,
    /// Slots that are not free.
    touched: usize,
}

impl NumberSet {
    fn of(items: &[Value]) -> Option<Self> {
        items.iter().map(Value::as_int).collect::<Option<Vec<_>>>().map(Self::of_numbers)
    }

    fn of_numbers(numbers: impl IntoIterator<Item = i64>) -> Self {
        let mut set = Self::larger_than(0);
        numbers.into_iter().for_each(|number| set.add(number));
        set
    }

    fn larger_than(size: usize) -> Self {
        Self { slots: vec![Slot::Free; (size + 1).next_power_of_two().max(8)], members: 0, touched: 0 }
    }

    fn members(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| if let Slot::Holds(number) = slot { Some(*number) } else { None })
    }

    /// The slot that holds the number, or else the one that would take it.
    fn find(&self, number: i64) -> usize {
        const RUN: usize = 9;
        let hash = number % ((1 << 61) - 1);
        let (mask, mut unused_bits) = (self.slots.len() - 1, if hash == -1 { -2 } else { hash } as usize);
        let (mut start, mut vacated) = (unused_bits & mask, None);
        loop {
            for at in start..=if start + RUN <= mask { start + RUN } else { start } {
                match self.slots[at] {
                    Slot::Free => return vacated.unwrap_or(at),
                    Slot::Vacated => vacated = Some(at),
                    Slot::Holds(held) if held == number => return at,
                    Slot::Holds(_) => {}
                }
            }
            unused_bits >>= 5;
            start = (start * 5 + 1).wrapping_add(unused_bits) & mask;
        }
    }

    fn contains(&self, number: i64) -> bool {
        self.slots[self.find(number)] == Slot::Holds(number)
    }

    fn place(&mut self, number: i64) {
        let at = self.find(number);
        let before = std::mem::replace(&mut self.slots[at], Slot::Holds(number));
        self.members += usize::from(before != Slot::Holds(number));
        self.touched += usize::from(before == Slot::Free);
    }

    fn add(&mut self, number: i64) {
        self.place(number);
        if self.is_crowded_by(0) {
            self.refit();
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        let (at, held) = (self.find(number), self.contains(number));
        if held {
            self.slots[at] = Slot::Vacated;
            self.members -= 1;
        }
        held
    }

    fn is_crowded_by(&self, more: usize) -> bool {
        (self.touched + more) * 5 >= (self.slots.len() - 1) * 3
    }

    fn refit(&mut self) {
        self.resize(self.members * if self.members > 50_000 { 2 } else { 4 });
    }

    fn resize(&mut self, size: usize) {
        std::mem::replace(self, Self::larger_than(size)).members().for_each(|number| self.place(number));
    }

    fn merged(mut self, other: &Self) -> Self {
        if other.members > 0 && self.is_crowded_by(other.members) {
            self.resize((self.members + other.members) * 2);
        }
        if self.touched == 0 && self.slots.len() == other.slots.len() {
            return other.clone();
        }
        other.members().for_each(|number| self.place(number));
        self
    }

    fn combine(self, other: Self, operation: Operation) -> Self {
        let copy = |set: &Self| Self::larger_than(0).merged(set);
        match operation {
            Union => copy(&self).merged(&other),
            Intersection if other.members > self.members => other.combine(self, Intersection),
            Intersection => Self::of_numbers(other.members().filter(|number| self.contains(*number))),
            Difference if self.members / 4 > other.members => {
                let mut rest = copy(&self);
                other.members().for_each(|number| _ = rest.remove(number));
                rest
            }
            Difference => Self::of_numbers(self.members().filter(|number| !other.contains(*number))),
            Symmetric => {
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
