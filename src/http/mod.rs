//! The one HTTP client beside kube's. A request comes from the controller, or from a host through its SSH connection.

mod client;
mod netrc;
mod origin;
mod request;
mod response;
mod tls;
pub mod url;

pub use self::client::{Client, ClientOptions};
pub use self::origin::{Origin, Stream, connect_directly};
pub use self::request::{Redirects, Request};
pub use self::response::{Response, cookie_line};
pub use self::tls::{TlsOptions, parse_certificates};
