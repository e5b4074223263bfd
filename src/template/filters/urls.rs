//! Filters that split URLs and encode their parts.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Filter, PluginCall, input};
use crate::map;
use crate::value::{Error, Map, Result, Value};

pub(super) const FILTERS: &[Filter] = &[
    Filter::new(&["ansible.builtin.urlsplit"], &["query"], urlsplit),
    Filter::new(&["ansible.builtin.urlencode"], &[], urlencode),
    Filter::new(&["ansible.builtin.urldecode"], &[], urldecode),
];

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

/// Splits a URL as Python's `urlsplit` does. Unlike a strict parser, that accepts any text and does not normalize it.
pub(crate) fn split_url(url: &str) -> Result<Map> {
    let url = url.trim_start_matches(|c| c <= ' ').replace(['\t', '\r', '\n'], "");
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", &url));
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (netloc, path) =
        rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let (userinfo, address) =
        netloc.rsplit_once('@').map_or((None, netloc), |(userinfo, address)| (Some(userinfo), address));
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = Some(port).filter(|port| !port.is_empty()).map(str::parse::<u16>).transpose();
    Ok(map! {
        "fragment" => fragment,
        "hostname" => (!host.is_empty()).then(|| host.to_lowercase()),
        "netloc" => netloc,
        "password" => userinfo.and_then(|userinfo| userinfo.split_once(':')).map(|(_, password)| password),
        "path" => path,
        "port" => port.map_err(|_| Error::new("the URL's port is not a number from 0 to 65535"))?,
        "query" => query,
        "scheme" => scheme.to_lowercase(),
        "username" => userinfo.and_then(|userinfo| userinfo.split(':').next()),
    })
}

fn urlsplit(value: &Value, call: &PluginCall) -> Result<Value> {
    let parts = split_url(input::text(value)?)?;
    match call.text_or("query", "")? {
        "" => Ok(parts.into()),
        name => parts.get(name).cloned().ok_or_else(|| {
            Error::new(format!("a URL has no part `{name}`")).suggest(name, parts.keys().filter_map(Value::as_str))
        }),
    }
}

fn urlencode(value: &Value, _: &PluginCall) -> Result<Value> {
    let encoded = |part| percent_encode(&input::bytes(part), ESCAPED_IN_QUERY).to_string().replace("%20", "+");
    let pairs: Vec<(&Value, &Value)> = match value {
        Value::Map(map) => map.iter().collect(),
        Value::List(pairs) => pairs.iter().map(input::pair).try_collect()?,
        single => return Ok(percent_encode(&input::bytes(single), ESCAPED_IN_PATH).to_string().into()),
    };
    Ok(pairs.into_iter().map(|(key, value)| format!("{}={}", encoded(key), encoded(value))).join("&").into())
}

fn urldecode(value: &Value, _: &PluginCall) -> Result<Value> {
    Ok(percent_decode_str(&input::text(value)?.replace('+', " ")).decode_utf8_lossy().as_ref().into())
}
