//! Addresses that servers point to.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What no URL may hold as it is.
pub const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Where a `Location` leads.
pub fn join(base: &str, location: &str) -> Option<String> {
    const STRICT: &AsciiSet = &UNSAFE.add(b'{').add(b'}').add(b'|').add(b'^').add(b'\\');
    if location.starts_with("http://") || location.starts_with("https://") {
        return Some(location.into());
    }
    let strict = |url: &str| {
        let (start, rest) = url.split_at(url.find('?').unwrap_or(url.len()));
        utf8_percent_encode(&(start.to_owned() + &rest.replace('[', "%5B").replace(']', "%5D")), STRICT).to_string()
    };
    let (base, location) = (strict(base.split('#').next()?), strict(location));
    let base = iri_string::types::UriAbsoluteStr::new(&base).ok()?;
    Some(iri_string::types::UriReferenceStr::new(&location).ok()?.resolve_against(base).to_string())
}
