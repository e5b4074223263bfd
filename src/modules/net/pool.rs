//! The run's devices, each logged in to once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use tokio::sync::Mutex;

use crate::contract::{Context, Pool};
use crate::device::{Device, Platform};
use crate::ssh;
use crate::value::Location;

pub struct Attended {
    pub device: Device,
    /// The last task that used it.
    pub task: Option<Location>,
}

/// Address, port, user, proxies and platform. Hosts that agree in these are one device, and see each other's changes.
type Identity = (String, Option<u16>, Option<String>, Vec<String>, &'static str);

struct Known {
    hosts: HashSet<String>,
    attended: Arc<Mutex<Attended>>,
}

#[derive(Default)]
pub struct Devices(parking_lot::Mutex<HashMap<Identity, Known>>);

impl Devices {
    pub fn device(
        &self,
        context: &Context,
        ssh: &ssh::SshSettings,
        platform: &'static Platform,
    ) -> Arc<Mutex<Attended>> {
        let attended = || Arc::new(Mutex::new(Attended { device: Device::new(platform), task: None }));
        let mut devices = self.0.lock();
        let known =
            devices.entry((ssh.address.clone(), ssh.port, ssh.user.clone(), ssh.route_arguments(), platform.name));
        let known = known.or_insert_with(|| {
            context.count_connection(ssh);
            Known { hosts: HashSet::new(), attended: attended() }
        });
        known.hosts.insert(context.host.to_string());
        known.attended.clone()
    }

    fn disconnect(&self, is_meant: impl Fn(&Known) -> bool, is_spared: fn(&Device) -> bool) -> BoxFuture<'static, ()> {
        let devices: Vec<_> = self.0.lock().values().filter(|it| is_meant(it)).map(|it| it.attended.clone()).collect();
        let all = join_all(devices.into_iter().map(|it| async move {
            let device = &mut it.lock().await.device;
            if !is_spared(device) {
                device.disconnect().await;
            }
        }));
        Box::pin(async { drop(all.await) })
    }
}

impl Pool for Devices {
    fn reset<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|known| known.hosts.contains(host), |_| false)
    }

    fn release<'a>(&'a self, host: &'a str) -> BoxFuture<'a, ()> {
        self.disconnect(|known| known.hosts.contains(host), Device::needs_its_session)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.disconnect(|_| true, |_| false)
    }
}
