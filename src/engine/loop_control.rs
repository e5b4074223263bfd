//! `loop_control`, and the variables that it gives each item.

use std::time::Duration;

use crate::map;
use crate::template::Scope;
use crate::value::{Error, Map, Result, Value};

/// What is the same for every item.
pub(super) struct Control {
    pub item_name: Value,
    index_name: Option<Value>,
    extended: bool,
    all_items: bool,
    pub pause: Duration,
}

impl Control {
    pub fn read(written: &Map, scope: &Scope) -> Result<Self> {
        let value = |name: &str| written.get(name).filter(|it| !it.is_null()).map(|it| scope.render(it)).transpose();
        let wrong = |name: &str, wanted| Error::new(format!("`{name}` must be {wanted}")).at(written.location_of(name));
        let flag =
            |name| value(name)?.map(|it| it.to_boolean().ok_or_else(|| wrong(name, "true or false"))).transpose();
        let seconds = |pause: Value| Duration::try_from_secs_f64(pause.to_number()?).ok();
        let pause = value("pause")?.map(|pause| seconds(pause).ok_or_else(|| wrong("pause", "a number of seconds")));
        Ok(Self {
            item_name: value("loop_var")?.unwrap_or_else(|| "item".into()),
            index_name: value("index_var")?,
            extended: flag("extended")?.unwrap_or(false),
            all_items: flag("extended_allitems")?.unwrap_or(true),
            pause: pause.transpose()?.unwrap_or_default(),
        })
    }

    pub fn variables(&self, all: &Value, at: usize) -> Map {
        let items = all.as_items();
        let mut variables = map! { &self.item_name => &items[at], "ansible_loop_var" => &self.item_name };
        if let Some(name) = &self.index_name {
            variables.overlay(&map! { name => at, "ansible_index_var" => name });
        }
        if self.extended {
            let left = items.len() - at;
            let mut details = map! {
                "index" => at + 1,
                "index0" => at,
                "first" => at == 0,
                "last" => left == 1,
                "length" => items.len(),
                "revindex" => left,
                "revindex0" => left - 1,
            };
            let previous = at.checked_sub(1).and_then(|at| items.get(at));
            let optional =
                [("allitems", self.all_items.then_some(all)), ("nextitem", items.get(at + 1)), ("previtem", previous)];
            details.extend(optional.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))));
            variables.insert("ansible_loop", details);
        }
        variables
    }
}
