//! The one HTTP client beside kube's. A request comes from the controller, or from a host through its SSH connection.

mod client;
mod netrc;
mod origin;
mod request;
mod response;
mod tls;
pub mod url;

pub use self::client::{HttpClient, HttpClientOptions};
pub use self::origin::{ByteStream, RequestOrigin, connect_directly};
pub use self::request::{HttpRequest, RedirectPolicy};
pub use self::response::{HttpResponse, cookie_header};
pub use self::tls::{TlsOptions, parse_certificates};
