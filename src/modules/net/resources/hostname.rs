//! `ios_hostname`.

use super::options::{self, STATES};
use super::{Line, Model, Resource, Shown, State, blocks, syntax};
use crate::contract::{Param, ParamKind, Spec};
use crate::value::{Map, Result, Value};

const FORM: &str = "hostname {hostname}";
/// What `no hostname` leaves.
const FACTORY_NAMES: [&str; 2] = ["hostname Switch", "hostname Router"];
const CONFIG: &[Param] = &[options::text("hostname", "The device's name.")];

pub const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_hostname"],
        summary: "Manages the name of an IOS device.",
        params: &[&options::module(ParamKind::Options(CONFIG), STATES)],
        ..options::IOS
    },
    show: None,
    model: &Hostname,
};

struct Hostname;

fn present(shown: &Shown) -> Map {
    blocks(&shown.config).iter().find_map(|(line, _)| syntax::read(FORM, line)).unwrap_or_default()
}

impl Model for Hostname {
    fn read(&self, shown: &Shown) -> Value {
        present(shown).into()
    }

    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>> {
        let have = syntax::write(FORM, &present(shown));
        let line = match state {
            State::Deleted => have.filter(|it| !FACTORY_NAMES.contains(&it.as_str())).map(|it| format!("no {it}")),
            _ => wanted.first().and_then(|it| syntax::write(FORM, it)).filter(|it| have.as_ref() != Some(it)),
        };
        Ok(line.into_iter().map(Line::top).collect())
    }
}
