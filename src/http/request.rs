//! An HTTP request, and the policy for following redirects.

use http::{Method, StatusCode};

#[derive(Clone, Debug, Default)]
pub(crate) struct HttpRequest<'a> {
    pub method: Method,
    /// The URL without user information.
    pub url: String,
    /// Of two headers with the same name, the later one is sent.
    pub headers: Vec<(String, String)>,
    pub body: Option<&'a [u8]>,
    pub redirects: RedirectPolicy,
    /// The names of the headers that are not sent after a redirect.
    pub unredirected_headers: Vec<String>,
    /// `user:password` for basic authentication. It does not follow a redirect to another server.
    pub credentials: Option<String>,
    /// Whether the credentials are sent before the server asks for them.
    pub force_basic_auth: bool,
    /// Whether a request without credentials takes them from the origin's `~/.netrc`.
    pub use_netrc: bool,
    /// Whether a body with `Content-Encoding: gzip` is unpacked.
    pub decompress: bool,
}

/// Which redirects are followed. These are the values of Ansible's `follow_redirects`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RedirectPolicy {
    None,
    /// Only redirects of `GET` and `HEAD` requests are followed.
    #[default]
    Safe,
    /// Like `Safe`, but redirects that turn a `POST` into a `GET` are followed too.
    Urllib2,
    All,
}

impl RedirectPolicy {
    pub(crate) fn from_option(follow_redirects: &str) -> Self {
        match follow_redirects {
            "none" | "no" => Self::None,
            "all" | "yes" => Self::All,
            "urllib2" => Self::Urllib2,
            _ => Self::Safe,
        }
    }

    /// The method with which a redirect is followed, if it is followed.
    pub(super) fn next_method(self, method: &Method, status: StatusCode) -> Option<Method> {
        let is_safe = matches!(*method, Method::GET | Method::HEAD);
        match (status.as_u16(), self) {
            (_, Self::None) => None,
            (301..=303 | 307 | 308, _) if is_safe => Some(method.clone()),
            (301..=303, Self::All | Self::Urllib2) if method == Method::POST => Some(Method::GET),
            (302 | 303, Self::All) => Some(Method::GET),
            (301 | 307 | 308, Self::All) => Some(method.clone()),
            _ => None,
        }
    }
}
