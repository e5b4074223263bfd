//! Parsing, splitting and joining URLs.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::value::{Error, ErrorKind, Result};

/// The characters that must be percent-encoded anywhere in a URL.
const ALWAYS_ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Resolves the value of a `Location` header against the URL of the request.
pub(crate) fn join(base: &str, location: &str) -> Option<String> {
    const STRICT: &AsciiSet = &ALWAYS_ENCODED.add(b'{').add(b'}').add(b'|').add(b'^').add(b'\\');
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

/// The host and port of a URL's server. An IPv6 address is returned without brackets.
pub(crate) fn host_and_port(url: &http::Uri) -> (&str, u16) {
    let default_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
    (url.host().unwrap_or_default().trim_matches(['[', ']']), url.port_u16().unwrap_or(default_port))
}

/// Removes the query and the fragment, so that the URL can be shown. A query may hold a secret.
pub(crate) fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

pub(crate) fn parse(url: &str) -> Result<http::Uri> {
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default();
    if matches!(scheme.as_str(), "ftp" | "file") {
        return Err(Error::of_kind(ErrorKind::Unsupported, format!("runbook does not support a `{scheme}` URL here")));
    }
    let parsed = utf8_percent_encode(url, ALWAYS_ENCODED).to_string().parse::<http::Uri>().ok();
    // `Uri` treats an invalid port as a missing one, so the request would silently go to the default port.
    let has_valid_port =
        |url: &http::Uri| url.port().is_some() || url.authority().map(|authority| authority.as_str()) == url.host();
    let parsed = parsed.filter(|url| matches!(scheme.as_str(), "http" | "https") && has_valid_port(url));
    parsed.ok_or_else(|| Error::new("the address is not a valid `http` or `https` URL"))
}

/// The last component of the URL's path, or `index.html` if that is not a file name.
pub(crate) fn file_name(url: &str) -> &str {
    let path = without_query(url).splitn(4, '/').nth(3).unwrap_or_default();
    path.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | "..")).unwrap_or("index.html")
}

/// Returns the URL without its user information, and that information as `user:password`.
pub(crate) fn split_credentials(url: &str) -> (String, Option<String>) {
    let split = url.split_once("://").and_then(|(scheme, rest)| {
        let (userinfo, rest) = rest.split_at(rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())].rfind('@')?);
        let userinfo = percent_decode_str(userinfo).decode_utf8_lossy() + if userinfo.contains(':') { "" } else { ":" };
        Some((format!("{scheme}://{}", &rest[1..]), Some(userinfo.into_owned())))
    });
    split.unwrap_or_else(|| (url.into(), None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_apart_and_joined() {
        assert_eq!(split_credentials("https://me:p%40@ss@a/b@c"), ("https://a/b@c".into(), Some("me:p@@ss".into())));
        assert_eq!(join("http://a/b/c?x[]=1#f", "../d e").unwrap(), "http://a/d%20e");
        assert_eq!(
            ["http://a", "http://a/b/..", "http://a/b/c.tgz?d/e"].map(file_name),
            ["index.html", "index.html", "c.tgz"]
        );
        for wrong in ["", "a/b", "http://", "http://a:99999/", "gopher://a"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
