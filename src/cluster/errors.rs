//! Classifies and describes failed requests. An error carries the HTTP status in its `status` field, as Ansible's
//! results do.

use std::error::Error as StdError;
use std::io::ErrorKind;

use crate::value::{Error, Value};

/// The `status` of a request that got no response, or could not be sent.
pub(super) const NO_RESPONSE: i64 = -1;

pub(super) fn http_status(error: &Error) -> Option<i64> {
    error.fields.get("status").and_then(Value::as_int)
}

/// Whether the cluster could not be reached or refused the credentials. Such an error would be the same for any object.
pub(crate) fn is_access_error(error: &Error) -> bool {
    matches!(http_status(error), Some(NO_RESPONSE | 401))
}

pub(crate) fn is_forbidden(error: &Error) -> bool {
    http_status(error) == Some(403)
}

pub(crate) fn is_not_found(error: &Error) -> bool {
    http_status(error) == Some(404)
}

/// Whether the server's own validation has refused an object. Unlike a webhook's or a policy's, its verdict does not
/// depend on other objects, but for an address or a port that is taken.
pub(crate) fn is_invalid(error: &Error) -> bool {
    let mentions = |words| error.message.contains(words);
    let is_from_admission = mentions("admission webhook") || mentions("AdmissionPolicy");
    (matches!(http_status(error), Some(400 | 413 | 422)) && !is_from_admission) || mentions("typed patch object")
}

/// Whether the user lacks the permission for a write. A quota or a policy also answers with 403.
pub(crate) fn is_unauthorized_write(error: &Error) -> bool {
    is_forbidden(error) && error.message.contains("\" cannot ")
}

/// Whether it is this user who lacks the permission, and not the one who impersonates it.
pub(crate) fn is_refusal_of(error: &Error, user: &str) -> bool {
    error.message.contains(&format!("User \"{user}\" cannot "))
}

/// Whether the server refused an object because it has an unknown field.
pub(crate) fn is_unknown_field_error(error: &Error) -> bool {
    error.message.contains("strict decoding error")
}

/// Whether the error may go away if the request is tried again.
pub(super) fn is_transient(error: &Error) -> bool {
    matches!(http_status(error), Some(NO_RESPONSE | 429 | 500..))
}

/// Whether the connection was refused or dropped. Other failures, such as a bad certificate or a server that does not
/// respond, are not worth another try.
pub(super) fn is_broken_connection(error: &kube::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, UnexpectedEof};
    error_chain(error).any(|cause| {
        match (cause.downcast_ref::<std::io::Error>(), cause.downcast_ref::<hyper::Error>()) {
            (Some(io), _) => {
                matches!(
                    io.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset | UnexpectedEof
                )
            }
            (_, Some(http)) => http.is_incomplete_message() || http.is_canceled() || http.is_closed(),
            _ => false,
        }
    })
}

/// Whether the connection broke before the request was sent, for example in the TLS handshake.
pub(super) fn is_refused_connection(error: &kube::Error) -> bool {
    let mut client_errors =
        error_chain(error).filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>());
    is_broken_connection(error) && client_errors.any(|cause| cause.is_connect())
}

/// Joins the messages of an error's causes, without the HTTP stack's wrapper errors and without repetition.
pub(super) fn describe_causes(error: &kube::Error) -> String {
    let is_wrapper = |cause: &&(dyn StdError + 'static)| {
        cause.source().is_some() && (cause.is::<hyper_util::client::legacy::Error>() || cause.is::<kube::Error>())
    };
    let mut messages: Vec<String> = Vec::new();
    for cause in error_chain(error).skip_while(is_wrapper).map(ToString::to_string) {
        if !messages.last().is_some_and(|outer| outer.contains(&cause)) {
            messages.push(cause);
        }
    }
    messages.join(": ").replace("deadline has elapsed", "the connection timed out")
}

fn error_chain(error: &kube::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    // The `source` of an I/O error skips the error that it wraps, so `get_ref` is tried first.
    std::iter::successors(Some(error as &(dyn StdError + 'static)), |cause| {
        let wrapped = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        wrapped.map(|inner| inner as &(dyn StdError + 'static)).or((*cause).source())
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Error, ErrorKind};

    #[test]
    fn a_reset_counts_also_when_tls_has_wrapped_it() {
        let wrapped = |kind: ErrorKind| kube::Error::Service(Box::new(Error::other(Error::from(kind))));
        assert!(super::is_broken_connection(&wrapped(ErrorKind::ConnectionReset)));
        assert!(!super::is_broken_connection(&wrapped(ErrorKind::InvalidData)));
    }
}
