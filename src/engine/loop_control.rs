//! The `loop_control` keyword, and the variables that it gives each item.

use std::time::Duration;

use crate::map;
use crate::template::Scope;
use crate::value::{Error, Map, Result, Value};

/// The rendered `loop_control` options that are the same for every item.
pub(super) struct LoopControl {
    pub loop_var: Value,
    index_var: Option<Value>,
    extended: bool,
    extended_allitems: bool,
    pub pause: Duration,
}

impl LoopControl {
    pub(super) fn render(written: &Map, scope: &Scope) -> Result<Self> {
        let value = |name: &str| {
            written.get(name).filter(|option| !option.is_null()).map(|option| scope.render(option)).transpose()
        };
        let type_error =
            |name: &str, wanted| Error::new(format!("`{name}` must be {wanted}")).at(written.location_of(name));
        let flag = |name| {
            value(name)?.map(|given| given.to_boolean().ok_or_else(|| type_error(name, "true or false"))).transpose()
        };
        let seconds = |pause: Value| Duration::try_from_secs_f64(pause.to_number()?).ok();
        let pause =
            value("pause")?.map(|pause| seconds(pause).ok_or_else(|| type_error("pause", "a number of seconds")));
        Ok(Self {
            loop_var: value("loop_var")?.unwrap_or_else(|| "item".into()),
            index_var: value("index_var")?,
            extended: flag("extended")?.unwrap_or(false),
            extended_allitems: flag("extended_allitems")?.unwrap_or(true),
            pause: pause.transpose()?.unwrap_or_default(),
        })
    }

    /// The loop variables of the item at `index` in the list `all`.
    pub(super) fn item_variables(&self, all: &Value, index: usize) -> Map {
        let items = all.as_items();
        let mut variables = map! { &self.loop_var => &items[index], "ansible_loop_var" => &self.loop_var };
        if let Some(name) = &self.index_var {
            variables.overlay(&map! { name => index, "ansible_index_var" => name });
        }
        if self.extended {
            let remaining = items.len() - index;
            let mut details = map! {
                "index" => index + 1,
                "index0" => index,
                "first" => index == 0,
                "last" => remaining == 1,
                "length" => items.len(),
                "revindex" => remaining,
                "revindex0" => remaining - 1,
            };
            let previous = index.checked_sub(1).and_then(|index| items.get(index));
            let optional = [
                ("allitems", self.extended_allitems.then_some(all)),
                ("nextitem", items.get(index + 1)),
                ("previtem", previous),
            ];
            details.extend(optional.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))));
            variables.insert("ansible_loop", details);
        }
        variables
    }
}
