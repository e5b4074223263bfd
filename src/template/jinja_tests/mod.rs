//! Jinja tests (as in `x is match(...)`) that work on plain values, by topic. These are not unit tests.

mod addresses;
mod comparisons;
mod files;
mod results;
mod text;
mod types;
mod versions;

use super::{PluginCall, PluginFunction};

type JinjaTest = PluginFunction<bool>;

pub(super) const ALL: &[&[JinjaTest]] =
    &[addresses::TESTS, comparisons::TESTS, files::TESTS, types::TESTS, results::TESTS, text::TESTS, versions::TESTS];
