//! What went wrong with a request. An error carries the HTTP status in its `status` field, as Ansible's results do.

use std::error::Error as StdError;
use std::io::ErrorKind;

use crate::value::{Error, Value};

/// The `status` of a request that got no answer, or could not be sent.
pub(super) const NO_ANSWER: i64 = -1;

pub(super) fn status(error: &Error) -> Option<i64> {
    error.fields.get("status").and_then(Value::as_int)
}

/// Whether the fault lies in reaching the cluster or logging in, and so would be the same for any object.
pub fn is_about_access(error: &Error) -> bool {
    matches!(status(error), Some(NO_ANSWER | 401))
}

pub fn is_not_found(error: &Error) -> bool {
    status(error) == Some(404)
}

/// Whether the server refused an object for a field that it does not know.
pub fn is_strict_validation(error: &Error) -> bool {
    error.message.contains("strict decoding error")
}

pub(super) fn may_pass(error: &Error) -> bool {
    matches!(status(error), Some(NO_ANSWER | 429 | 500..))
}

/// Whether the connection was refused or dropped. A bad certificate or a silent server is not worth another try.
pub(super) fn is_broken_connection(error: &kube::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, UnexpectedEof};
    chain(error).any(|cause| match (cause.downcast_ref::<std::io::Error>(), cause.downcast_ref::<hyper::Error>()) {
        (Some(io), _) => {
            matches!(io.kind(), BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset | UnexpectedEof)
        }
        (_, Some(http)) => http.is_incomplete_message() || http.is_canceled() || http.is_closed(),
        _ => false,
    })
}

/// Whether it broke before anything was sent, as in the TLS handshake.
pub(super) fn is_refused_connection(error: &kube::Error) -> bool {
    let mut of_client = chain(error).filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>());
    is_broken_connection(error) && of_client.any(|cause| cause.is_connect())
}

/// The causes under the wrappers of the HTTP stack, each said once.
pub(super) fn causes(error: &kube::Error) -> String {
    let is_wrapper = |cause: &&(dyn StdError + 'static)| {
        cause.source().is_some() && (cause.is::<hyper_util::client::legacy::Error>() || cause.is::<kube::Error>())
    };
    let mut said: Vec<String> = Vec::new();
    for cause in chain(error).skip_while(is_wrapper).map(ToString::to_string) {
        if !said.last().is_some_and(|outer| outer.contains(&cause)) {
            said.push(cause);
        }
    }
    said.join(": ").replace("deadline has elapsed", "the connection timed out")
}

fn chain(error: &kube::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    // `source` passes over the error that an I/O error wraps.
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
