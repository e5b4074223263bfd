//! One file a parser. Each asserts what must hold for any input.

mod arguments;
mod device;
mod ini;
mod journal;
mod known_hosts;
mod patterns;
mod prompts;
mod sops;
mod template;
mod yaml;

use std::sync::{Arc, LazyLock};

use runbook::internal::controller::{Controller, config};
use runbook::internal::inventory::Inventory;
use runbook::internal::report::Console;
use runbook::internal::template::Templar;
use runbook::internal::value::{Error, Location, Result, SourceText, Text};

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<String>,
    pub words: fn() -> Vec<String>,
}

pub static ALL: [Target; 9] = [
    arguments::TARGET,
    device::TARGET,
    ini::TARGET,
    journal::TARGET,
    known_hosts::TARGET,
    patterns::TARGET,
    sops::TARGET,
    template::TARGET,
    yaml::TARGET,
];

/// With no environment, and so with no Python to hand anything to.
fn controller() -> Controller {
    Controller::new([].into(), std::env::current_dir().expect("there is a current directory"))
}

/// Text that is the whole of one of the project's files.
fn written(text: &str) -> Text {
    Text::trusted(text, Location::new(&SourceText::new("play.yml", text), 1, 1))
}

/// The value, if there is one. An error must be fit to print.
fn or_shown<T>(result: Result<T>) -> Option<T> {
    static CONSOLE: LazyLock<Console> = LazyLock::new(|| Console::new(&controller()));
    let show = |error: Error| {
        assert!(error.location.iter().all(|place| place.line > 0 && place.column > 0), "{error:?}");
        CONSOLE.error(&error);
    };
    result.map_err(show).ok()
}

/// The file is not executable and its name is not that of YAML, so it can be neither a script nor a plugin.
fn inventory(text: &[u8]) -> Result<Inventory> {
    static TEMPLAR: LazyLock<Arc<Templar>> = LazyLock::new(|| Templar::new(controller().into(), &[]));
    std::fs::write("hosts.ini", text).expect("the directory can be written");
    let mut controller = controller();
    controller.config.set(config::INVENTORY_ANY_UNPARSED_IS_FAILED, true);
    controller.config.set(config::HOST_PATTERN_MISMATCH, "ignore");
    Inventory::load(&["hosts.ini".into()], &controller.into(), &TEMPLAR)
}
