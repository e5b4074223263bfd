//! An SSH server on loopback, which behaves as each test's handler says.

use std::sync::Arc;

use russh::MethodKind;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Config, Handler, run_stream};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// What the server does with a client in place of greeting it.
#[derive(Clone, Copy)]
pub(crate) enum Rejection {
    HangsUp(&'static str),
    StaysSilent,
}

/// Gives the port. The server rejects its first clients, and lasts as long as the runtime.
pub(crate) fn serve<H>(handler: H, rejections: Vec<Rejection>) -> (Runtime, u16)
where
    H: Handler<Error = russh::Error> + Clone + Send + 'static,
{
    serve_as(0, 7, handler, rejections)
}

/// Like [`serve`], on a given port, and with the host key that `key_seed` gives.
pub(crate) fn serve_as<H>(port: u16, key_seed: u8, handler: H, rejections: Vec<Rejection>) -> (Runtime, u16)
where
    H: Handler<Error = russh::Error> + Clone + Send + 'static,
{
    let runtime = Runtime::new().expect("a runtime");
    let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).expect("a free port");
    let port = listener.local_addr().expect("a bound socket").port();
    let mut config = Config::default();
    config.keys = vec![Ed25519Keypair::from_seed(&[key_seed; 32]).into()];
    config.methods = [MethodKind::KeyboardInteractive][..].into();
    config.auth_rejection_time = std::time::Duration::ZERO;
    runtime.spawn(async move {
        let (config, mut kept_waiting) = (Arc::new(config), Vec::new());
        for rejection in rejections {
            let (mut socket, _) = listener.accept().await?;
            match rejection {
                Rejection::HangsUp(words) => socket.write_all(words.as_bytes()).await?,
                Rejection::StaysSilent => kept_waiting.push(socket),
            }
        }
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(run_stream(config.clone(), socket, handler.clone()).await?);
        }
        Ok::<_, russh::Error>(())
    });
    (runtime, port)
}
