//! The filters that work on plain values, with one module for each topic.

mod dates;
pub(super) mod encodings;
mod formats;
mod html;
pub(super) mod input;
pub(super) mod ip;
mod json_query;
pub(super) mod keys;
pub(super) mod kubernetes;
mod layout;
pub(super) mod lists;
mod mappings;
mod numbers;
mod order;
mod passwords;
pub(super) mod paths;
mod pprint;
pub(super) mod random;
pub(super) mod regex;
mod sets;
pub(super) mod tables;
mod text;
mod units;
pub(super) mod urls;
pub(super) mod versions;
mod vlans;

pub(super) use self::dates::format_time;
pub(crate) use self::units::parse_size;
use super::{PluginCall, PluginFunction};
use crate::value::Value;

type Filter = PluginFunction<Value>;

pub(super) const ALL: &[&[Filter]] = &[
    dates::FILTERS,
    encodings::FILTERS,
    formats::FILTERS,
    html::FILTERS,
    ip::arithmetic::FILTERS,
    ip::mac::FILTERS,
    ip::queries::FILTERS,
    json_query::FILTERS,
    keys::FILTERS,
    kubernetes::FILTERS,
    layout::FILTERS,
    lists::FILTERS,
    mappings::FILTERS,
    numbers::FILTERS,
    order::FILTERS,
    passwords::FILTERS,
    paths::FILTERS,
    pprint::FILTERS,
    random::FILTERS,
    regex::FILTERS,
    sets::FILTERS,
    super::lookups::sops::FILTERS,
    tables::FILTERS,
    text::FILTERS,
    units::FILTERS,
    urls::FILTERS,
    versions::FILTERS,
    vlans::FILTERS,
];
